"""Kubernetes operators whose failures rise to the object you are looking at, and leave when they are fixed.

Names load on first use, so that reading a dump imports neither the runtime nor the HTTP client.
"""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
