"""What each reason means for the next try."""

from enum import Enum, auto


class Retry(Enum):
    """The classes of failure."""

    ALWAYS = auto()
    """The cause is outside the Stack, and may go at any time."""
    COUNTED = auto()
    """It may be chance, so it is tried `maxUpdateFailures` times."""
    NEVER = auto()
    """Only new inputs can help."""


_CLASSES = {
    Retry.ALWAYS: {
        "Aborted",
        "BackendUnavailable",
        "Canceled",
        "ConnectionFailed",
        "InitializationFailed",
        "InstallationFailed",
        "InvalidAccessToken",
        "PermissionDenied",
        "SourceUnavailable",
        "StackLocked",
        "StackNotFound",
        "Unauthenticated",
    },
    Retry.NEVER: {
        "ConfigInvalid",
        "IncorrectPassphrase",
        "MissingConfig",
        "OutputsTooLarge",
        "ProjectInvalid",
        "ResourceProtected",
        "SecretsProviderMismatch",
    },
}

_FIRST_DELAY = 10


def retry_class(reason: str) -> Retry:
    """Return the class of `reason`. One that is not known is counted."""
    return next((retry for retry, reasons in _CLASSES.items() if reason in reasons), Retry.COUNTED)


def backoff(failures: int, *, cap: int) -> int:
    """Return the seconds to wait after this many failures in a row: 10, 30, 90 and so on, up to `cap`."""
    return min(int(_FIRST_DELAY * 3 ** min(failures - 1, 32)), cap)
