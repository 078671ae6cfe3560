"""A real Kubernetes control plane as local processes, simulated nodes, and the parts that they are built from."""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
