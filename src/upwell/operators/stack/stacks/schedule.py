"""What a finished Update means for its Stack, and when the next is due. Pure, and from status alone."""

from datetime import datetime, timedelta

from upwell import Cause
from upwell.operators.stack.kinds.stack import CurrentUpdate, LastUpdate, StackSpec
from upwell.operators.stack.retries import Retry, backoff, retry_class


def record(
    last: LastUpdate | None,
    current: CurrentUpdate,
    *,
    error: Cause | None,
    message: str,
    time: datetime,
    permalink: str | None = None,
    changes: list[str] | None = None,
) -> LastUpdate:
    """Return the `lastUpdate` that follows `last` once `current` has ended."""
    streak = last if last and last.inputs_hash == current.inputs_hash else None
    failures, counted = (streak.failures, streak.counted_failures) if streak else (0, 0)
    attempted, successful = (last.last_attempted_commit, last.last_successful_commit) if last else (None, None)
    return LastUpdate(
        name=current.name,
        type=current.type,
        state="failed" if error else "succeeded",
        reason=error.reason if error else None,
        message=message,
        generation=current.generation,
        reconcile_request=current.reconcile_request,
        inputs_hash=current.inputs_hash,
        last_attempted_commit=current.commit or attempted,
        last_successful_commit=successful if error else current.commit or successful,
        last_resync_time=time,
        permalink=permalink,
        changes=changes,
        failures=failures + 1 if error else 0,
        counted_failures=counted + (retry_class(error.reason) is Retry.COUNTED) if error else 0,
    )


def is_stalled(spec: StackSpec, last: LastUpdate) -> bool:
    """Whether only new inputs can bring another try after the failure in `last`."""
    return retry_class(last.reason or "") is Retry.NEVER or last.counted_failures >= spec.max_update_failures


def next_run(spec: StackSpec, last: LastUpdate, *, period: int) -> datetime | None:
    """Return when the inputs of `last` are to run again, if ever."""
    if last.state == "succeeded":
        delay = period if spec.continue_resync_on_commit_match else None
    else:
        delay = None if is_stalled(spec, last) else backoff(last.failures, cap=spec.retry_max_backoff_duration_seconds)
    return None if delay is None else last.last_resync_time + timedelta(seconds=delay)
