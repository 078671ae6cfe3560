"""Workloads that say that they are ready, between two failures of their pods."""

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.past_pods import eviction_loop
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.owners import DEPLOYMENT, POD_REPLACERS
from upwell.healthcheck.builtin.containers import has_restarted
from upwell.healthcheck.verdict import Flag, flags_of
from upwell.objects.fields import Object, count_at, group_kind, map_at, maps_at


def keeps_pods_running(obj: Object) -> bool:
    """Whether `obj` is a built-in workload that replaces its pods, and wants any."""
    kind = group_kind(obj)
    return (kind == DEPLOYMENT or kind in POD_REPLACERS) and count_at(obj, "spec", "replicas", default=1) > 0


def hides_restarts(workload: Object) -> bool:
    """Whether its pods can restart and stay ready throughout, so that its own status never changes.

    The kubelet kills a container for its liveness probe and starts the next in one step. Only another probe makes the
    pod unready in between.
    """
    pod = map_at(workload, "spec", "template", "spec")
    return any(
        each.get("livenessProbe") and not (each.get("readinessProbe") or each.get("startupProbe"))
        for each in maps_at(pod, "containers") + maps_at(pod, "initContainers")
    )


async def _check_pods(walk: Walk, workload: Finding) -> None:
    """Take back `ready` if a pod is in a loop. The walk then goes below the workload, and finds that pod."""
    if not walk.reader.now:
        return
    owners = [workload.obj]
    if workload.kind == DEPLOYMENT:
        owners = [each for each in (await walk.reader.owned(owners))[0] if keeps_pods_running(each)]
    for owner, pods in zip(owners, await walk.reader.owned(owners), strict=True):
        workload.pods = [*workload.pods, *pods]
        restarted = (walk.graph.judge(pod) for pod in pods if has_restarted(pod))
        if any(Flag.RESTARTS in flags_of(each) for each in restarted) or await eviction_loop(walk, owner, pods):
            workload.revise("progressing", "PodsNotReady", "its pods are ready only between failures", Flag.DERIVED)


def _says_ready(finding: Finding) -> bool:
    return finding.verdict == "ready" and keeps_pods_running(finding.obj) and Flag.BY_USER not in finding.flags


PODS_OF_READY = Edge(_says_ready, one_by_one(_check_pods))
