"""Saying which extra to install, in place of an import error."""

from collections.abc import Iterator
from contextlib import contextmanager

_MODULES = {
    "local": ("cryptography", "filelock", "platformdirs", "psutil", "rattler", "watchfiles"),
    "stack": ("asyncssh", "google", "grpc", "pulumi"),
    "testing": ("hypothesis", "pytest", "pytest_asyncio"),
    "content": ("backports",),
    "extension": ("pathspec", "semver"),
    "mcp": ("mcp", "pydantic"),
    "rules": ("cel_expr_python",),
}


def missing_extra(error: ModuleNotFoundError, extra: str | None = None) -> str | None:
    """Return the line that says to install `extra`, or else the extra that brings the missing module, if one does."""
    module = (error.name or "").partition(".")[0]
    extra = extra or next((name for name, modules in _MODULES.items() if module in modules), None)
    return extra and f"this needs {module}, which is not installed; run: pip install 'upwell[{extra}]'"


@contextmanager
def naming_missing_extras(extra: str | None = None) -> Iterator[None]:
    """Turn the failed import of an extra's library into a `SetupError` that says what to install.

    `extra` is all that the block needs. It replaces the advice of a block inside, which knows only its own part.
    """
    try:
        yield
    except Exception as error:
        from upwell.errors import SetupError  # Not at the top: `import upwell` loads nothing.

        missing: BaseException | None = error
        while extra and isinstance(missing, SetupError):
            missing = missing.__context__
        if isinstance(missing, ModuleNotFoundError) and (advice := missing_extra(missing, extra)):
            raise SetupError(advice) from None
        raise
