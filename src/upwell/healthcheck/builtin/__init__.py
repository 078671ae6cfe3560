"""Health rules for Kubernetes' own kinds.

Each rule is a function from an object to a `Health`, and follows what the kind's controller writes. A new kind takes
one function and one row in `kinds.RULES`.
"""
