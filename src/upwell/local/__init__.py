"""A real Kubernetes control plane as local processes, with simulated nodes or a real one, and its building blocks."""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
