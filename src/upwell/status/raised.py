"""What a handler raises to say how an attempt went."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, cast

from upwell.status.cause import Cause, ObjectRef

_QUOTED_CAUSES = 3


class Referable(Protocol):
    """Anything that can name itself, such as a `Resource`."""

    @property
    def ref(self) -> ObjectRef: ...


class ClientObject(Protocol):
    """An object of `lightkube` or of the `kubernetes` client. Neither is imported: they are known by their shape."""

    @property
    def metadata(self) -> Any: ...

    def to_dict(self) -> Any: ...


def ref_of(obj: ObjectRef | Referable | Mapping[str, Any] | ClientObject) -> ObjectRef:
    """Return the reference to a `Resource`, a dict or a client's object; a reference is returned as it is."""
    if isinstance(obj, ObjectRef):
        return obj
    if not isinstance(obj, Mapping) and hasattr(obj, "ref"):
        return obj.ref
    if isinstance(obj, Mapping) and not hasattr(obj, "metadata"):  # lightkube's generic objects are dicts too.
        return ObjectRef.of(obj)
    typed = cast(Any, obj)
    metadata = {name: getattr(typed.metadata, name, None) for name in ("name", "namespace")}
    api_version = getattr(typed, "apiVersion", None) or getattr(typed, "api_version", None)
    return ObjectRef.of({"apiVersion": api_version, "kind": typed.kind, "metadata": metadata})


def checked_delay(seconds: float) -> float:
    """Return `seconds`, or raise at the line that gave something else, such as a timedelta, and not at the timer."""
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise TypeError(f"a delay is a number of seconds, not {seconds!r}")
    return seconds


class Failure(Exception):
    """Something went wrong, and another attempt may go better.

    Args:
        reason: CamelCase and stable, for programs.
        message: For people.
        causes: What hangs below it in the tree. So does an exception that it is raised `from`.
        object: Where it went wrong, if not on the object being reconciled.
        step: In which step, if not in the `ctx.step` around it.
        after: The seconds to the next attempt, in place of the backoff.

    Raises:
        TypeError: `after` is no number.

    Example:
        >>> cause_of(Failure("QuotaExceeded", "no address is left", after=60)).terminal
        False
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
        """Return the exception that is stored as `cause`: a `Stalled` if that is terminal.

        Args:
            cause: A failure tree, such as that of another object.
            after: The seconds to the next attempt, in place of the backoff.

        Raises:
            TypeError: `after` is no number.

        Example:
            >>> Failure.from_cause(Cause(reason="Expired", message="the licence has expired", terminal=True)).terminal
            True
        """
        kind = Stalled if cause.terminal else Failure
        failure = kind(
            cause.reason, cause.message, causes=cause.causes, object=cause.object, step=cause.step, after=after
        )
        failure.omitted = cause.omitted
        return failure

    @staticmethod
    def from_causes(
        reason: str, causes: Iterable[Cause], *, summary: str = "", step: str | None = None, after: float | None = None
    ) -> "Failure":
        """Return a failure with a reason of your own above `causes`: a `Stalled` if all of them are terminal.

        Its message quotes the first three, each with its object, so that it can stand alone in a condition.

        Args:
            reason: The reason at the top of the tree.
            causes: At least one, such as the `.failure` that `ctx.inspect` gives.
            summary: What the message says before it quotes them.
            step: As for `Failure`.
            after: As for `Failure`.

        Raises:
            ValueError: There is no cause.

        Example:
            ```python
            health = await ctx.inspect(deployment_for(site))
            if health.failure:
                raise Failure.from_causes("SiteDown", [health.failure], summary="no page is served")
            ```
        """
        causes = tuple(causes)
        if not causes:
            raise ValueError(f"the failure {reason} needs at least one cause")
        message = "; ".join(map(_with_object, causes[:_QUOTED_CAUSES]))
        if len(causes) > _QUOTED_CAUSES:
            message += f" (and {len(causes) - _QUOTED_CAUSES} more)"
        kind = Stalled if all(cause.terminal for cause in causes) else Failure
        return kind(reason, f"{summary}: {message}" if summary else message, causes=causes, step=step, after=after)

    def __str__(self) -> str:
        return str(self.message)


class Stalled(Failure):
    """A failure that retrying cannot fix. Only a change of the spec, or of something read, starts an attempt.

    It takes the arguments of `Failure`.

    Example:
        >>> cause_of(Stalled("UnknownTheme", "theme 'neon' is not offered")).terminal
        True
    """

    terminal = True


class Waiting(Exception):
    """The work is not finished, and nothing is wrong.

    Args:
        reason: CamelCase and stable, for programs.
        message: For people.
        after: The seconds to the next attempt. Without it only a change starts one.
        keep_failure: Leave the stored failure in place, for a retry that runs in the background and has not yet shown
            that the fault is gone.
        suspects: Shown only if the wait outlasts a `ctx.deadline`, as further causes of that failure.

    Raises:
        TypeError: `after` is no number.

    Example:
        ```python
        if not await ctx.get("v1/Secret", "login"):
            raise Waiting("NoLogin", "create the Secret login")
        ```
    """

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        after: float | None = None,
        keep_failure: bool = False,
        suspects: Iterable[Cause] = (),
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.after = None if after is None else checked_delay(after)
        self.keep_failure = keep_failure
        self.suspects = tuple(suspects)

    def __str__(self) -> str:
        return str(self.message)


def _with_object(cause: Cause) -> str:
    is_named = cause.object is None or str(cause.object) in cause.message
    return cause.message if is_named else f"{cause.object}: {cause.message}"
