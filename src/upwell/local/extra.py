"""Saying that the `local` extra is missing, in place of an import error."""

from collections.abc import Iterator
from contextlib import contextmanager

from upwell.status.errors import SetupError

_MODULES = frozenset({"cryptography", "filelock", "platformdirs", "psutil", "rattler"})


@contextmanager
def needs_local_extra() -> Iterator[None]:
    """Turn the failed import of one of the extra's libraries into a `SetupError` that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in _MODULES:
            raise
        raise SetupError(f"this needs the 'local' extra ({module} is missing): pip install 'upwell[local]'") from None
