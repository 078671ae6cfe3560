"""The four kinds of `stack.upwell.dev`."""

from upwell.operators.stack.kinds.program import Program
from upwell.operators.stack.kinds.stack import Stack
from upwell.operators.stack.kinds.update import Update
from upwell.operators.stack.kinds.workspace import Workspace

__all__ = ["Program", "Stack", "Update", "Workspace"]
