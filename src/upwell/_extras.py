"""Saying which extra to install, in place of an import error."""

from collections.abc import Iterator
from contextlib import contextmanager

_MODULES = {
    "local": ("cryptography", "filelock", "platformdirs", "psutil", "rattler", "watchfiles"),
    "stack": ("google", "grpc", "pulumi"),
    "testing": ("pytest", "pytest_asyncio"),
}


def missing_extra(error: ModuleNotFoundError, *, otherwise: str | None = None) -> str | None:
    """Return the line that says which extra to install: the one that brings the missing module, or `otherwise`."""
    module = (error.name or "").partition(".")[0]
    extra = next((extra for extra, modules in _MODULES.items() if module in modules), otherwise)
    return extra and f"this needs {module}, which is not installed; run: pip install 'upwell[{extra}]'"


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    """Turn the failed import of an extra's library into a `SetupError` that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        from upwell.status.errors import SetupError  # Not at the top: `import upwell` loads nothing.

        if advice := missing_extra(error):
            raise SetupError(advice) from None
        raise
