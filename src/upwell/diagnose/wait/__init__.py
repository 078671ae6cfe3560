"""`upwell wait`: repeating a walk until the objects are ready or fail.

`loop` does the I/O, `changes` watches for a reason to walk again, and `policy` decides, purely, when the wait is over.
"""
