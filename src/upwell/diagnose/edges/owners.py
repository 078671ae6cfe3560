"""Owner edges: which objects belong to which, and which of them are only history."""

from collections.abc import Sequence
from datetime import datetime

from upwell.diagnose.edges.edge import Edge, Walk, of_kind, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.owners import CRON_JOB, DEPLOYMENT, JOB, POD_REPLACERS, STATEFUL_SET
from upwell.healthcheck import health
from upwell.objects.fields import NEVER, Object, count_at, created_at, entries_at, group_kind, text_at


async def _follow_owned(walk: Walk, level: Sequence[Finding]) -> None:
    for owner, children in zip(level, await walk.reader.owned([each.obj for each in level]), strict=True):
        walk.graph.add_all(owner, without_history(owner.obj, children, owner_fails=owner.verdict == "failing"))


async def _follow_leaving_pods(walk: Walk, deployment: Finding) -> None:
    """A Recreate waits for the old pods to go, and their ReplicaSet has already stopped counting them."""
    recreates = text_at(deployment.obj, "spec", "strategy", "type") == "Recreate"
    if recreates and all(each.verdict == "ready" for each in deployment.below):
        emptied = [each.obj for each in deployment.below if count_at(each.obj, "spec", "replicas", default=1) == 0]
        pods = [pod for pods in await walk.reader.owned(emptied) for pod in pods]
        walk.graph.add_all(deployment, [pod for pod in pods if text_at(pod, "metadata", "deletionTimestamp")])


async def _note_blocked_update(walk: Walk, pod: Finding) -> None:
    pod.notes.append(f"the StatefulSet's newer revision is waiting behind this pod: delete pod {pod.object.name}")


def blocks_update(pod: Finding) -> bool:
    """Whether `pod` fails at a revision that its StatefulSet has left: the controller never replaces such a pod."""
    if not pod.parent or pod.verdict != "failing" or group_kind(pod.parent.obj) != STATEFUL_SET:
        return False
    revision = text_at(pod.obj, "metadata", "labels", "controller-revision-hash")
    wanted = text_at(pod.parent.obj, "status", "updateRevision")
    return pod.kind == ("", "Pod") and bool(revision and wanted) and revision != wanted


def without_history(owner: Object, children: Sequence[Object], *, owner_fails: bool) -> Sequence[Object]:
    """Return the children that bear on the present state of `owner`."""
    kind = group_kind(owner)
    if not children or text_at(owner, "metadata", "deletionTimestamp"):
        return children
    if kind == DEPLOYMENT:
        return _current_replica_sets(owner, children)
    if kind == CRON_JOB:
        return _latest_runs(children)
    if kind in POD_REPLACERS:
        return _without_replaced_pods(owner, children, owner_fails)
    return _without_old_revisions(owner, children)


def _latest_runs(jobs: Sequence[Object]) -> Sequence[Object]:
    """A run that is under way does not yet show that the one before it has been mended."""
    ended = [job for job in jobs if health(job).verdict in ("ready", "failing")]
    return [*{id(job): job for job in (max(each, key=_age_order) for each in (ended, jobs) if each)}.values()]


def _without_old_revisions(owner: Object, children: Sequence[Object]) -> Sequence[Object]:
    """Where a status names children as `latest…Revision` or `current…Revision`, older ones of their kind are past."""
    status = entries_at(owner, "status")
    names = [value for key, value in status if key.startswith(("latest", "current")) and "Revision" in key]
    oldest: dict[str, tuple[datetime, str]] = {}
    for child in children:
        if text_at(child, "metadata", "name") in names:
            kind = text_at(child, "kind")
            oldest[kind] = min(_age_order(child), oldest.get(kind, _age_order(child)))
    return [child for child in children if _age_order(child) >= oldest.get(text_at(child, "kind"), (NEVER, ""))]


def _current_replica_sets(deployment: Object, replica_sets: Sequence[Object]) -> Sequence[Object]:
    newest = max(replica_sets, key=lambda each: (_revision(each), _age_order(each)))
    if 0 < _revision(newest) < _revision(deployment):
        return []  # The list is older than the Deployment, so all that it holds is history.
    return replica_sets if health(newest).verdict == "ready" else [newest]


def _without_replaced_pods(owner: Object, pods: Sequence[Object], owner_fails: bool) -> Sequence[Object]:
    alive = [pod for pod in pods if text_at(pod, "status", "phase") != "Failed"]
    if len(alive) == len(pods):
        return pods
    wanted = count_at(owner, "status", "desiredNumberScheduled", default=count_at(owner, "spec", "replicas", default=1))
    # An owner that is refused new pods has a cause of its own, which a dead pod must not hide.
    if owner_fails or len(alive) >= wanted:
        return alive
    latest = max(map(created_at, alive), default=NEVER)
    unreplaced = [pod for pod in pods if text_at(pod, "status", "phase") == "Failed" and created_at(pod) > latest]
    return alive + unreplaced if alive else pods


def _revision(obj: Object) -> int:
    revision = text_at(obj, "metadata", "annotations", "deployment.kubernetes.io/revision")
    return int(revision) if revision.isdecimal() and len(revision) < 19 else 0


def _age_order(obj: Object) -> tuple[datetime, str]:
    return created_at(obj), text_at(obj, "metadata", "name")


OWNED = Edge(
    lambda _: True,
    _follow_owned,
    {
        DEPLOYMENT: {"apps/v1/ReplicaSet": ("get", "list")},
        CRON_JOB: {"batch/v1/Job": ("get", "list")},
        **{kind: {"v1/Pod": ("list",)} for kind in (*sorted(POD_REPLACERS), JOB)},
    },
)
LEAVING_PODS = Edge(of_kind(DEPLOYMENT), one_by_one(_follow_leaving_pods))
BLOCKED_UPDATE = Edge(blocks_update, one_by_one(_note_blocked_update))
