"""The order in which diagnoses are told: what is failing now, then what waits, then what merely warns. Pure."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from enum import IntEnum, auto

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import says_nothing
from upwell.diagnose.survey.causes import is_mirror
from upwell.healthcheck import follows_contract, is_built_in
from upwell.healthcheck.verdict import Flag

_VERDICTS = ("failing", "terminating", "progressing", "suspended", "unknown", "ready")
_LONG_AGO = timedelta(hours=1)
_CHRONIC = timedelta(days=2)


class _Doubt(IntEnum):
    """How likely it is that a cause is not the one that someone is looking for."""

    NODE = auto()
    OWN_FAULT = auto()  # Such as an image or a quota: no other workload can have caused it.
    CRASH = auto()  # A program also crashes, or fails its probe, for what it calls.
    PROBE = auto()
    CHRONIC = auto()
    MAY_BE_HARMLESS = auto()  # A custom kind is judged by its words, and an autoscaler leaves its workload running.
    OVER = auto()
    VAGUE = auto()


def worst_first(diagnoses: Sequence[Diagnosis], *, then: Sequence[Diagnosis] = ()) -> Diagnosis:
    """Return the worst of `diagnoses`, with the rest in its `others`. Those in `then` come after them all."""
    worst, *others = sorted(diagnoses, key=_severity) + sorted(then, key=_severity)
    return replace(worst, others=tuple(others))


def is_inconclusive(diagnosis: Diagnosis) -> bool:
    """Whether all that is known is that the status could not be understood."""
    culprits = culprits_of(diagnosis)
    return bool(culprits) and all(each.verdict == "unknown" or Flag.UNSURE in each.flags for each in culprits)


def _severity(diagnosis: Diagnosis) -> tuple[object, ...]:
    ref = diagnosis.object
    place = ref.namespace or "", ref.kind, ref.name, ref.group
    if not culprits_of(diagnosis):
        return len(_VERDICTS), 0, False, 0, place
    verdict = "unknown" if is_inconclusive(diagnosis) else diagnosis.verdict
    doubt = min(_doubt(each) for each in culprits_of(diagnosis))
    mirrors = is_mirror(diagnosis) and culprits_of(diagnosis)[0].object != top_of(diagnosis).object
    return _VERDICTS.index(verdict), doubt, mirrors, -len(diagnosis.affected), place


def _doubt(culprit: Finding) -> _Doubt:
    if Flag.CAUTION in culprit.flags or Flag.NO_MATCH in culprit.flags or says_nothing(culprit):
        return _Doubt.VAGUE
    has_ended = any(each.terminal and each.object.kind in ("Job", "Pod") for each in culprit.path())
    if culprit.lasted and has_ended and culprit.lasted > _LONG_AGO:
        return _Doubt.OVER
    is_guess = culprit.obj and not is_built_in(culprit.obj) and not follows_contract(culprit.obj)
    if is_guess or culprit.object.kind == "HorizontalPodAutoscaler":
        return _Doubt.MAY_BE_HARMLESS
    if culprit.lasted and culprit.lasted > _CHRONIC:
        return _Doubt.CHRONIC
    if culprit.container and Flag.OUT_OF_MEMORY not in culprit.flags:
        return _Doubt.CRASH if culprit.reason != "Unhealthy" else _Doubt.PROBE
    return _Doubt.NODE if culprit.object.kind == "Node" else _Doubt.OWN_FAULT
