"""What a handler raises to say how an attempt went."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from upwell.status.cause import Cause, ObjectRef


class Referable(Protocol):
    """Anything that can name itself, such as a `Resource`."""

    @property
    def ref(self) -> ObjectRef: ...


def ref_of(obj: ObjectRef | Referable | Mapping[str, Any]) -> ObjectRef:
    """Return the reference to a `Resource` or a dict; a reference is returned as it is."""
    if isinstance(obj, ObjectRef):
        return obj
    return ObjectRef.of(obj) if isinstance(obj, Mapping) else obj.ref


def checked_delay(seconds: float) -> float:
    """Return `seconds`, or raise at the line that gave something else, such as a timedelta, and not at the timer."""
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise TypeError(f"a delay is a number of seconds, not {seconds!r}")
    return seconds


class Failure(Exception):
    """Something went wrong, and another attempt may go better.

    `causes` hang below it in the tree, and so does an exception that it is raised `from`. `object` says where it
    went wrong, if not on the object being reconciled, and `step` in which step, if not in the `ctx.step` around it.
    `after` is the seconds to the next attempt, in place of backoff.
    """

    terminal = False

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        causes: Iterable[Cause | BaseException] = (),
        object: ObjectRef | Referable | Mapping[str, Any] | None = None,
        step: str | None = None,
        after: float | None = None,
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.causes = tuple(causes)
        self.object = None if object is None else ref_of(object)
        self.step = step
        self.after = None if after is None else checked_delay(after)
        self.omitted = 0

    @staticmethod
    def from_cause(cause: Cause, *, after: float | None = None) -> "Failure":
        """Return the exception that is stored as `cause`: a `Stalled` if that is terminal."""
        kind = Stalled if cause.terminal else Failure
        failure = kind(
            cause.reason, cause.message, causes=cause.causes, object=cause.object, step=cause.step, after=after
        )
        failure.omitted = cause.omitted
        return failure

    def __str__(self) -> str:
        return str(self.message)


class Stalled(Failure):
    """A failure that retrying cannot mend. Only a change of the spec, or of something read, starts an attempt."""

    terminal = True


class Waiting(Exception):
    """The work is not finished, and nothing is wrong.

    `after` is the seconds to the next attempt; without it only a change starts one. `keep_failure` leaves the
    stored failure in place, for a retry that runs in the background and has not yet shown that the fault is gone.
    """

    def __init__(self, reason: str, message: str, *, after: float | None = None, keep_failure: bool = False) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.after = None if after is None else checked_delay(after)
        self.keep_failure = keep_failure

    def __str__(self) -> str:
        return str(self.message)
