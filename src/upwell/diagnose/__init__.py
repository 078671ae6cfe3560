"""Finding out why an object is not ready: `upwell why`, `upwell wait`, and the runtime's look below a child.

A walk (`walk`) starts at one object and follows `edges` to what it owns and needs. It judges each object, corrects
that with `evidence` such as Events, and reports the deepest failures as the root causes. It reads from `sources`: a
cluster, or a dump. `survey` does this for many objects, and `wait` repeats it. `lint` stands apart: it checks what a
controller writes to a status.
"""
