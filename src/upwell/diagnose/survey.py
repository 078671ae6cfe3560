"""Many objects at once: each fault is reported on the highest object that shows it, the worst first."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.edges.references import references
from upwell.diagnose.finding import RANK
from upwell.diagnose.graph import says_nothing
from upwell.diagnose.sources.owners import OwnerIndex
from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.sources.source import Source
from upwell.diagnose.walk.scope import USER, Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.healthcheck import is_built_in
from upwell.healthcheck.builtin.kinds import has_no_status
from upwell.objects.fields import Object, group_kind, text_at, value_at
from upwell.status.cause import ObjectRef


async def survey(
    objects: Collection[Object], snapshot: Snapshot, source: Source, *, scope: Scope = USER, strict: bool
) -> list[Diagnosis]:
    """Diagnose those of `objects` that no other one owns or accounts for. `snapshot` holds them all, and maybe more."""
    scope = scope if strict else scope.assuming_ready()
    diagnoses = [await diagnose(obj, source, scope=scope, strict=strict) for obj in _heads(objects, snapshot.owners)]
    diagnoses = _without_covered(diagnoses)
    silent = {id(top_of(each).obj) for each in diagnoses if _is_silent(each)}
    passed_over = silent & _referenced(objects, snapshot) if silent else silent
    return [each for each in diagnoses if id(top_of(each).obj) not in passed_over] or diagnoses


def worst_first(diagnoses: Sequence[Diagnosis], *, then: Sequence[Diagnosis] = ()) -> Diagnosis:
    """Return the worst of `diagnoses`, with the rest in its `others`. Those in `then` come after them all."""
    worst, *others = sorted(diagnoses, key=_severity) + sorted(then, key=_severity)
    return replace(worst, others=tuple(others))


def _is_silent(diagnosis: Diagnosis) -> bool:
    return diagnosis.assumed or (says_nothing(top_of(diagnosis)) and diagnosis.verdict != "failing")


def _heads(objects: Collection[Object], owners: OwnerIndex) -> list[Object]:
    notable = [obj for obj in objects if _can_be_unready(obj)] or list(objects)
    # A node owns its static pods, but says nothing about them.
    parents = (obj for obj in notable if text_at(obj, "kind") in owners.kinds and group_kind(obj) != ("", "Node"))
    owned = {id(child) for obj in parents for child in owners.owned_by(obj)}
    return [obj for obj in notable if id(obj) not in owned] or notable


def _can_be_unready(obj: Object) -> bool:
    return not has_no_status(group_kind(obj)) or bool(value_at(obj, "metadata", "deletionTimestamp"))


def _without_covered(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """Drop what another walk reached, unless that one tells less.

    Its verdict may be milder: a ready autoscaler excuses nothing. Or it stopped short of the causes: an Ingress takes
    a Service for ready without a look at its pods.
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


def _referenced(objects: Collection[Object], snapshot: Snapshot) -> set[int]:
    referrers = (obj for obj in objects if not is_built_in(obj))
    return {id(snapshot.get(each.address)) for obj in referrers for each in references(obj, snapshot.catalog)}


def _severity(diagnosis: Diagnosis) -> tuple[object, ...]:
    ref = diagnosis.object
    # These only mirror the workload that they select, and that is where the fix goes.
    mirrors = ref.kind in ("Service", "PodDisruptionBudget")
    return -RANK[diagnosis.verdict], not diagnosis.hidden, mirrors, ref.namespace or "", ref.kind, ref.name, ref.group
