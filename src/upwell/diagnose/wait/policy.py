"""When a wait ends. A policy is pure: it is shown each sighting of one target, and decides."""

from dataclasses import dataclass
from typing import Literal, Protocol

from upwell.diagnose.diagnosis import Diagnosis, lone_diagnosis
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, int_at, text_at, value_at

GAP_SECONDS = 10.0  # A crashing container runs briefly between its crashes.


@dataclass(frozen=True, slots=True)
class Sighting:
    """One look at a target. A look that failed is no sighting, so a lost connection decides nothing."""

    obj: Object | None
    """None if it does not exist."""
    diagnosis: Diagnosis
    elapsed: float
    """The seconds since the wait began."""


@dataclass(frozen=True, slots=True)
class Decision:
    """What a sighting means. `reached` must hold for all targets at once; `failed` and `suspended` end the wait."""

    outcome: Literal["waiting", "reached", "failed", "suspended"]
    diagnosis: Diagnosis
    """What to report: the sighting's, unless the policy knows better."""
    remark: str = ""
    """For the progress line."""
    due: float | None = None
    """The `elapsed` at which to decide again, even if nothing changes."""


class Policy(Protocol):
    """Decides about one target, and may remember what it has seen."""

    def decide(self, sighting: Sighting) -> Decision: ...


class Grace:
    """Gives a failure `seconds` to clear. A new generation restarts the count; a break shorter than `gap` does not."""

    def __init__(self, seconds: float, *, gap: float = GAP_SECONDS) -> None:
        self._seconds = seconds
        self._gap = gap
        self._generation: int | None = None
        self._failing_since: float | None = None
        self._clear_since: float | None = None

    def decide(self, sighting: Sighting) -> Decision:
        """Return `failed` for a failure that is terminal or has outlasted the grace, and otherwise `waiting`."""
        diagnosis, now = sighting.diagnosis, sighting.elapsed
        generation = int_at(sighting.obj, "metadata", "generation")
        if generation != self._generation or (self._clear_since is not None and now - self._clear_since >= self._gap):
            self._generation, self._failing_since = generation, None
        if diagnosis.verdict != "failing":
            self._clear_since = now if self._clear_since is None else self._clear_since
            return Decision("waiting", diagnosis)
        self._clear_since = None
        self._failing_since = now if self._failing_since is None else self._failing_since
        due = self._failing_since + self._seconds
        return (
            Decision("failed", diagnosis)
            if diagnosis.terminal or now >= due
            else Decision("waiting", diagnosis, due=due)
        )


class _Presence:
    """Tells a target that is gone from one that has not come yet."""

    def __init__(self) -> None:
        self._uid: str | None = None

    def has_gone(self, obj: Object | None) -> bool:
        uid = None if obj is None else text_at(obj, "metadata", "uid")
        self._uid = uid if self._uid is None else self._uid
        return uid != self._uid


class UntilReady:
    """The policy of `--for ready`."""

    def __init__(self, grace: float) -> None:
        self._grace = Grace(grace)
        self._presence = _Presence()

    def decide(self, sighting: Sighting) -> Decision:
        """Return `reached` when the target is ready. One that is deleted after it was seen has failed."""
        diagnosis = sighting.diagnosis
        if self._presence.has_gone(sighting.obj):
            message = "it was deleted during the wait" + (", and another has taken its name" if sighting.obj else "")
            return Decision("failed", lone_diagnosis(diagnosis.object, "failing", "Deleted", message, terminal=True))
        decision = self._grace.decide(sighting)
        if diagnosis.verdict == "ready":
            return Decision("reached", diagnosis)
        return Decision("suspended", diagnosis) if diagnosis.verdict == "suspended" else decision


class UntilDeleted:
    """The policy of `--for deleted`."""

    def __init__(self, grace: float) -> None:
        self._grace = Grace(grace)
        self._presence = _Presence()

    def decide(self, sighting: Sighting) -> Decision:
        """Return `reached` when the target is gone. Of its failures only those of its deletion count."""
        ref = sighting.diagnosis.object
        if self._presence.has_gone(sighting.obj) or sighting.obj is None:
            return Decision("reached", lone_diagnosis(ref, "ready", "Deleted", "it is gone", Flag.GONE))
        if value_at(sighting.obj, "metadata", "deletionTimestamp"):
            return self._grace.decide(sighting)
        return Decision("waiting", lone_diagnosis(ref, "progressing", "NotDeleted", "nobody has deleted it yet"))
