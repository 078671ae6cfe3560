"""Kubernetes' own kinds: one small rule each, and the table that finds it."""

import re
from collections.abc import Callable
from datetime import timedelta

import msgspec

from upwell.healthcheck.builtin import workloads
from upwell.healthcheck.builtin.helm import HELM_RELEASE, judge_release
from upwell.healthcheck.builtin.pods import judge_pod
from upwell.healthcheck.constructors import NO_STATUS, READY, failing, progressing
from upwell.healthcheck.signals import Signal, signal
from upwell.healthcheck.verdict import Flag, Health, Options, flagged
from upwell.objects.fields import Object, count_at, group_kind, list_at, map_at, text_at, time_at, value_at

GroupKind = tuple[str, str]

_FIRST_METRICS = timedelta(minutes=3)
_NO_METRICS_YET = re.compile(r"no metrics returned|did not receive metrics|no pods returned")


def is_built_in(obj: Object) -> bool:
    """Whether `obj` is of a kind that has its own rule, as opposed to one judged by general conventions."""
    kind = group_kind(obj)
    return kind in RULES or has_no_status(kind)


def has_no_status(kind: GroupKind) -> bool:
    """Whether this is a built-in kind with nothing to wait for, and so ready by existing."""
    return kind[0] in _GROUPS_WITHOUT_STATUS or kind in _KINDS_WITHOUT_STATUS


def _claim(obj: Object, options: Options) -> Health:
    phase = text_at(obj, "status", "phase")
    if phase == "Lost":
        return failing("Lost", f'its volume "{text_at(obj, "spec", "volumeName")}" is gone', terminal=True)
    if phase != "Bound":
        return progressing("Pending", "waiting for a volume to be bound")
    for type in ("ControllerResizeError", "NodeResizeError", "ModifyVolumeError"):
        if (error := signal(obj, type)).holds:
            return error.as_failure()
    if (resize := text_at(obj, "status", "allocatedResourceStatuses", "storage")).endswith(("Infeasible", "Failed")):
        return failing(resize, "its volume cannot be given the size that is asked for")
    return READY


def _volume(obj: Object, options: Options) -> Health:
    phase, message = text_at(obj, "status", "phase"), text_at(obj, "status", "message")
    if phase == "Failed":
        return failing(text_at(obj, "status", "reason"), message or "it could not be reclaimed", terminal=True)
    if phase in ("Bound", "Available", "Released"):
        return READY
    return progressing("Pending", message or "waiting for the volume to become available")


def _service(obj: Object, options: Options) -> Health:
    return _load_balanced(obj, options) if text_at(obj, "spec", "type") == "LoadBalancer" else READY


def _load_balanced(obj: Object, options: Options) -> Health:
    if list_at(obj, "status", "loadBalancer", "ingress"):
        return READY
    return progressing("AddressPending", "waiting for a load balancer to give it an address")


def _definition(obj: Object, options: Options) -> Health:
    if (names := signal(obj, "NamesAccepted")).holds is False:
        return names.as_failure()
    if (schema := signal(obj, "NonStructuralSchema")).holds:
        return schema.as_failure()
    return _await(signal(obj, "Established"))


def _node(obj: Object, options: Options) -> Health:
    if (ready := _demand(signal(obj, "Ready"))) is not READY:
        return flagged(ready, Flag.NO_NETWORK) if "NetworkPluginNotReady" in ready.message else ready
    if (network := signal(obj, "NetworkUnavailable")).holds:
        return flagged(network.as_failure(), Flag.NO_NETWORK)
    for type in ("MemoryPressure", "DiskPressure", "PIDPressure"):
        if (pressure := signal(obj, type)).holds:
            return flagged(failing(type, f"{pressure.text}, so it evicts pods and takes few or none"), Flag.PRESSURE)
    return READY


def _api_service(obj: Object, options: Options) -> Health:
    return _demand(signal(obj, "Available"))


def _autoscaler(obj: Object, options: Options) -> Health:
    holder = _annotated_conditions(obj) or obj
    able = signal(holder, "AbleToScale")
    for each in (able, signal(holder, "ScalingActive")):
        # The first reason means that its target has no replicas, and the others that it has just scaled.
        if each.holds is False and each.reason and not each.reason.startswith(("ScalingDisabled", "Backoff")):
            return flagged(each.as_progress(), Flag.WARMING_UP) if _awaits_metrics(each, options) else each.as_failure()
    if text_at(obj, "apiVersion") == "autoscaling/v1" and count_at(obj, "status", "desiredReplicas"):
        return READY
    return _await(able)


