"""What the runtime keeps in memory about one reconciled object. None of it is needed after a restart.

A `Subject` is the object's identity and its parts. Each part is changed only through its own methods.
"""
