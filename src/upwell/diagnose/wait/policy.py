"""When a wait ends. A policy is pure: it is shown each observation of one target, and decides."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal, Protocol

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, lone_diagnosis, top_of
from upwell.diagnose.wait.settling import Settling
from upwell.healthcheck.heuristics.words import tone_of_type
from upwell.healthcheck.signals import signals_at
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, int_at, map_at, text_at, value_at
from upwell.status.cause import ObjectRef

GAP_SECONDS = 10.0  # A failure that is retried can look like progress for a moment.


@dataclass(frozen=True, slots=True)
class Observation:
    """One look at a target. A look that failed is no observation, so a lost connection decides nothing."""

    obj: Object | None
    """None if it does not exist."""
    diagnosis: Diagnosis
    elapsed: float
    """The seconds since the wait began."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True, slots=True)
class Decision:
    """What an observation means. `reached` must hold for all targets at once; `failed` and `suspended` end the wait."""

    outcome: Literal["waiting", "reached", "failed", "suspended"]
    diagnosis: Diagnosis
    """What to report: the observation's, unless the policy knows better."""
    remark: str = ""
    """For the progress line."""
    due: float | None = None
    """The `elapsed` at which to decide again, even if nothing changes."""


class Policy(Protocol):
    """Decides about one target, and may remember what it has seen."""

    def decide(self, observation: Observation) -> Decision: ...


class Grace:
    """Gives a failure `seconds` to clear. A new generation restarts the count; a break shorter than `gap` does not."""

    def __init__(self, seconds: float, *, gap: float = GAP_SECONDS) -> None:
        self._seconds = seconds
        self._gap = gap
        self._generation: int | None = None
        self._failing_since: float | None = None
        self._clear_since: float | None = None
        self._saw_it_down = False

    def decide(self, observation: Observation) -> Decision:
        """Return `failed` for a failure that is terminal or has outlasted the grace, and otherwise `waiting`."""
        diagnosis, now = observation.diagnosis, observation.elapsed
        generation = int_at(observation.obj, "metadata", "generation")
        if generation != self._generation or (self._clear_since is not None and now - self._clear_since >= self._gap):
            self._generation, self._failing_since = generation, None
        if diagnosis.verdict != "failing":
            self._clear_since = now if self._clear_since is None else self._clear_since
            return Decision("waiting", diagnosis)
        self._clear_since = None
        self._failing_since = now if self._failing_since is None else self._failing_since
        due = self._failing_since + self._seconds
        if not _is_up_again(diagnosis):
            self._saw_it_down = True
        elif self._saw_it_down and now >= due:
            # What it needed may have come meanwhile. It either stays up now, or fails when it next crashes.
            return Decision("waiting", diagnosis, remark="it is running again; waiting to see whether it stays up")
        return (
            Decision("failed", diagnosis)
            if diagnosis.terminal or now >= due
            else Decision("waiting", diagnosis, due=due)
        )


def _is_up_again(diagnosis: Diagnosis) -> bool:
    culprits = culprits_of(diagnosis)
    return bool(culprits) and all(each.flags >= {Flag.RESTARTS, Flag.RUNNING_AGAIN} for each in culprits)


class _Presence:
    """Tells a target that is gone from one that has not come yet."""

    def __init__(self) -> None:
        self._uid: str | None = None

    def has_gone(self, obj: Object | None) -> bool:
        uid = None if obj is None else text_at(obj, "metadata", "uid")
        self._uid = uid if self._uid is None else self._uid
        return uid != self._uid


class UntilReady:
    """The policy of `--for ready`.

    `idle` is None unless the target comes from a manifest. It then holds the objects whose manifests ask for them to
    be suspended or to have no replicas.
    """

    def __init__(self, grace: float, *, settle: float = 0, idle: Collection[ObjectRef] | None = None) -> None:
        self._grace = Grace(grace)
        self._settling = Settling(settle)
        self._presence = _Presence()
        self._idle = None if idle is None else set(map(_place, idle))

    def decide(self, observation: Observation) -> Decision:
        """Return `reached` when the target is ready. One that is deleted after it was seen has failed."""
        diagnosis = observation.diagnosis
        if self._presence.has_gone(observation.obj):
            return _deleted(observation)
        decision = self._grace.decide(observation)
        if diagnosis.verdict == "ready":
            return _once_settled(self._settling, observation)
        if self._is_as_asked(diagnosis):
            culprit = culprits_of(diagnosis)[0]
            said = lone_diagnosis(diagnosis.object, "ready", "AsAsked", culprit.message)
            return Decision("reached", said, remark=f"as its manifest asks: {culprit.message}")
        return Decision("suspended", diagnosis) if diagnosis.verdict == "suspended" else decision

    def _is_as_asked(self, diagnosis: Diagnosis) -> bool:
        if self._idle is None or diagnosis.verdict == "failing":
            return False
        for culprit in culprits_of(diagnosis):
            is_idle = culprit.verdict == "suspended" or Flag.IDLE in culprit.flags
            is_asked = _place(culprit.object) in self._idle or (Flag.IDLE in culprit.flags and not culprit.parent)
            if not (is_idle and is_asked and all(Flag.DERIVED in each.flags for each in culprit.path()[:-1])):
                return False
        return True


