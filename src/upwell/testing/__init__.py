"""Testing operators against a real control plane. Installing upwell registers the pytest fixtures.

Names load on first use, because pytest imports this package in every project that has upwell installed.
"""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
