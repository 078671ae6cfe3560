"""The Cluster API objects that a Cluster asks for. Pure."""

import re
from collections.abc import Mapping

from upwell import to_wire
from upwell.operators._shared import Object, dig, digest_of
from upwell.operators.cluster.kinds import CLUSTER_NAME_LABEL, GROUP_LABEL, Cluster, WorkerGroup, full_name
from upwell.operators.cluster.versions import wanted_release

CLUSTER = "cluster.x-k8s.io/v1beta2/Cluster"
CONTROL_PLANE = "controlplane.cluster.x-k8s.io/v1beta2/KubeadmControlPlane"
CONFIG_TEMPLATE = "bootstrap.cluster.x-k8s.io/v1beta2/KubeadmConfigTemplate"
DEPLOYMENT = "cluster.x-k8s.io/v1beta2/MachineDeployment"
MACHINE = "cluster.x-k8s.io/v1beta2/Machine"
APPLIED_KINDS = (CLUSTER, CONTROL_PLANE, CONFIG_TEMPLATE, DEPLOYMENT)

CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"
DEPLOYMENT_LABEL = "cluster.x-k8s.io/deployment-name"
DEFAULT_PORT = 6443

_DIGEST_LENGTH = 8
_REGISTRATION = ("spec", "template", "spec", "joinConfiguration", "nodeRegistration")
# A kubelet refuses to start with these labels. Cluster API copies them from a Machine to its Node.
_MACHINE_LABEL = re.compile(r"(node-role|([^/]+\.)?node-restriction)\.kubernetes\.io/")
_RESERVED_LABEL = re.compile(r"([^/]+\.)?(kubernetes|k8s)\.io/")
_KUBELET_LABEL = re.compile(
    r"([^/]+\.)?(kubelet|node)\.kubernetes\.io/.+|kubernetes\.io/(hostname|os|arch)"
    r"|beta\.kubernetes\.io/(instance-type|os|arch)|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)


def capi_cluster(cluster: Cluster) -> Object:
    name, endpoint = cluster.metadata.name, cluster.spec.control_plane_configuration.endpoint
    spec = {
        "clusterNetwork": to_wire(cluster.spec.cluster_network),
        "controlPlaneEndpoint": endpoint and {"host": endpoint.host, "port": endpoint.port or DEFAULT_PORT},
        "controlPlaneRef": _ref(CONTROL_PLANE, name),
        "infrastructureRef": to_wire(cluster.spec.datacenter_ref),
    }
    return _manifest(cluster, CLUSTER, name, spec)


def control_plane(cluster: Cluster, live: Object | None = None) -> Object:
    wanted = cluster.spec.control_plane_configuration
    # Cluster API's webhook refuses to let clusterConfiguration go, so a flag at its default takes the last one's place.
    had_flags = dig(live, "spec", "kubeadmConfigSpec", "clusterConfiguration", "apiServer", "extraArgs")
    flags = wanted.api_server_extra_args or ({"v": "0"} if had_flags else {})
    spec = {
        "version": f"v{wanted_release(cluster.spec)}",
        "replicas": wanted.count,
        "machineTemplate": {"spec": {"infrastructureRef": to_wire(wanted.machine_group_ref)}},
        "kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": {"extraArgs": _arguments(flags)}}},
    }
    return _manifest(cluster, CONTROL_PLANE, cluster.metadata.name, spec)


def template_name(cluster: Cluster, group: WorkerGroup, in_use: str | None, live: Object | None) -> str:
    """Return the name of a group's KubeadmConfigTemplate, given the name and the template that its machines use now.

    Cluster API replaces machines when that name changes, and not when the template does. So it ends in a digest.
    Release 0.1.0 gave none, and its name is kept until the labels or the taints change.
    """
    plain, wanted = full_name(cluster, group), _registration(group)
    if in_use == plain and (live is None or _registration_in(live) == wanted):
        return plain
    return f"{plain}-{digest_of(wanted)[-_DIGEST_LENGTH:]}"


