"""Finding the objects that an owner has created."""

from collections.abc import Iterable

from upwell.diagnose.sources.source import POD, Kind
from upwell.healthcheck import is_built_in
from upwell.objects.fields import Object, group_kind, maps_at, text_at, texts_at

CRON_JOB = ("batch", "CronJob")
JOB = ("batch", "Job")
DEPLOYMENT = ("apps", "Deployment")
STATEFUL_SET = ("apps", "StatefulSet")
POD_REPLACERS = {("apps", "ReplicaSet"), STATEFUL_SET, ("apps", "DaemonSet"), ("", "ReplicationController")}
_CHILD_KINDS = {
    DEPLOYMENT: Kind("apps/v1", "ReplicaSet"),
    CRON_JOB: Kind("batch/v1", "Job"),
    JOB: POD,
    **dict.fromkeys(POD_REPLACERS, POD),
}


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
