"""What a walk found, one object at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from upwell.healthcheck.verdict import Container, Flag, Verdict
from upwell.objects.fields import Object
from upwell.status.cause import Cause, ObjectRef

RANK: dict[Verdict, int] = {
    "ready": 0,
    "unknown": 1,
    "progressing": 2,
    "suspended": 3,
    "terminating": 3,
    "failing": 4,
}


class Log(NamedTuple):
    """The lines of a container's log that tell."""

    container: Container
    lines: tuple[str, ...]
    is_from_dump: bool


@dataclass(eq=False, slots=True)
class Finding:
    """An object that a walk reached, or a node of the failure tree that an object stores."""

    object: ObjectRef
    verdict: Verdict
    reason: str
    message: str
    terminal: bool = False
    obj: Object = field(default_factory=dict, repr=False)
    """The object as it was read; empty if it was not."""
    parent: "Finding | None" = field(default=None, repr=False)
    """The finding through which the walk first came here."""
    below: "list[Finding]" = field(default_factory=list, repr=False)
    """What this owns or refers to. Findings can share one, but there are no cycles."""
    depth: int = 0
    notes: list[str] = field(default_factory=list)
    """What the walk learned that the object does not say itself."""
    warnings: list[str] = field(default_factory=list)
    """Warning Events about it that add detail. Above a root cause they are only symptoms."""
    cautions: "list[Finding]" = field(default_factory=list, repr=False)
    """What is worth a warning if nothing fails."""
    flags: frozenset[Flag] = frozenset()
    container: Container | None = None
    """The container whose log may explain a pod."""
    log: Log | None = None
    since: datetime | None = None
    """When the fault began. Until the walk ends, only what Events tell of that."""
    lasted: timedelta | None = None
    """On a root cause: for how long it had been so when it was read."""
    pods: Sequence[Object] = field(default=(), repr=False)
    """The pods on which a ready workload's or Service's verdict rests."""
    stored: Cause | None = field(default=None, repr=False)
    """The node of a `status.failure` that this stands for."""
    count: int = 1
    """How many equal ones it stands for."""
    remedy: tuple[str, ...] = ()
    """The arguments of a kubectl command that mends or reveals the fault, if the walk knows one."""

    @property
    def rank(self) -> int:
        """How much the verdict explains: a failure silences everything that only waits."""
        return RANK[self.verdict]

    @property
    def full_message(self) -> str:
        """The message, then the Warnings, the notes and the log."""
        more = [*self.warnings, *self.notes]
        if lines := self.log_lines:
            more.append("its log says: " + "\n".join(lines))
        return "; ".join([self.message.rstrip("."), *more]) if more else self.message

    @property
    def log_lines(self) -> tuple[str, ...]:
        """The lines of the log, unless the message has them all: a termination message may be the log's end."""
        return self.log.lines if self.log and not all(line in self.message for line in self.log.lines) else ()

    @property
    def kind(self) -> tuple[str, str]:
        """The group and kind of the object."""
        return self.object.group, self.object.kind

    @property
    def has_stored_causes(self) -> bool:
        """Whether what is below it comes from its own `status.failure`."""
        return bool(self.below) and self.below[0].stored is not None and not self.below[0].obj

    def revise(self, verdict: Verdict, reason: str, message: str, *flags: Flag) -> None:
        """Replace the verdict that the object got by itself, now that more is known."""
        self.verdict, self.reason, self.message, self.flags = verdict, reason, message, frozenset(flags)

    def add_below(self, about: ObjectRef, verdict: Verdict, reason: str, message: str, *flags: Flag) -> "Finding":
        """Return a new finding below this one, that the walk itself has worked out. The walk ends there."""
        found = Finding(about, verdict, reason, message, parent=self, depth=self.depth + 1, flags=frozenset(flags))
        (self.cautions if Flag.CAUTION in flags else self.below).append(found)
        return found

    def path(self) -> "list[Finding]":
        """Return the findings from the target down to this one."""
        path = [self]
        while path[-1].parent:
            path.append(path[-1].parent)
        return path[::-1]

    def reachable(self) -> "Iterator[Finding]":
        """Yield this and everything below it, once each, parents first."""
        seen, stack = {self}, [self]
        while stack:
            finding = stack.pop()
            yield finding
            fresh = [each for each in finding.below if each not in seen]
            seen.update(fresh)
            stack += reversed(fresh)
