"""A small certificate authority, and the rotation of a webhook's certificate. It needs the extra `certificates`."""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
