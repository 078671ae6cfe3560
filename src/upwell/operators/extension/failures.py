"""Wording failures that have many parts, or that nobody foresaw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from upwell import ApiError, Cause, Failure, Stalled, Waiting, cause_of
from upwell.operators._shared import some_of

RECONCILE_FAILURE = "ReconcileFailure"


def headed(
    reason: str, heading: str, causes: Sequence[Cause], *, step: str | None = None, after: float | None = None
) -> Failure:
    """Return a failure above `causes`, terminal if they all are. It quotes them, so a condition can stand alone."""
    told = some_of([cause.message for cause in causes], limit=3, separator="; ")
    kind = Stalled if all(cause.terminal for cause in causes) else Failure
    return kind(reason, f"{heading}: {told}", causes=causes, step=step, after=after)


@contextmanager
def classifying_errors(doing: str, *, step: str | None = None) -> Iterator[None]:
    """Put an error that has no reason of this operator's below a `ReconcileFailure`."""
    try:
        yield
    except Exception as error:
        ours = isinstance(error, Failure) and not isinstance(error, ApiError) and error.reason != "MultipleFailures"
        if ours or isinstance(error, Waiting):
            raise
        message = f"{doing}: {cause_of(error).root_cause.message}"
        raise Failure(RECONCILE_FAILURE, message, step=step) from error
