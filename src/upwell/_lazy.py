"""Lazy exports, so that importing a package costs only what is used of it."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from upwell._extras import naming_missing_extras


def lazy_exports(package: str, exports: Mapping[str, Sequence[str]]) -> tuple[list[str], Callable[[str], Any]]:
    """Return `__all__` and `__getattr__` for `package`, given the names that each of its modules contributes.

    Assign them under `if not TYPE_CHECKING`: a type checker that saw `__getattr__` would accept any misspelt name.
    """
    modules = {name: f"{package}.{module}" for module, names in exports.items() for name in names}

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with naming_missing_extras():
            return getattr(import_module(modules[name]), name)

    return sorted(modules), load
