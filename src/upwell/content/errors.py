"""How fetching content fails."""

from upwell.status.raised import Failure, Stalled


def invalid_reference(message: str) -> Stalled:
    """Return the failure of a reference that cannot, or must not, be followed."""
    return Stalled("InvalidReference", message)


def unavailable(message: str) -> Failure:
    """Return the failure of a pull or a read."""
    return Failure("SourceUnavailable", message)


class ContentRefused(Failure):
    """The content arrived as it was published, and is not acceptable: fetching it again cannot help."""

    def __init__(self, message: str) -> None:
        super().__init__("SourceUnavailable", message)


def over_the_limit(what: str, limit: int) -> ContentRefused:
    """Return the failure of `what` having taken its image or folder past `limit` bytes."""
    return ContentRefused(f"{what} takes the content past the limit of {limit >> 20} MiB; see --max-content-mib")
