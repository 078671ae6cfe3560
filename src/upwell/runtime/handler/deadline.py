"""What a wait, or a failure, becomes once a `ctx.deadline` has passed. Pure."""

from upwell.runtime.handler.conclusion import DEADLINE_EXCEEDED
from upwell.status.capture import cause_of, waiting_in
from upwell.status.cause import Cause
from upwell.status.raised import Failure, Stalled


def is_subject_to_deadline(error: Exception, *, terminal: bool) -> bool:
    """Whether a block that ends with `error` counts as unfinished."""
    return waiting_in(error) is not None or (terminal and not cause_of(error).terminal)


def past_deadline(error: Exception, summary: str, *, terminal: bool, after: float | None) -> Failure:
    """Return the failure of a block that still ends with `error` after its deadline."""
    wait = waiting_in(error)
    held_by = Cause(reason=wait.reason, message=wait.message, terminal=False) if wait else cause_of(error)
    message, suspects = f"{summary}: {held_by.message}", wait.suspects if wait else ()
    if after is None and wait:
        after = wait.after
    if terminal:
        return Stalled(DEADLINE_EXCEEDED, message, causes=[held_by, *suspects], after=after)
    # A suspect may be innocent, so the deadline itself stays the first root cause.
    overdue = Cause(reason=DEADLINE_EXCEEDED, message=message, terminal=False)
    return Failure(DEADLINE_EXCEEDED, message, causes=[overdue, *suspects], after=after)
