"""How a package exports its public names: on first use, and as its own.

A class reports the package that exports it as its `__module__`, so that tracebacks, reprs and pickles hold no path
that may move.
"""

import sys
from collections.abc import Callable
from typing import Any

import lazy_loader

from upwell._extras import naming_missing_extras

_defined_in: dict[type, str] = {}


def lazy_exports(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__` for the names that the `__init__.pyi` beside `file` imports."""
    load, names, exported = lazy_loader.attach_stub(package, file)

    def load_as_public(name: str) -> Any:
        with naming_missing_extras():
            value = load(name)
        _set_module(value, package)
        return value

    return load_as_public, names, exported


def set_public_module(package: str) -> None:
    """Make the classes in the `__all__` of a package that loads them at once report that package."""
    module = sys.modules[package]
    for name in module.__all__:
        _set_module(getattr(module, name), package)


def defining_module(cls: type) -> str:
    """Return the module that holds a class's source."""
    return _defined_in.get(cls, cls.__module__)


def _set_module(value: object, package: str) -> None:
    if isinstance(value, type) and value not in _defined_in and value.__module__.startswith("upwell."):
        _defined_in[value] = value.__module__
        value.__module__ = package
