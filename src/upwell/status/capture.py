"""Turning any exception into a failure tree (guarantee 1)."""

from collections.abc import Callable, Sequence

from upwell.status.cause import Cause
from upwell.status.raised import Failure, Stalled, Waiting
from upwell.status.text import is_legal_reason, legal_reason

MULTIPLE_FAILURES = "MultipleFailures"


def cause_of(error: BaseException) -> Cause:
    """Return the tree of `error`, with its chain and its groups. It is neither redacted nor bounded yet.

    Args:
        error: Any exception. Its class is the reason, unless it is a `Failure`.

    Example:
        >>> cause = cause_of(Failure("NoDatabase", "cannot connect", causes=[OSError("refused")]))
        >>> cause.reason, cause.root_cause.reason, cause.root_cause.message
        ('NoDatabase', 'OSError', 'refused')
    """
    return cause_with_steps(error, lambda _: None)


def cause_with_steps(error: BaseException, step_of: Callable[[BaseException], str | None]) -> Cause:
    """Like `cause_of`, where `step_of` knows the step that each exception has left."""
    # No recursion, and each exception is expanded once: a chain can be very long, and can be a cycle.
    built: dict[int, Cause] = {}
    expanded: set[int] = set()
    stack = [error]
    while stack:
        current = stack[-1]
        parts = _parts(current)
        if id(current) not in expanded:
            expanded.add(id(current))
            stack += [part for part in parts if isinstance(part, BaseException) and id(part) not in expanded]
            continue
        stack.pop()
        if id(current) not in built:
            causes = (part if isinstance(part, Cause) else built.get(id(part)) for part in parts)
            built[id(current)] = _node(current, tuple(filter(None, causes)), step_of(current))
    return built[id(error)]


def waiting_in(error: BaseException | None) -> Waiting | None:
    """Return `error` as one `Waiting` if nothing in it is a failure."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Waiting) else None
    waits = [wait for member in error.exceptions if (wait := waiting_in(member))]
    return _one_wait(waits) if len(waits) == len(error.exceptions) else None


def combine(errors: Sequence[BaseException]) -> BaseException:
    """Return one exception for parallel ones: a tree of every failure or, if none failed, one `Waiting`."""
    failures = [error for error in errors if waiting_in(error) is None]
    if not failures:
        return _one_wait([wait for error in errors if (wait := waiting_in(error))])
    if len(failures) == 1:
        return failures[0]
    trees = [cause_of(failure) for failure in failures]
    kind = Stalled if all(tree.terminal for tree in trees) else Failure
    message = f"{len(trees)} failures, the first: {trees[0].root_cause.message}"
    after = _soonest([failure.after for failure in failures if isinstance(failure, Failure)])
    return kind(MULTIPLE_FAILURES, message, causes=failures, after=after)


def unexpected_in(error: BaseException) -> BaseException | None:
    """Return the first exception in `error` that nobody raised as an outcome: the one whose traceback helps."""
    stack, seen = [error], set()
    while stack:
        current = stack.pop()
        if not isinstance(current, Failure | Waiting):
            return current
        seen.add(id(current))
        stack += [part for part in _parts(current)[::-1] if isinstance(part, BaseException) and id(part) not in seen]
    return None


def common_step(causes: Sequence[Cause]) -> str | None:
    """Return the step in which all of `causes` failed, if there is one."""
    steps = {cause.step for cause in causes}
    return steps.pop() if len(steps) == 1 else None


def _parts(error: BaseException) -> list[Cause | BaseException]:
    parts: list[Cause | BaseException] = []
    if isinstance(error, Failure):
        parts += [part if isinstance(part, Cause | BaseException) else TypeError(part) for part in error.causes]
    if isinstance(error, BaseExceptionGroup):
        parts += [member for member in error.exceptions if waiting_in(member) is None]
    cause = error.__cause__
    # asyncio raises a timeout from the cancellation that enforced it, which is its means and not its cause.
    is_means = isinstance(error, TimeoutError) and not isinstance(cause, Exception)
    if cause is not None and not is_means and not any(part is cause for part in parts):
        parts.append(cause)
    return parts


def _node(error: BaseException, causes: tuple[Cause, ...], step: str | None) -> Cause:
    if isinstance(error, Failure):
        reason, message = _text(error.reason), _text(error.message)
        if not is_legal_reason(reason):
            message = f"{reason}: {message}" if reason not in message else message
        return Cause(
            object=error.object,
            reason=legal_reason(reason),
            message=message or reason,
            terminal=error.terminal,
            step=error.step or step or (common_step(causes) if reason == MULTIPLE_FAILURES else None),
            causes=causes,
            omitted=error.omitted,
        )
    if isinstance(error, BaseExceptionGroup) and causes:
        return Cause(
            reason=MULTIPLE_FAILURES,
            message=f"{error.message}: {causes[0].root_cause.message}",
            terminal=all(cause.terminal for cause in causes),
            step=step or common_step(causes),
            causes=causes,
        )
    name = type(error).__name__
    notes = getattr(error, "__notes__", None)
    lines = [_text(error) or name, *map(_text, notes if isinstance(notes, list) else ())]
    return Cause(reason=legal_reason(name), message="\n".join(lines), terminal=False, step=step, causes=causes)


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception as error:
        return f"{type(value).__name__} (printing it raised {type(error).__name__})"


def _one_wait(waits: Sequence[Waiting]) -> Waiting:
    first, *others = waits
    if not others:
        return first
    return Waiting(
        first.reason,
        f"{first.message} (and {len(others)} more)",
        after=_soonest([wait.after for wait in waits]),
        keep_failure=any(wait.keep_failure for wait in waits),
        suspects=[suspect for wait in waits for suspect in wait.suspects],
    )


def _soonest(delays: Sequence[float | None]) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)
