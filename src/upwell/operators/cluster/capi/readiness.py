"""Judging Cluster API objects, by status that is current and by nothing else. Pure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from upwell import Cause, ObjectRef
from upwell.operators._shared import Object, dig
from upwell.operators.cluster.capi.infrastructure import is_error
from upwell.operators.cluster.capi.manifests import machine_labels
from upwell.operators.cluster.observation import (
    CONTROL_PLANE_UNAVAILABLE,
    GROUP_UNAVAILABLE,
    NO_NETWORK,
    NODES_NOT_READY,
    OUTDATED,
    ROLLING,
    UNHEALTHY,
    Gap,
    replica_gap,
)
from upwell.operators.cluster.versions import Version

_HEALTH_CONDITIONS = ("ControlPlaneComponentsHealthy", "EtcdClusterHealthy")
_MIRRORED_CONDITIONS = ("InfrastructureReady", "BootstrapConfigReady")
_NO_CNI = re.compile("NetworkPluginNotReady|NetworkReady=false")  # The kubelet's words.
# What a change of the Cluster's spec can change. Cluster API's webhooks fill in other fields beside them.
_SETTINGS = (
    "spec.version",
    "spec.replicas",
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs",
    "spec.template.spec.version",
    "spec.template.spec.infrastructureRef",
    "spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs",
    "spec.template.spec.joinConfiguration.nodeRegistration.taints",
    "spec.template.spec.bootstrap.configRef",
)


def has_settings_of(live: Object | None, wanted: Object) -> bool:
    """Whether `live` exists, and asks for what `wanted` does."""
    paths = (setting.split(".") for setting in _SETTINGS)
    same = all(dig(live, *path) == dig(wanted, *path) for path in paths)
    return live is not None and same and machine_labels(live) == machine_labels(wanted)


def not_applied(wanted: Object) -> Gap:
    return Gap(OUTDATED, f"this spec is not applied to {ObjectRef.of(wanted)} yet")


def is_initialized(control_plane: Object | None) -> bool:
    flag = dig(control_plane, "status", "initialization", "controlPlaneInitialized")
    return flag is True or any(each["type"] == "Available" for each in _conditions(control_plane, "True", any_age=True))


def control_plane_gap(
    capi_cluster: Object | None,
    live: Object,
    machines: Sequence[Object],
    infrastructure: Object | None = None,
    *,
    at_rest: bool = False,
) -> Gap | None:
    """Judge a KubeadmControlPlane whose spec is the one wanted, and `at_rest` if that has been ready before."""
    gap = _stale(live) or _old_version(live) or _machines_gap(live)
    # While machines come and go, their components and etcd members are unhealthy as a matter of course.
    is_changing = gap and (gap.reason != NODES_NOT_READY or (not at_rest and _are_starting(machines)))
    unhealthy = [] if is_changing else list(_unhealthy(live))
    if unhealthy and not gap:
        gap = Gap(UNHEALTHY, f"{ObjectRef.of(live)}: {unhealthy[0].message}")
    gap = gap or _unavailable(live, CONTROL_PLANE_UNAVAILABLE)
    # The provider's own object is ahead of Cluster API's copy of its condition.
    own = infrastructure and next(_conditions(infrastructure, type="Ready"), None)
    source, type = (infrastructure, "Ready") if own else (capi_cluster, "InfrastructureReady")
    failures = [*_errors(source, type), *_failures(capi_cluster), *_failures(live), *unhealthy]
    gap = _with_causes(gap, live, machines, failures, otherwise=CONTROL_PLANE_UNAVAILABLE)
    if gap and source and not is_initialized(live) and (unready := next(_conditions(source, "False", type), None)):
        cause = _cause(source, unready)
        message = f"the infrastructure is not ready: {cause.object}: {cause.message}"
        return replace(gap, message=message, suspects=[cause, *gap.suspects])
    return gap


def lacks_cni(gap: Gap, live: Object, machines: Sequence[Object]) -> bool:
    """Whether a new control plane is complete but for its nodes, of which none is ready or names another cause."""
    said = [each.get("message") or "" for machine in machines for each in _conditions(machine, "False", "NodeReady")]
    is_up = gap.reason == NODES_NOT_READY and is_initialized(live) and not dig(live, "status", "readyReplicas")
    return is_up and all(map(_NO_CNI.search, said))


def waiting_for_cni(gap: Gap, secret: str) -> Gap:
    message = f"the API server answers, and no node is ready: install a CNI, with the kubeconfig in Secret/{secret}"
    return replace(gap, reason=NO_NETWORK, message=message)


def deployment_gap(live: Object, machines: Sequence[Object]) -> Gap | None:
    """Judge a MachineDeployment whose spec is the one wanted."""
    gap = _stale(live) or _machines_gap(live) or _unavailable(live, GROUP_UNAVAILABLE)
    return _with_causes(gap, live, machines, list(_failures(live)), otherwise=GROUP_UNAVAILABLE)


def _with_causes(
    gap: Gap | None, owner: Object, machines: Sequence[Object], failures: list[Cause], *, otherwise: str
) -> Gap | None:
    of_machines = (cause for each in machines for cause in (*_errors(each, *_MIRRORED_CONDITIONS), *_failures(each)))
    failures = failures + _below(owner, of_machines)
    if gap is None and failures:
        gap = Gap(otherwise, failures[0].message)
    unready = (_cause(machine, each) for machine in machines for each in _conditions(machine, "False", "Ready"))
    return gap and replace(gap, failures=failures, suspects=_below(owner, unready))


def _stale(live: Object) -> Gap | None:
    generation = dig(live, "metadata", "generation")
    if dig(live, "status", "observedGeneration") == generation:
        return None
    return Gap(OUTDATED, f"Cluster API has not yet seen generation {generation} of {ObjectRef.of(live)}")


def _old_version(live: Object) -> Gap | None:
    # Cluster API can move observedGeneration before any machine has been replaced.
    running, wanted = dig(live, "status", "version"), dig(live, "spec", "version")
    if Version.reported(running) == Version.reported(wanted):
        return None
    return Gap(ROLLING, f"{ObjectRef.of(live)} runs {running or 'no version yet'}, and is on its way to {wanted}")


def _machines_gap(live: Object) -> Gap | None:
    present, ready, current = (dig(live, "status", n) or 0 for n in ("replicas", "readyReplicas", "upToDateReplicas"))
    if current != present:
        return Gap(ROLLING, f"{ObjectRef.of(live)} has {current} of {present} machines up to date")
    return replica_gap(str(ObjectRef.of(live)), wanted=dig(live, "spec", "replicas") or 0, present=present, ready=ready)


def _unavailable(live: Object, reason: str) -> Gap | None:
    if any(_conditions(live, "True", "Available")):
        return None
    said = next((each.get("message") for each in _conditions(live, "False", "Available")), None)
    return Gap(reason, f"{ObjectRef.of(live)} is not available" + (f": {said}" if said else ""))


def _are_starting(machines: Sequence[Object]) -> bool:
    """Whether static pods have yet to come up, and none has failed. The last machine is counted before that."""
    unready = (each for machine in machines for each in _conditions(machine, "False"))
    reasons = {each.get("reason") for each in unready if each["type"].endswith("PodHealthy")}
    return bool(reasons) and reasons <= {"DoesNotExist", "Provisioning"}


def _unhealthy(live: Object) -> Iterator[Cause]:
    return (_cause(live, each) for each in _conditions(live, "False") if each["type"] in _HEALTH_CONDITIONS)


def _errors(live: Object | None, *types: str) -> Iterator[Cause]:
    """Yield the errors of a provider, in its own words. They are not terminal, since it tries again."""
    for each in _conditions(live, "False"):
        if live and each["type"] in types and is_error(live, each):
            yield _cause(live, each)


def _failures(live: Object | None) -> Iterator[Cause]:
    if live is None:
        return
    message = dig(live, "status", "deprecated", "v1beta1", "failureMessage")
    if message and _is_current(live, live["status"]):
        reason = dig(live, "status", "deprecated", "v1beta1", "failureReason") or "Failed"
        yield Cause(object=ObjectRef.of(live), reason=reason, message=message, terminal=True)
    for each in _conditions(live):
        is_mirrored = each["type"] in _MIRRORED_CONDITIONS and each["status"] == "False"  # Those are `_errors`.
        if each.get("reason") == "InternalError" and not is_mirrored:
            yield _cause(live, each)


def _conditions(
    live: Object | None, status: str | None = None, type: str | None = None, *, any_age: bool = False
) -> Iterator[Object]:
    for condition in dig(live, "status", "conditions") or ():
        matches = status in (None, condition["status"]) and type in (None, condition["type"])
        if live and matches and (any_age or _is_current(live, condition)):
            yield condition


def _is_current(live: Object, stamped: Object) -> bool:
    observed = stamped.get("observedGeneration") or dig(live, "status", "observedGeneration")
    return observed in (None, dig(live, "metadata", "generation"))


def _cause(live: Object, condition: Object) -> Cause:
    message = condition.get("message") or f"{condition['type']} is {condition['status']}"
    return Cause(
        object=ObjectRef.of(live), reason=condition.get("reason") or "NotReady", message=message, terminal=False
    )


def _below(owner: Object, of_machines: Iterable[Cause]) -> list[Cause]:
    """Return the causes of Machines under one node for their owner, or nothing if there are none."""
    causes = tuple(of_machines)
    if not causes:
        return []
    message, terminal = f"{causes[0].object}: {causes[0].message}", all(cause.terminal for cause in causes)
    return [Cause(object=ObjectRef.of(owner), reason="ChildFailed", message=message, terminal=terminal, causes=causes)]
