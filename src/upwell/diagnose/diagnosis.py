"""The answer to "why is this not ready?"."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Unseen
from upwell.healthcheck.verdict import Flag, Verdict
from upwell.status.cause import Cause, ObjectRef


@dataclass(frozen=True, kw_only=True, slots=True)
class Diagnosis:
    """The verdict on an object, with everything below it taken into account."""

    verdict: Verdict
    object: ObjectRef
    terminal: bool = False
    """True if the object itself says that its controller has given up."""
    failure: Cause | None = None
    """The paths from the object to its root causes. Set exactly when the verdict is `failing`."""
    root_causes: tuple[Cause, ...] = ()
    """What fails or, with another verdict, what is being waited for. Empty when the object is ready."""
    hidden: tuple[Cause, ...] = ()
    """What fails below an object that says that it is ready."""
    assumed: bool = False
    """True if the object has no status, and is taken for ready since nothing shows that its kind ever gets one."""
    unseen: tuple[Unseen, ...] = ()
    """What could not be read, and so may hold a deeper cause."""
    absent: tuple[Unseen, ...] = ()
    """The kinds that a dump would have to hold for the walk to go deeper."""
    affected: tuple[ObjectRef, ...] = ()
    """In a survey: the objects that are not ready for the same causes. They have no diagnosis of their own."""
    others: "tuple[Diagnosis, ...]" = ()
    """When several objects were judged, this is the worst, and these are the rest."""
    _top: Finding = field(repr=False, compare=False)
    _culprits: tuple[Finding, ...] = field(default=(), repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return what `-o json` prints."""
        document = {
            "verdict": self.verdict,
            "object": msgspec.to_builtins(self.object),
            "terminal": self.terminal,
            "failure": msgspec.json.decode(msgspec.json.encode(self.failure)),
            "rootCauses": [*map(_leaf, self.root_causes, self._culprits)],
            "hidden": [*map(_leaf, self.hidden, self._culprits)],
            "assumed": self.assumed,
            "affected": [msgspec.to_builtins(each) for each in self.affected],
            "unseen": [msgspec.to_builtins(each) for each in self.unseen],
            "absent": [msgspec.to_builtins(each) for each in self.absent],
        }
        return document | {"others": [other.to_dict() for other in self.others]}


def top_of(diagnosis: Diagnosis) -> Finding:
    """Return all that the walk found. Findings are for display, and not public."""
    return diagnosis._top


def culprits_of(diagnosis: Diagnosis) -> tuple[Finding, ...]:
    """Return the findings behind `root_causes`, or else behind `hidden`."""
    return diagnosis._culprits


def _leaf(cause: Cause, culprit: Finding) -> dict[str, Any]:
    where = msgspec.to_builtins(cause.object)
    leaf = {"object": where, "reason": cause.reason, "message": cause.message, "count": cause.count}
    if culprit.since:
        leaf["since"] = culprit.since.isoformat(timespec="seconds").replace("+00:00", "Z")
    if log := culprit.log:
        leaf["log"] = {"container": log.container.name, "previous": log.container.previous, "lines": [*log.lines]}
    return leaf


def lone_diagnosis(
    ref: ObjectRef, verdict: Verdict, reason: str, message: str, *flags: Flag, terminal: bool = False
) -> Diagnosis:
    """Return a diagnosis that rests on no walk, as for an object that does not exist."""
    top = Finding(ref, verdict, reason, message, terminal, flags=frozenset(flags))
    cause = Cause(object=ref, reason=reason, message=message, terminal=terminal)
    return Diagnosis(
        verdict=verdict,
        object=ref,
        terminal=terminal,
        failure=cause if verdict == "failing" else None,
        root_causes=() if verdict == "ready" else (cause,),
        _top=top,
        _culprits=() if verdict == "ready" else (top,),
    )
