"""Runs Pulumi programs from Kubernetes objects. A run that fails says why on its Stack, until one succeeds.

Names load on first use, because every agent process imports this package and needs none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from upwell.operators.stack.kinds import Program, Stack, Update, Workspace
    from upwell.operators.stack.options import StackOptions
    from upwell.operators.stack.wiring import operator

__all__ = ["Program", "Stack", "StackOptions", "Update", "Workspace", "operator"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"operator": "wiring", "StackOptions": "options"}.get(name, "kinds")
        return getattr(import_module(f"{__name__}.{module}"), name)