class UntilCondition:
    """The policy of `--for condition=TYPE[=STATUS]`. As for kubectl, case does not matter."""

    def __init__(self, type: str, status: str, grace: float, *, settle: float = 0) -> None:
        self._type, self._status = type, status
        self._grace = Grace(grace)
        self._settling = Settling(settle)
        self._presence = _Presence()

    def decide(self, observation: Observation) -> Decision:
        """Return `reached` when the condition holds for this generation, and `failed` when a failure is in its way."""
        diagnosis = observation.diagnosis
        if self._presence.has_gone(observation.obj):
            return _deleted(observation)
        decision, is_true = self._grace.decide(observation), self._status.lower() == "true"
        means_ready = is_true and self._type.lower() in ("ready", "available", "containersready")
        if self._holds(observation):
            if not means_ready:
                return Decision("reached", diagnosis)
            if not (diagnosis.verdict == "failing" and _is_up_again(diagnosis)):
                return _once_settled(self._settling, observation)
        remark = f"waiting for {self._type}={self._status}"
        # Whoever waits for `Failed`, or for `Ready=False`, expects the failure.
        if (tone_of_type(self._type) in ("bad", "unmet")) == is_true:
            return Decision("waiting", diagnosis, remark=remark)
        return replace(decision, remark=decision.remark or remark)

    def _holds(self, observation: Observation) -> bool:
        generation = int_at(observation.obj, "metadata", "generation") or 0
        for each in signals_at(map_at(observation.obj, "status")):
            if self._type.lower() in (each.type.lower(), text_at(each.raw, "type").lower()):
                stamps = (
                    int_at(each.raw, "observedGeneration"),
                    int_at(observation.obj, "status", "observedGeneration"),
                )
                observed = next((stamp for stamp in stamps if stamp is not None), generation)
                return observed >= generation and str(each.raw.get("status")).lower() == self._status.lower()
        return False


def _once_settled(settling: Settling, observation: Observation) -> Decision:
    diagnosis = observation.diagnosis
    seconds, what = settling.remaining(diagnosis, observation.elapsed, observation.now)
    if not seconds:
        return Decision(
            "reached", diagnosis, remark=f"assumed: {top_of(diagnosis).message}" if diagnosis.assumed else ""
        )
    return Decision(
        "waiting", lone_diagnosis(diagnosis.object, "progressing", "Settling", what), due=observation.elapsed + seconds
    )


def _deleted(observation: Observation) -> Decision:
    message = "it was deleted during the wait" + (", and another has taken its name" if observation.obj else "")
    return Decision(
        "failed", lone_diagnosis(observation.diagnosis.object, "failing", "Deleted", message, terminal=True)
    )


def _place(ref: ObjectRef) -> tuple[str, str, str | None, str]:
    return ref.group, ref.kind, ref.namespace, ref.name


class UntilDeleted:
    """The policy of `--for deleted`."""

    def __init__(self, grace: float) -> None:
        self._grace = Grace(grace)
        self._presence = _Presence()

    def decide(self, observation: Observation) -> Decision:
        """Return `reached` when the target is gone. Of its failures only those of its deletion count."""
        ref = observation.diagnosis.object
        if self._presence.has_gone(observation.obj) or observation.obj is None:
            return Decision("reached", lone_diagnosis(ref, "ready", "Deleted", "it is gone", Flag.GONE))
        if value_at(observation.obj, "metadata", "deletionTimestamp"):
            return self._grace.decide(observation)
        return Decision("waiting", lone_diagnosis(ref, "progressing", "NotDeleted", "nobody has deleted it yet"))
