"""Runs an operator's handlers, and keeps the status contract for them.

A change flows through the packages in one direction: `cache` sees it, `schedule` makes an attempt due, `reconcile`
runs the attempt, `handler` serves the author's code, and `publish` writes the outcome. `process` wires them together.
`docs/architecture.md` walks through it.
"""
