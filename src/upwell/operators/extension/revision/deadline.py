"""The progress deadline of a revision's first rollout."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from upwell import Cause, Context, Failure, Stalled, Waiting, cause_of
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import has_succeeded
from upwell.operators.extension.revision.conditions import DEADLINE_EXCEEDED
from upwell.operators.extension.revision.loading import RETRY_SECONDS

MINUTE = timedelta(minutes=1)


@contextmanager
def within_deadline(revision: ClusterExtensionRevision, ctx: Context) -> Iterator[None]:
    """Past the deadline, turn a wait or a retry into a terminal failure. The work goes on all the same."""
    minutes, created = revision.spec.progress_deadline_minutes, revision.metadata.creation_timestamp
    try:
        yield
    except (Failure, Waiting) as trouble:
        if minutes is None or created is None or has_succeeded(revision) or isinstance(trouble, Stalled):
            raise
        left = (created + minutes * MINUTE - datetime.now(UTC)).total_seconds()
        if left > 0:
            ctx.wake_after(left)
            raise
        ctx.wake_after(RETRY_SECONDS)
        waited = Cause(reason=trouble.reason, message=trouble.message, terminal=False)
        cause = waited if isinstance(trouble, Waiting) else cause_of(trouble)
        message = f"not rolled out within {minutes} minute{'s' * (minutes > 1)}: {cause.message}"
        raise Stalled(DEADLINE_EXCEEDED, message, causes=[cause]) from None
