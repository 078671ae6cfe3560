"""Owner edges: which objects belong to which, and which of them are only history."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from upwell.diagnose.sources.source import POD, Kind
from upwell.healthcheck import health, is_built_in
from upwell.objects.fields import Object, count_at, entries_at, group_kind, maps_at, text_at, texts_at, time_at

CRON_JOB = ("batch", "CronJob")
DEPLOYMENT = ("apps", "Deployment")
STATEFUL_SET = ("apps", "StatefulSet")
_POD_REPLACERS = {("apps", "ReplicaSet"), STATEFUL_SET, ("apps", "DaemonSet"), ("", "ReplicationController")}
_CHILD_KINDS = {
    DEPLOYMENT: Kind("apps/v1", "ReplicaSet"),
    CRON_JOB: Kind("batch/v1", "Job"),
    ("batch", "Job"): POD,
    **dict.fromkeys(_POD_REPLACERS, POD),
}
_NEVER = datetime.min.replace(tzinfo=UTC)


def child_kind(owner: Object) -> Kind | None:
    """Return the kind that a built-in workload creates."""
    return _CHILD_KINDS.get(group_kind(owner))


def may_own_anything(owner: Object) -> bool:
    """Whether finding what `owner` waits for takes a look at every kind."""
    if is_built_in(owner):
        return not child_kind(owner) and "foregroundDeletion" in texts_at(owner, "metadata", "finalizers")
    return True


class OwnerIndex:
    """Finds objects by their owner: by uid, and by kind and name only where one side has no uid."""

    def __init__(self, objects: Iterable[Object]) -> None:
        # By namespace within each key: a cluster has the same names in many namespaces.
        self._children: dict[tuple[str, ...], dict[str, list[Object]]] = {}
        self.kinds: set[str] = set()
        """The kinds that own anything."""
        for obj in objects:
            for owner in maps_at(obj, "metadata", "ownerReferences"):
                uid, named = text_at(owner, "uid"), (text_at(owner, "kind"), text_at(owner, "name"))
                namespace = text_at(obj, "metadata", "namespace")
                self.kinds.add(named[0])
                for key in (("named", *named), ("uid", uid) if uid else ("only named", *named)):
                    self._children.setdefault(key, {}).setdefault(namespace, []).append(obj)

    def owned_by(self, owner: Object) -> list[Object]:
        """Return the objects whose `ownerReferences` name `owner`."""
        uid, namespace = text_at(owner, "metadata", "uid"), text_at(owner, "metadata", "namespace")
        named = text_at(owner, "kind"), text_at(owner, "metadata", "name")
        found = []
        for key in (("uid", uid), ("only named", *named)) if uid else (("named", *named),):
            if children := self._children.get(key):
                found += [
                    obj for each in ((namespace, "") if namespace else children) for obj in children.get(each, ())
                ]
        return found


def without_history(owner: Object, children: Sequence[Object], *, owner_fails: bool) -> Sequence[Object]:
    """Return the children that bear on the present state of `owner`."""
    kind = group_kind(owner)
    if not children or text_at(owner, "metadata", "deletionTimestamp"):
        return children
    if kind == DEPLOYMENT:
        return _current_replica_sets(owner, children)
    if kind == CRON_JOB:
        return [max(children, key=_age_order)]
    if kind in _POD_REPLACERS:
        return _without_replaced_pods(owner, children, owner_fails)
    return _without_old_revisions(owner, children)


def _without_old_revisions(owner: Object, children: Sequence[Object]) -> Sequence[Object]:
    """Where a status names children as `latest…Revision` or `current…Revision`, older ones of their kind are past."""
    status = entries_at(owner, "status")
    names = [value for key, value in status if key.startswith(("latest", "current")) and "Revision" in key]
    oldest: dict[str, tuple[datetime, str]] = {}
    for child in children:
        if text_at(child, "metadata", "name") in names:
            kind = text_at(child, "kind")
            oldest[kind] = min(_age_order(child), oldest.get(kind, _age_order(child)))
    return [child for child in children if _age_order(child) >= oldest.get(text_at(child, "kind"), (_NEVER, ""))]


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
    latest = max(map(_created, alive), default=_NEVER)
    unreplaced = [pod for pod in pods if text_at(pod, "status", "phase") == "Failed" and _created(pod) > latest]
    return alive + unreplaced if alive else pods


def _revision(obj: Object) -> int:
    revision = text_at(obj, "metadata", "annotations", "deployment.kubernetes.io/revision")
    return int(revision) if revision.isdecimal() and len(revision) < 19 else 0


def _created(obj: Object) -> datetime:
    return time_at(obj, "metadata", "creationTimestamp") or _NEVER


def _age_order(obj: Object) -> tuple[datetime, str]:
    return _created(obj), text_at(obj, "metadata", "name")
