"""From a Service to its pods."""

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.finding import Finding
from upwell.objects.fields import text_at
from upwell.objects.selectors import selector_of


def _must_serve(finding: Finding) -> bool:
    """Whether `finding` is a Service that is of no use here without a ready pod."""
    return finding.kind == ("", "Service") and (not finding.parent or finding.parent.object.kind == "APIService")


async def _follow_service(walk: Walk, service: Finding) -> None:
    selector = selector_of(service.obj)
    if not selector or service.verdict == "terminating" or text_at(service.obj, "spec", "type") == "ExternalName":
        return
    pods = await walk.reader.pods(service.object.namespace or "", selector)
    if pods is None:
        return
    pods = [pod for pod in pods if text_at(pod, "status", "phase") not in ("Succeeded", "Failed")]
    if any(walk.graph.judge(pod).verdict == "ready" for pod in pods):
        service.pods = pods
        return
    if service.verdict == "ready":
        lack = "is ready among those that match" if pods else "matches"
        service.revise("progressing", "NoReadyPods", f"no pod {lack} its selector {selector}")
    walk.graph.add_all(service, pods)


SERVICE_PODS = Edge(_must_serve, one_by_one(_follow_service))
