"""`upwell wait`: repeating a walk until the objects are ready or fail.

`start` turns the arguments into what is `awaited`, and `loop` looks at that whenever `changes` sees a reason to.
`policy` and `settling` decide, purely, when the wait is over.
"""
