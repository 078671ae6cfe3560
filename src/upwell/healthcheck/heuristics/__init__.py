"""Health rules for unknown kinds, from the conventions that controllers share.

`reading` finds the conditions, phases and counts in a status, `words` tells what their names mean, and `custom` turns
them into a verdict. No rule names a vendor.
"""
