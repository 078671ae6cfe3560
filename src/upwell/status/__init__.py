"""The failure tree, conditions, bounds and redaction. Pure: no I/O and no clock."""
