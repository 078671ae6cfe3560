"""Objects in the shapes that controllers leave them, for walks that need no cluster."""

from datetime import datetime, timedelta

from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.walk.walker import diagnose

EARLIER, NOW = "2026-01-05T09:55:00Z", "2026-01-05T10:00:00Z"
CLOCK_TIME = datetime.fromisoformat(NOW)


def make(kind, name, *, owner=None, namespace="shop", metadata=None, **parts):
    api_version, _, kind = kind.rpartition("/")
    meta = {"name": name, "uid": f"uid-{kind}-{name}", "creationTimestamp": EARLIER, **(metadata or {})}
    if namespace:
        meta["namespace"] = namespace
    if owner:
        meta["ownerReferences"] = [{**ref(owner), "uid": owner["metadata"]["uid"]}]
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **parts}


def ref(obj):
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": obj["metadata"]["name"]}


def condition(type, holds, reason="", message="", at=EARLIER):
    return {"type": type, "status": str(holds), "reason": reason, "message": message, "lastTransitionTime": at}


def custom(kind, name, state, *, message="the disk is full", spec=None, **options):
    ready = {
        "ready": condition("Ready", True, "Available"),
        "progressing": condition("Ready", False, "Creating", "it is being created"),
        "failing": condition("Ready", False, "ReconcileError", message),
    }[state]
    kind = kind if "/" in kind else f"example.com/v1/{kind}"
    return make(kind, name, spec=spec or {}, status={"conditions": [ready]}, **options)


def workload(kind, name, *, wanted=1, ready=0, spec=None, status=None, **options):
    counts = {"replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready}
    spec = {"replicas": wanted, **(spec or {})}
    return make(f"apps/v1/{kind}", name, spec=spec, status=counts | (status or {}), **options)


def pod(name, state, *, message="", spec=None, **options):
    def container(phase, **states):
        return {"phase": phase, "containerStatuses": [{"name": "app", "image": "app:1", "ready": False, **states}]}

    ended = {"terminated": {"reason": "Error", "exitCode": 7, "message": message}}
    status = {
        "ready": {"phase": "Running", "conditions": [condition("Ready", True)]},
        "starting": container("Pending", state={"waiting": {"reason": "ContainerCreating"}}),
        "unready": container("Running", state={"running": {}}),
        "pulling": container("Pending", state={"waiting": {"reason": "ImagePullBackOff"}}),
        "crashing": container("Running", state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=ended),
        "failed": container("Failed", state=ended),
        "evicted": {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."},
        "unschedulable": {
            "phase": "Pending",
            "conditions": [condition("PodScheduled", False, "Unschedulable", message)],
        },
    }[state]
    spec = {"containers": [{"name": "app", "image": "app:1"}], **(spec or {})}
    return make("v1/Pod", name, spec=spec, status=status, **options)


def ago(seconds):
    return (CLOCK_TIME - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def run(started, lasted, code=1, reason="Error", **more):
    """Return the state of a container whose run began `started` seconds ago."""
    times = {"startedAt": ago(started), "finishedAt": ago(started - lasted)}
    return {"terminated": {"exitCode": code, "reason": reason, **times, **more}}


def running(name="web", *, up, ready=True, restarts=0, last=None, container=None, status=None, spec=None, **options):
    """Return a pod whose container has been up for `up` seconds."""
    found = pod(name, "unready", spec=spec, **options)
    found["spec"]["containers"][0] |= container or {}
    state = {"state": {"running": {"startedAt": ago(up)}}, "lastState": last or {}, "restartCount": restarts}
    found["status"]["containerStatuses"][0] |= {**state, "ready": ready, "started": True, **(status or {})}
    found["status"]["conditions"] = [condition("Ready", ready, at=ago(up))]
    return found


def event(obj, reason, message, *, at=NOW, type="Warning", uid=None, **fields):
    about = {**ref(obj), "namespace": obj["metadata"].get("namespace"), "uid": uid or obj["metadata"]["uid"]}
    said = {"type": type, "reason": reason, "message": message, "lastTimestamp": at, **fields}
    return make("v1/Event", f"{about['name']}.{reason}.{at}", involvedObject=about, **said)


def clock():
    """Return an Event that sets a dump's time to `NOW`."""
    return event(make("v1/Pod", "other"), "Pulled", "this makes it now", type="Normal")


def rollout(*states, name="web", message="", owner=None):
    """Return a Deployment, its ReplicaSet, and a pod in each of `states`."""
    counts = {"wanted": len(states), "ready": states.count("ready"), "metadata": {"labels": {"app": name}}}
    deployment = workload("Deployment", name, owner=owner, **counts)
    replica_set = workload("ReplicaSet", f"{name}-1", owner=deployment, **counts)
    options = {"owner": replica_set, "message": message, "metadata": counts["metadata"]}
    return [deployment, replica_set, *(pod(f"{name}-1-{i}", state, **options) for i, state in enumerate(states))]


def claim_without_class():
    """Return a StatefulSet whose pod waits for a claim that only an Event explains, in that order."""
    owner = workload("StatefulSet", "db")
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]
    waiting = pod(
        "db-0", "unschedulable", message="unbound PersistentVolumeClaims", owner=owner, spec={"volumes": volumes}
    )
    claim = make(
        "v1/PersistentVolumeClaim", "data-db-0", spec={"storageClassName": "fast"}, status={"phase": "Pending"}
    )
    return [owner, waiting, claim, event(claim, "ProvisioningFailed", 'storageclass "fast" not found')]


def falsely_ready():
    """Return a claim and a composite that say that they are ready, and the failing resource below them."""
    composite = custom("XDatabase", "orders-x", "ready", namespace=None)
    managed = custom("Instance", "orders-x-1", "failing", message="no such version", owner=composite, namespace=None)
    return [custom("Database", "orders", "ready", spec={"resourceRef": ref(composite)}), composite, managed]


async def judge(target, *others, **options):
    return await diagnose(target, Snapshot([target, *others]), **options)


def causes(found):
    """Return `Kind/name Reason` for each root cause of a diagnosis, or for each of some causes."""
    return [f"{cause.object} {cause.reason}" for cause in getattr(found, "root_causes", found)]