def is_template_of(cluster: Cluster, group: WorkerGroup, name: str) -> bool:
    """Whether `template_name` can have given `name`, for this spec or an earlier one."""
    return bool(re.fullmatch(rf"{re.escape(full_name(cluster, group))}(-[0-9a-f]{{{_DIGEST_LENGTH}}})?", name))


def config_template(cluster: Cluster, group: WorkerGroup, name: str) -> Object:
    spec = {"template": {"spec": {"joinConfiguration": {"nodeRegistration": _registration(group)}}}}
    return _manifest(cluster, CONFIG_TEMPLATE, name, spec)


def kept_template(cluster: Cluster, live: Object) -> Object:
    """Return the manifest that leaves an earlier template as it is."""
    return _manifest(cluster, CONFIG_TEMPLATE, live["metadata"]["name"], live.get("spec") or {})


def deployment(cluster: Cluster, group: WorkerGroup, template: str) -> Object:
    name = full_name(cluster, group)
    labels = {CLUSTER_NAME_LABEL: cluster.metadata.name, DEPLOYMENT_LABEL: name}
    for_nodes = {key: value for key, value in group.labels.items() if _MACHINE_LABEL.match(key)}
    machine = {
        "clusterName": cluster.metadata.name,
        "version": f"v{wanted_release(cluster.spec, group)}",
        "bootstrap": {"configRef": _ref(CONFIG_TEMPLATE, template)},
        "infrastructureRef": to_wire(group.machine_group_ref),
    }
    spec = {
        "clusterName": cluster.metadata.name,
        "replicas": group.count,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels | for_nodes}, "spec": machine},
    }
    return _manifest(cluster, DEPLOYMENT, name, spec)


def machine_labels(deployment: Object | None) -> dict[str, str]:
    """Return the labels of a MachineDeployment that Cluster API passes on to nodes."""
    labels = dig(deployment, "spec", "template", "metadata", "labels") or {}
    return {key: value for key, value in labels.items() if _MACHINE_LABEL.match(key)}


def can_reach_nodes(label: str) -> bool:
    """Whether a kubelet starts with this label, or Cluster API copies it."""
    return bool(not _RESERVED_LABEL.match(label) or _KUBELET_LABEL.fullmatch(label) or _MACHINE_LABEL.match(label))


def _registration(group: WorkerGroup) -> Object:
    labels = [f"{key}={value}" for key, value in sorted({GROUP_LABEL: group.name, **group.labels}.items())]
    taints = sorted(group.taints or (), key=lambda taint: (taint.key, taint.effect))
    return _registration_of(labels, [{name: text for name, text in to_wire(each).items() if text} for each in taints])


def _registration_in(template: Object) -> Object:
    live = dig(template, *_REGISTRATION) or {}
    flags = {each["name"]: each.get("value", "") for each in live.get("kubeletExtraArgs", ())}
    return _registration_of(flags.get("node-labels", "").split(","), live.get("taints", []))


def _registration_of(labels: list[str], taints: list[Object]) -> Object:
    for_kubelet = ",".join(label for label in labels if not _MACHINE_LABEL.match(label))
    return _without_empty({"kubeletExtraArgs": _arguments({"node-labels": for_kubelet}), "taints": taints})


def _manifest(cluster: Cluster, kind: str, name: str, spec: Object) -> Object:
    api_version, _, kind = kind.rpartition("/")
    metadata = {"name": name, "labels": {CLUSTER_NAME_LABEL: cluster.metadata.name}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": _without_empty(spec)}


def _ref(kind: str, name: str) -> Object:
    group, _, kind = kind.split("/")
    return {"apiGroup": group, "kind": kind, "name": name}


def _arguments(flags: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in sorted(flags.items())]


def _without_empty(fields: Object) -> Object:
    """Cluster API's schemas refuse `{}` and `[]`."""
    trimmed = {key: _without_empty(value) if isinstance(value, dict) else value for key, value in fields.items()}
    return {key: value for key, value in trimmed.items() if value not in (None, {}, [])}
