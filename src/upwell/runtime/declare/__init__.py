"""What an author has declared, as plain data: the handlers of a kind, their settings and their rights.

`Operator` fills these in. The runtime enforces them, and `upwell manifests` derives RBAC from them.
"""
