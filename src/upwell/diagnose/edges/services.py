"""From a Service to its pods, or to why it has none."""

from collections.abc import Sequence

from upwell.diagnose.edges.edge import Edge, Walk, add_missing, add_needed, look_up, one_by_one
from upwell.diagnose.edges.ports import port_faults
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Address, Kind
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, count_at, entries_at, list_at, map_at, maps_at, text_at
from upwell.objects.selectors import parse_selector, selector_of
from upwell.status.cause import ObjectRef

SERVICE = Kind("v1", "Service")

_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", has_status=False)
_WORKLOADS = tuple(Kind("apps/v1", name) for name in ("Deployment", "StatefulSet", "DaemonSet"))


async def follow_to_service(walk: Walk, caller: Finding, namespace: str, name: str, field: str) -> Finding | None:
    """Put below `caller` a Service that it sends to, judged by whether it can answer. None if that is not known."""
    address = Address(SERVICE, namespace, name)
    if (obj := await look_up(walk, address)) is None:
        return None
    if not obj:
        return add_missing(caller, address, field)
    if (service := add_needed(walk, caller, obj)) and Flag.BY_USER not in service.flags:
        await _check_pods(walk, service, is_vital=caller.verdict == "failing")
        if service.verdict == "ready" and not selector_of(obj):
            await _check_endpoints(walk, service)
    return service


async def _check_pods(walk: Walk, service: Finding, *, is_vital: bool) -> None:
    """`is_vital` means that a caller is failing for it, so that having no pods is a failure and no mere wait."""
    selector, namespace = selector_of(service.obj), service.object.namespace or ""
    if not selector or service.verdict == "terminating" or text_at(service.obj, "spec", "type") == "ExternalName":
        return
    if service.below or service.pods:
        return  # Another caller has been here.
    found = await walk.reader.pods(namespace, selector)
    pods = [pod for pod in found or () if text_at(pod, "status", "phase") not in ("Succeeded", "Failed")]
    if not pods:
        await _explain_no_pods(walk, service, selector, pods_are_known=found is not None, is_vital=is_vital)
    elif any(walk.graph.judge(pod).verdict == "ready" for pod in pods):
        service.pods = pods
        _check_ports(service, pods)
    else:
        _has_no_ready_pods(service, f"no pod is ready among those that match its selector {selector}")
        walk.graph.add_all(service, pods)


def _has_no_ready_pods(service: Finding, message: str) -> None:
    if service.verdict == "ready":
        service.revise("progressing", "NoReadyPods", message, Flag.DERIVED)


def _check_ports(service: Finding, pods: Sequence[Object]) -> None:
    faults = port_faults(service.obj, pods)
    edit = ("edit", f"service/{service.object.name}")
    if faults and len(faults) == len(maps_at(service.obj, "spec", "ports")) and all(each.is_certain for each in faults):
        service.revise("failing", "PortNotOffered", faults[0].message)
        service.remedy = edit
        return
    for fault in faults:
        reason = "PortNotOffered" if fault.is_certain else "PortNotDeclared"
        service.add_below(service.object, "failing", reason, fault.message, Flag.CAUTION).remedy = edit


async def _explain_no_pods(
    walk: Walk, service: Finding, selector: str, *, pods_are_known: bool, is_vital: bool
) -> None:
    workloads = [obj for kind in _WORKLOADS for obj in await walk.reader.select(kind, service.object.namespace) or ()]
    requirements = parse_selector(selector)
    behind = [obj for obj in workloads if all(each.holds(_pod_labels(obj)) for each in requirements)]
    active = [obj for obj in behind if count_at(obj, "spec", "replicas", default=1)]
    if not pods_are_known and (active or not behind):
        return
    _has_no_ready_pods(service, f"no pod matches its selector {selector}")
    if behind:
        walk.graph.add_all(service, active)
        for obj in () if active else behind:
            _add_scaled_to_zero(service, obj, is_vital=is_vital)
        return
    if meant := _near_miss(service, workloads):
        differences = _differences(service, meant)
        has = ", ".join(f"no label {key}" if value is None else f"{key}={value}" for key, value in differences.items())
        service.notes.append(f"the pods of {ObjectRef.of(meant)} have {has}")
        service.remedy = ("edit", f"service/{service.object.name}")
        # A controller may yet give a pod a label that it lacks, such as its role, but will not change one.
        is_namesake = text_at(meant, "metadata", "name") == service.object.name
        is_vital |= is_namesake and any(differences.values()) and walk.graph.judge(meant).verdict == "ready"
    else:
        service.flags |= {Flag.NO_MATCH}
        service.remedy = ("get", "pods", "--show-labels")
    if is_vital and service.verdict == "progressing":
        service.verdict = "failing"


def _add_scaled_to_zero(service: Finding, workload: Object, *, is_vital: bool) -> None:
    ref, message = ObjectRef.of(workload), f"it is scaled to 0, so {service.object} has no pods"
    idle = service.add_below(ref, "failing" if is_vital else "progressing", "ScaledToZero", message, Flag.IDLE)
    idle.obj, idle.remedy = workload, ("scale", f"{ref.kind.lower()}/{ref.name}", "--replicas=1")


def _near_miss(service: Finding, workloads: Sequence[Object]) -> Object | None:
    """Return the workload that the selector was probably meant for: its namesake, or the only near match."""
    near = [obj for obj in workloads if text_at(obj, "metadata", "name") == service.object.name]
    if not near and len(map_at(service.obj, "spec", "selector")) > 1:
        near = [obj for obj in workloads if len(_differences(service, obj)) == 1]
    return near[0] if len(near) == 1 else None


def _differences(service: Finding, workload: Object) -> dict[str, object]:
    """Return what the pods of `workload` have for each label of the selector that they do not match."""
    labels, wanted = _pod_labels(workload), entries_at(service.obj, "spec", "selector")
    return {key: labels.get(key) for key, value in wanted if labels.get(key) != value}


async def _check_endpoints(walk: Walk, service: Finding) -> None:
    """A Service with no selector has only the endpoints that someone writes for it."""
    if text_at(service.obj, "spec", "type") == "ExternalName":
        return
    labels = selector_of({"spec": {"selector": {"kubernetes.io/service-name": service.object.name}}})
    slices = await walk.reader.select(_SLICE, service.object.namespace, labels=labels) if labels else None
    if slices is not None and not any(list_at(each, "endpoints") for each in slices):
        service.revise("progressing", "NoEndpoints", "it has no selector, and no EndpointSlice gives it an address")


def _pod_labels(workload: Object) -> Object:
    return map_at(workload, "spec", "template", "metadata", "labels")


async def _check_asked_for(walk: Walk, service: Finding) -> None:
    await _check_pods(walk, service, is_vital=service.parent is not None and service.parent.verdict == "failing")


def _is_asked_for(finding: Finding) -> bool:
    """Whether `finding` is a Service that is of no use here without a ready pod."""
    is_needed = not finding.parent or finding.parent.object.kind == "APIService"
    return finding.kind == ("", "Service") and is_needed and Flag.BY_USER not in finding.flags


SERVICE_PODS = Edge(_is_asked_for, one_by_one(_check_asked_for))
