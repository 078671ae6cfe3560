"""The walk from one object to its root causes.

`scope` says what a walk may do, `walker` follows the edges level by level, `ranking` picks the root causes from what
was found, and `conclusion` writes the diagnosis.
"""
