"""Runs Pulumi programs from Kubernetes objects. A run that fails says why on its Stack, until one succeeds.

A Stack (`stacks/`) decides when to run. It applies one Update (`updates/`) for each run, and a Workspace
(`workspaces/`), whose agent (`agent/`) has the project's files and drives the Pulumi CLI. `wiring.py` has the handlers.

Names load on first use, because every agent process imports this package and needs none of them.
"""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
