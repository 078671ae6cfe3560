"""When each object's next attempt is due.

A `Trigger` says which edits count. An object's `Schedule` debounces changes, ignores the object's own writes, keeps its
timers, and puts it in the `Queue`. Nothing here does I/O, and all time comes from a `Clock` that is passed in.
"""
