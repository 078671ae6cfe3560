"""The watched objects, and who is told when one changes.

A `Store` holds one kind and does no I/O: objects go in, and notifications come out. Its `Feed` lists and watches for
it. `Cache` starts one feed for each kind that the process needs.
"""
