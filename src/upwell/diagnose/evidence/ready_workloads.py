"""Workloads that say that they are ready, between two failures of their pods."""

from datetime import timedelta

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.past_pods import eviction_loop
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.owners import DEPLOYMENT, POD_REPLACERS
from upwell.healthcheck.builtin.containers import containers_of, has_restarted
from upwell.healthcheck.builtin.pods import restarts_so_far
from upwell.healthcheck.verdict import Flag, flags_of
from upwell.objects.fields import Object, count_at, group_kind, map_at, maps_at, text_at, time_at
from upwell.status.cause import ObjectRef

_RECENTLY = timedelta(hours=1)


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


async def _caution_of_memory(walk: Walk, top: Finding) -> None:
    """A slow leak is no loop: hours pass between the kills."""
    if not (now := walk.reader.now):
        return
    for pod in filter(has_restarted, top.pods or [top.obj]):
        for each in containers_of(pod):
            ended = time_at(each.last_run, "finishedAt")
            if text_at(each.last_run, "reason") == "OOMKilled" and ended and now - ended <= _RECENTLY:
                message = f"{each.label} was killed for its memory, and is running again{restarts_so_far(each)}"
                top.add_below(ObjectRef.of(pod), "failing", "OOMKilled", message, Flag.CAUTION).obj = pod
                return


def _runs_pods_itself(finding: Finding) -> bool:
    is_pod = finding.kind == ("", "Pod") and finding.verdict == "ready" and Flag.BY_USER not in finding.flags
    return not finding.parent and (is_pod or _says_ready(finding))


def _says_ready(finding: Finding) -> bool:
    return finding.verdict == "ready" and keeps_pods_running(finding.obj) and Flag.BY_USER not in finding.flags


RECENT_MEMORY_KILL = Edge(_runs_pods_itself, one_by_one(_caution_of_memory))
PODS_OF_READY = Edge(_says_ready, one_by_one(_check_pods))
