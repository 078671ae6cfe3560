"""What an attempt comes to, given how its handler ended and how its children are (guarantees 2 and 4). Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from upwell.healthcheck.verdict import Health
from upwell.objects.fields import maps_at, time_at
from upwell.status.capture import MULTIPLE_FAILURES, common_step
from upwell.status.cause import Cause, ObjectRef

CHILD_FAILED = "ChildFailed"
DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"
DEPENDENCY_CYCLE = "DependencyCycle"

_REPEATED_NAMES = re.compile(r"((?:[\w-]+/[^\s/]+: ){2,16}?)\1")
_CLOCK_SKEW = timedelta(seconds=60)


@dataclass(frozen=True, slots=True)
class Judged:
    """A child, or a required object, with the root causes below it taken into its health."""

    ref: ObjectRef
    health: Health
    step: str | None = None
    unready_since: datetime | None = None
    """The earliest that the wait for it can have begun, by its own times."""
    own_reason: str | None = None
    """What the handler wants above its failure, in place of `ChildFailed`."""

    @property
    def is_ready(self) -> bool:
        return self.health.verdict in ("ready", "unknown")

    @property
    def is_awaited(self) -> bool:
        return not self.is_ready and self.health.failure is None

    def wait(self) -> Cause:
        """Return what this child is awaited for."""
        message = f"{self.ref}: {self.health.message or self.health.verdict}"
        reason = self.health.reason or "ChildNotReady"
        # Waits that quote each other across processes would otherwise grow, and wake each other, without end.
        # Only the message can show such a cycle: a stored wait has no field for the object that it waits for.
        if repeated := _REPEATED_NAMES.match(message):
            reason, message = DEPENDENCY_CYCLE, f"{repeated[0]}they wait for each other"
        return Cause(object=self.ref, reason=reason, message=message, terminal=False, step=self.step)


def failure_of(raised: Cause | None, children: Sequence[Judged]) -> Cause | None:
    """Return one tree of what the handler raised and of every failing child."""
    told = {node.object for node in raised.walk()} if raised else set()
    failing = [child for child in children if child.health.failure and child.ref not in told]
    if not failing:
        return raised
    causes = tuple(child.health.failure for child in failing if child.health.failure)
    terminal = all(cause.terminal for cause in causes)
    if raised is None:
        steps = {child.step for child in failing}
        return Cause(
            reason=failing[0].own_reason or CHILD_FAILED,
            message=f"{failing[0].ref}{_and_more(failing)}: {causes[0].root_cause.message}",
            terminal=terminal,
            step=steps.pop() if len(steps) == 1 else None,
            causes=causes,
        )
    built_from_parts = raised.reason in (CHILD_FAILED, MULTIPLE_FAILURES)
    return replace(
        raised, causes=raised.causes + causes, terminal=raised.terminal and (terminal or not built_from_parts)
    )


def wait_for(children: Sequence[Judged]) -> Cause | None:
    """Return the wait for the first child that is neither ready nor failing."""
    awaited = [child for child in children if child.is_awaited]
    if not awaited:
        return None
    first = awaited[0].wait()
    return replace(first, message=first.message + _and_more(awaited))


def with_unpruned(cause: Cause | None, unpruned: Sequence[ObjectRef], children: Sequence[Judged]) -> Cause | None:
    """Return a failure or a wait that also says what `ctx.prune` holds back, and for whom."""
    unready = [child for child in children if not child.is_ready]
    if not (cause and unpruned and unready):
        return cause
    old, new = f"{unpruned[0]}{_and_more(unpruned)}", f"{unready[0].ref}{_and_more(unready)}"
    return replace(cause, message=f"{cause.message}; pruning {old} waits for {new} to be ready")


def unready_since(obj: dict[str, Any], *, manager: str, now: datetime) -> datetime | None:
    """Return the last time that `obj` was created, was applied by `manager`, or stopped being ready."""
    applies = (
        each
        for each in maps_at(obj, "metadata", "managedFields")
        if each.get("manager") == manager and each.get("operation") == "Apply"
    )
    falls = (
        each
        for each in maps_at(obj, "status", "conditions")
        if each.get("type") in ("Ready", "Available") and each.get("status") != "True"
    )
    times = [time_at(obj, "metadata", "creationTimestamp")]
    times += [time_at(each, "time") for each in applies] + [time_at(each, "lastTransitionTime") for each in falls]
    # A time in the future would put the deadline off. The stored ones are rounded down to the second.
    latest = max((time for time in times if time and time <= now + _CLOCK_SKEW), default=None)
    return latest and latest + timedelta(seconds=1)


def seconds_left(child: Judged, deadline: float, *, waiting_since: datetime, now: datetime) -> float:
    """Return what is left of the deadline of an awaited child, whose parent has waited since `waiting_since`."""
    return deadline - (now - max(waiting_since, child.unready_since or waiting_since)).total_seconds()


def overdue(children: Sequence[Judged], deadline: float) -> Cause:
    """Return the failure of having waited for longer than `deadline` seconds."""
    waits = tuple(child.wait() for child in children if child.is_awaited)
    late = tuple(
        replace(
            wait, reason=DEADLINE_EXCEEDED, message=f"not ready within the deadline of {deadline:g}s: {wait.message}"
        )
        for wait in waits
    )
    return Cause(
        reason=DEADLINE_EXCEEDED, message=late[0].message, terminal=False, step=common_step(waits), causes=late
    )


def without_echo(failure: Cause, of: ObjectRef) -> Cause | None:
    """Return a child's tree without the failures of its parent, `of`, that it repeats.

    Two objects that require each other would otherwise keep each other failing, in a tree that grows for ever.
    """
    causes = tuple(kept for cause in failure.causes if cause.object != of and (kept := without_echo(cause, of)))
    if failure.causes and not causes and failure.reason in (CHILD_FAILED, MULTIPLE_FAILURES):
        return None
    return replace(failure, causes=causes)


def in_cycle(child: Judged, cycle: Sequence[ObjectRef]) -> Judged:
    """Return `child`, which waits for its parent through `cycle`, without the failures that only come from that wait.

    A failure that one of them has of its own still rises.
    """
    failure = child.health.failure and _without_waits_for(child.health.failure, frozenset(cycle))
    if failure:
        root = failure.root_cause
        return Judged(child.ref, Health("failing", root.reason, root.message, failure), child.step)
    names = " -> ".join(map(str, (cycle[-1], *cycle)))
    return Judged(child.ref, Health("progressing", DEPENDENCY_CYCLE, f"a cycle of waits: {names}"), child.step)


def _without_waits_for(failure: Cause, members: frozenset[ObjectRef]) -> Cause | None:
    if not failure.causes:
        is_wait = failure.reason == DEADLINE_EXCEEDED and failure.object in members
        return None if is_wait else failure
    causes = tuple(filter(None, (_without_waits_for(cause, members) for cause in failure.causes)))
    return replace(failure, causes=causes) if causes else None


def _and_more(items: Sequence[object]) -> str:
    return f" (and {len(items) - 1} more)" if len(items) > 1 else ""
