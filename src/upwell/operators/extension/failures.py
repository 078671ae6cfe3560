"""Wording failures that nobody foresaw."""

from collections.abc import Iterator
from contextlib import contextmanager

from upwell import ApiError, Failure, Waiting, cause_of

RECONCILE_FAILURE = "ReconcileFailure"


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
