"""Making an outcome fit to show, and logging it."""

from dataclasses import replace

import msgspec

from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.bounds import bound
from upwell.status.capture import MULTIPLE_FAILURES, cause_of
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome
from upwell.status.redaction import Redactor


def fit(outcome: Outcome, redactor: Redactor) -> Outcome:
    """Return `outcome` redacted and bounded."""
    if outcome.failure is None and outcome.waiting is None:
        return outcome
    failure, waiting = (cause and bound(redactor.tree(cause)) for cause in (outcome.failure, outcome.waiting))
    return replace(outcome, failure=failure, waiting=waiting)


def status_invalid(error: Exception) -> Cause:
    """Return the failure to report when the status itself cannot be built."""
    cause = cause_of(error)
    message = f"cannot work out the status: {cause.message}"
    # As the root cause, "ValidationError" would not show that the handler's status is at fault.
    causes = () if isinstance(error, msgspec.ValidationError) else (cause,)
    return Cause(reason="StatusInvalid", message=message, terminal=False, causes=causes)


def together(first: Cause | None, second: Cause | None) -> Cause:
    """Return one failure for both, of which one may be missing. It is retried."""
    if first and second:
        return Cause(reason=MULTIPLE_FAILURES, message=first.message, terminal=False, causes=(first, second))
    either = first or second
    assert either is not None
    return either


def log_outcome(subject: Subject, outcome: Outcome, unexpected: BaseException | None) -> None:
    """Log a new failure as a warning, with the traceback of `unexpected`, and anything else for debugging."""
    failure = outcome.failure
    if failure is None:
        logs.debug(subject, f"{outcome.state}: {outcome.message}" if outcome.waiting else outcome.state)
        return
    step = f" in step {failure.step}" if failure.step else ""
    line = f"{outcome.state}{step}: {outcome.reason}: {failure.message}"
    if outcome.message not in failure.message:
        line += f" (root cause: {outcome.message})"
    is_new = not subject.publication.is_announced(failure) and not subject.publication.unwritten
    token = logs.current_step.set(failure.step)
    (logs.warning if is_new else logs.debug)(subject, line, unexpected)
    logs.current_step.reset(token)
