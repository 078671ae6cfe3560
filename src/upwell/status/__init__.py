"""The failure tree, conditions, bounds, redaction and the health of one object. Pure: no I/O and no clock."""
