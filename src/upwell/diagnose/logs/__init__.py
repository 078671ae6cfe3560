"""The few lines of a container's log that say why it failed.

`records` reads a line's level, whatever its format, and `traces` finds what matters in a stack trace. `excerpt` chooses
among them, and `credentials` hides what programs print of their settings. Nothing here does I/O.
"""
