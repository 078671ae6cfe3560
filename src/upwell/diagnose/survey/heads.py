"""Walking from each object that no other one owns."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, lone_diagnosis, top_of
from upwell.diagnose.edges.references import references
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import Identity, identity, says_nothing
from upwell.diagnose.sources.owners import JOB, OwnerIndex
from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.sources.source import Source
from upwell.diagnose.survey.causes import is_mirror, one_for_each_cause
from upwell.diagnose.walk.scope import USER, Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.healthcheck import health, is_built_in
from upwell.healthcheck.builtin.kinds import has_no_status
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import NEVER, Object, created_at, entries_at, group_kind, maps_at, text_at, value_at
from upwell.status.cause import ObjectRef

_WORTH_SHARING = 20  # Findings below one object. Fewer are walked again faster than they are kept.
_OWN_LABELS = ("controller-uid", "job-name")  # Kubernetes adds these to each Job.


async def survey(
    objects: Collection[Object], snapshot: Snapshot, source: Source, *, scope: Scope = USER, strict: bool
) -> list[Diagnosis]:
    """Diagnose those of `objects` that no other one owns or accounts for. `snapshot` holds them all, and maybe more."""
    scope = scope if strict else scope.assuming_ready()
    solved: dict[Identity, Sequence[Finding]] = {}
    diagnoses = []
    for obj in _without_superseded(_heads(objects, snapshot.owners)):
        diagnosis = await diagnose(obj, source, scope=scope, strict=strict, solved=solved)
        diagnoses.append(_unless_idle(diagnosis))
        for shared in _worth_sharing(top_of(diagnosis)):
            if identity(shared.obj) not in solved:
                alone = await diagnose(shared.obj, source, scope=scope, solved=solved)
                solved[identity(shared.obj)] = () if alone.verdict == "ready" else culprits_of(alone)
    diagnoses += await _failures_below_stops(diagnoses, snapshot, source, scope)
    diagnoses = one_for_each_cause(_without_ignored_causes(diagnoses, snapshot))
    silent = {
        id(top_of(each).obj)
        for each in diagnoses
        if each.assumed or (says_nothing(top_of(each)) and each.verdict != "failing")
    }
    passed_over = silent & _referenced(objects, snapshot) if silent else silent
    return [each for each in diagnoses if id(top_of(each).obj) not in passed_over] or diagnoses


async def _failures_below_stops(
    diagnoses: Sequence[Diagnosis], snapshot: Snapshot, source: Source, scope: Scope
) -> list[Diagnosis]:
    """A walk ends at what is paused or unobserved, but the pods below that go on crashing."""
    walks, seen = [*diagnoses], set[ObjectRef]()
    for walk in walks:
        for each in top_of(walk).reachable():
            if (each.verdict == "suspended" or Flag.NOT_OBSERVED in each.flags) and each.object not in seen:
                seen.add(each.object)
                walks.extend([await diagnose(child, source, scope=scope) for child in snapshot.owned_by(each.obj)])
    return [each for each in walks[len(diagnoses) :] if each.verdict == "failing" and not each.terminal]


def _without_ignored_causes(diagnoses: Sequence[Diagnosis], snapshot: Snapshot) -> list[Diagnosis]:
    """Drop what only stands in front of an ignored workload, as its Service does."""
    ignored: set[ObjectRef] = set()
    owners = [it.obj for each in diagnoses for it in top_of(each).reachable() if Flag.IGNORED in it.flags]
    while owners:
        ignored.update(map(ObjectRef.of, owners))
        owners = [each for owner in owners for each in snapshot.owned_by(owner) if ObjectRef.of(each) not in ignored]

    def is_echo(diagnosis: Diagnosis) -> bool:
        culprits = culprits_of(diagnosis)
        return bool(culprits) and is_mirror(diagnosis) and all(each.object in ignored for each in culprits)

    return [each for each in diagnoses if not is_echo(each)]


def _worth_sharing(top: Finding) -> Iterable[Finding]:
    """Return the findings with much below them that were reached by a reference, and so may be reached by many."""
    if not top.below or len(findings := [*top.reachable()]) <= _WORTH_SHARING:
        return ()
    referenced = (
        each for each in findings if each.obj and each.below and each.parent and not _is_owned_by_parent(each)
    )
    return [each for each in referenced if not each.stored and len([*each.reachable()]) > _WORTH_SHARING]


def _is_owned_by_parent(finding: Finding) -> bool:
    owners = maps_at(finding.obj, "metadata", "ownerReferences")
    return any(finding.parent and each.get("name") == finding.parent.object.name for each in owners)


def _unless_idle(diagnosis: Diagnosis) -> Diagnosis:
    """A claim that no pod uses yet is as it should be."""
    top = top_of(diagnosis)
    return lone_diagnosis(top.object, "ready", top.reason, top.message) if Flag.IDLE in top.flags else diagnosis


def _heads(objects: Collection[Object], owners: OwnerIndex) -> list[Object]:
    notable = [obj for obj in objects if _can_be_unready(obj)] or list(objects)
    # A node owns its static pods, but says nothing about them.
    parents = (obj for obj in notable if text_at(obj, "kind") in owners.kinds and group_kind(obj) != ("", "Node"))
    owned = {id(child) for obj in parents for child in owners.owned_by(obj)}
    return [obj for obj in notable if id(obj) not in owned] or notable


def _can_be_unready(obj: Object) -> bool:
    return not has_no_status(group_kind(obj)) or bool(value_at(obj, "metadata", "deletionTimestamp"))


def _without_superseded(heads: list[Object]) -> list[Object]:
    """Drop a pod or a Job that failed, if a later one with the same labels has succeeded: that was the retry."""
    runs = [(obj, key) for obj in heads if (key := _run_key(obj))]
    succeeded: dict[object, datetime] = {}
    for obj, key in runs:
        if text_at(obj, "status", "phase") == "Succeeded" or (
            group_kind(obj) == JOB and health(obj).verdict == "ready"
        ):
            succeeded[key] = max(created_at(obj), succeeded.get(key, NEVER))
    earlier = (obj for obj, key in runs if created_at(obj) < succeeded.get(key, NEVER))
    past = {id(obj) for obj in earlier if (failure := health(obj).failure) and failure.terminal}
    return [obj for obj in heads if id(obj) not in past]


def _run_key(obj: Object) -> tuple[object, ...]:
    if group_kind(obj) not in (("", "Pod"), JOB):
        return ()
    labels = sorted(
        (key, str(value)) for key, value in entries_at(obj, "metadata", "labels") if not key.endswith(_OWN_LABELS)
    )
    containers = [
        text_at(each, "name") for each in maps_at(value_at(obj, "spec", "template") or obj, "spec", "containers")
    ]
    return (obj["kind"], text_at(obj, "metadata", "namespace"), *labels, *containers) if labels else ()


def _referenced(objects: Collection[Object], snapshot: Snapshot) -> set[int]:
    referrers = (obj for obj in objects if not is_built_in(obj))
    return {id(snapshot.get(each.address)) for obj in referrers for each in references(obj, snapshot.catalog)}
