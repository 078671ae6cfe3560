"""Keeping one diagnosis for each cause, with the objects that the cause takes down. Pure."""

from collections.abc import Sequence
from dataclasses import replace

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.edges.routes import backends
from upwell.diagnose.finding import RANK
from upwell.status.cause import ObjectRef

_MIRRORS = ("Service", "PodDisruptionBudget", "HorizontalPodAutoscaler", "Helm")


def one_for_each_cause(diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """Return the diagnoses that each tell something new. One that several objects share is told once."""
    kept = _without_covered([each for each in diagnoses if not is_mirror(each)])
    told = {finding.object: each for each in kept for finding in top_of(each).reachable() if finding.verdict != "ready"}
    reached = {finding.object for each in kept for finding in top_of(each).reachable() if finding.obj}
    victims: dict[ObjectRef, list[ObjectRef]] = {}
    for mirror in filter(is_mirror, diagnoses):
        causes = [told.get(each.object) for each in culprits_of(mirror)]
        if causes and all(each and RANK[each.verdict] >= RANK[mirror.verdict] for each in causes):
            for teller in {each.object for each in causes if each}:
                victims.setdefault(teller, []).append(mirror.object)
        elif causes or mirror.object not in reached:
            kept.append(mirror)
    nearest: dict[object, Diagnosis] = {}
    for each in sorted(filter(culprits_of, diagnoses), key=_distance):
        nearest.setdefault(_causes(each), each)
    groups: dict[object, list[Diagnosis]] = {}
    for each in kept:
        groups.setdefault(_causes(each) or each.object, []).append(each)
    return [_merged(group, nearest.get(causes, group[0]), victims) for causes, group in groups.items()]


def is_mirror(diagnosis: Diagnosis) -> bool:
    """Whether the object only stands in front of a workload, so that the fix goes there."""
    return diagnosis.object.kind in _MIRRORS or bool(backends(top_of(diagnosis).obj))


def _merged(group: Sequence[Diagnosis], nearest: Diagnosis, victims: dict[ObjectRef, list[ObjectRef]]) -> Diagnosis:
    """One object tells its own story, from the top. For several, the one nearest to the cause tells it."""
    leader = nearest if len(group) > 1 else group[0]
    affected = {ref for each in group for ref in (each.object, *victims.get(each.object, ()))} - {leader.object}
    ordered = sorted(affected, key=lambda ref: (ref.kind in _MIRRORS, ref.kind, ref.namespace or "", ref.name))
    return replace(leader, affected=tuple(ordered)) if affected else leader


def _causes(diagnosis: Diagnosis) -> frozenset[tuple[ObjectRef, str, bool]]:
    """An object that only hides a failure is not taken down by it."""
    return frozenset((each.object, each.reason, diagnosis.verdict == "ready") for each in culprits_of(diagnosis))


def _distance(diagnosis: Diagnosis) -> tuple[int, bool, int, str]:
    culprit = culprits_of(diagnosis)[0]
    stands_in_front = is_mirror(diagnosis) and culprit.object != diagnosis.object
    return -RANK[diagnosis.verdict], stands_in_front, culprit.depth, diagnosis.object.name


def _without_covered(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """Drop what another walk reached, unless that one tells less.

    Its verdict may be milder: a ready parent must not hide its failing child. Or it stopped short of the causes.
    """
    reached = [(each, [*top_of(each).reachable()]) for each in diagnoses]
    covered: dict[ObjectRef, int] = {}
    told: set[ObjectRef] = set()
    kept = []
    for diagnosis, (head, *below) in sorted(reached, key=lambda pair: -len(pair[1])):
        rank = RANK[diagnosis.verdict]
        if covered.get(head.object, -1) < rank or not told.issuperset(each.object for each in culprits_of(diagnosis)):
            kept.append(diagnosis)
            told.update(each.object for each in (head, *below) if each.verdict != "ready")
            for finding in filter(lambda each: each.obj, below):
                covered[finding.object] = max(rank, covered.get(finding.object, -1))
    return kept