def _awaits_metrics(condition: Signal, options: Options) -> bool:
    """New pods have no metrics for a minute or two."""
    since = time_at(condition.raw, "lastTransitionTime")
    is_recent = options.now and since and options.now - since < _FIRST_METRICS
    return bool(is_recent and _NO_METRICS_YET.search(condition.message))


def _annotated_conditions(autoscaler: Object) -> Object | None:
    """`autoscaling/v1` has no field for conditions, and carries them in an annotation."""
    text = text_at(autoscaler, "metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions")
    try:
        return {"status": {"conditions": msgspec.json.decode(text, type=list[dict[str, str | int | None]])}}
    except (msgspec.DecodeError, UnicodeError):
        return None


def _disruption_budget(obj: Object, options: Options) -> Health:
    allowed = signal(obj, "DisruptionAllowed")
    if allowed.holds is False and allowed.reason == "SyncFailed":
        return allowed.as_failure()
    healthy, wanted = count_at(obj, "status", "currentHealthy"), count_at(obj, "status", "desiredHealthy")
    if healthy < wanted:
        so_far = "" if options.steady else f" ({healthy} so far)"
        return progressing("InsufficientPods", f"waiting for {wanted} of its pods to be healthy{so_far}")
    return NO_STATUS if not map_at(obj, "status") or (wanted == 0 and workloads.never_observed(obj)) else READY


def _signing_request(obj: Object, options: Options) -> Health:
    for type in ("Denied", "Failed"):
        if (refused := signal(obj, type)).holds:
            return refused.as_failure()
    if text_at(obj, "status", "certificate"):
        return READY
    return progressing("Pending", f"waiting to be {'signed' if signal(obj, 'Approved').holds else 'approved'}")


def _attachment(obj: Object, options: Options) -> Health:
    for key, reason in (("attachError", "AttachError"), ("detachError", "DetachError")):
        if message := text_at(obj, "status", key, "message"):
            return failing(reason, message)
    return READY if value_at(obj, "status", "attached") is True else progressing("Attaching", "not attached yet")


def _await(condition: Signal) -> Health:
    return READY if condition.holds else condition.as_progress()


def _demand(condition: Signal) -> Health:
    return condition.as_failure() if condition.raw and not condition.holds else _await(condition)


RULES: dict[GroupKind, Callable[[Object, Options], Health]] = {
    ("", "Node"): _node,
    ("", "PersistentVolume"): _volume,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): judge_pod,
    ("", "ReplicationController"): workloads.judge_replica_set,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apiregistration.k8s.io", "APIService"): _api_service,
    ("apps", "DaemonSet"): workloads.judge_daemon_set,
    ("apps", "Deployment"): workloads.judge_deployment,
    ("apps", "ReplicaSet"): workloads.judge_replica_set,
    ("apps", "StatefulSet"): workloads.judge_stateful_set,
    ("autoscaling", "HorizontalPodAutoscaler"): _autoscaler,
    ("batch", "CronJob"): workloads.judge_cron_job,
    ("batch", "Job"): workloads.judge_job,
    ("certificates.k8s.io", "CertificateSigningRequest"): _signing_request,
    HELM_RELEASE: judge_release,
    ("networking.k8s.io", "Ingress"): _load_balanced,
    ("policy", "PodDisruptionBudget"): _disruption_budget,
    ("storage.k8s.io", "VolumeAttachment"): _attachment,
}

_GROUPS_WITHOUT_STATUS = frozenset(
    f"{name}.k8s.io"
    for name in (
        "admissionregistration",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "metrics",
        "node",
        "rbac.authorization",
        "scheduling",
    )
)
_KINDS_WITHOUT_STATUS = frozenset(
    (group, kind)
    for group, kinds in {
        "": "Binding ConfigMap Endpoints Event LimitRange Namespace PodTemplate ResourceQuota Secret ServiceAccount",
        "apps": "ControllerRevision",
        "certificates.k8s.io": "ClusterTrustBundle",
        "networking.k8s.io": "IPAddress IngressClass NetworkPolicy",
        "resource.k8s.io": "DeviceClass ResourceClaimTemplate ResourceSlice",
        "storage.k8s.io": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttributesClass",
    }.items()
    for kind in kinds.split()
)
