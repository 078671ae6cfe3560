"""The Cluster API objects that a Cluster asks for. Pure."""

from collections.abc import Mapping

from upwell import to_wire
from upwell.operators._shared import Object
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


def capi_cluster(cluster: Cluster) -> Object:
    name, endpoint = cluster.metadata.name, cluster.spec.control_plane_configuration.endpoint
    spec = {
        "clusterNetwork": to_wire(cluster.spec.cluster_network),
        "controlPlaneEndpoint": endpoint and {"host": endpoint.host, "port": endpoint.port or DEFAULT_PORT},
        "controlPlaneRef": _ref(CONTROL_PLANE, name),
        "infrastructureRef": to_wire(cluster.spec.datacenter_ref),
    }
    return _manifest(cluster, CLUSTER, name, spec)


def control_plane(cluster: Cluster) -> Object:
    wanted = cluster.spec.control_plane_configuration
    spec = {
        "version": f"v{wanted_release(cluster.spec)}",
        "replicas": wanted.count,
        "machineTemplate": {"spec": {"infrastructureRef": to_wire(wanted.machine_group_ref)}},
        "kubeadmConfigSpec": {
            "clusterConfiguration": {"apiServer": {"extraArgs": _arguments(wanted.api_server_extra_args)}}
        },
    }
    return _manifest(cluster, CONTROL_PLANE, cluster.metadata.name, spec)


def config_template(cluster: Cluster, group: WorkerGroup) -> Object:
    labels = ",".join(f"{key}={value}" for key, value in sorted({GROUP_LABEL: group.name, **group.labels}.items()))
    registration = {"kubeletExtraArgs": _arguments({"node-labels": labels})}
    spec = {"template": {"spec": {"joinConfiguration": {"nodeRegistration": registration}}}}
    return _manifest(cluster, CONFIG_TEMPLATE, full_name(cluster, group), spec)


def deployment(cluster: Cluster, group: WorkerGroup) -> Object:
    name = full_name(cluster, group)
    labels = {CLUSTER_NAME_LABEL: cluster.metadata.name, DEPLOYMENT_LABEL: name}
    machine = {
        "clusterName": cluster.metadata.name,
        "version": f"v{wanted_release(cluster.spec, group)}",
        "bootstrap": {"configRef": _ref(CONFIG_TEMPLATE, name)},
        "infrastructureRef": to_wire(group.machine_group_ref),
    }
    spec = {
        "clusterName": cluster.metadata.name,
        "replicas": group.count,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": machine},
    }
    return _manifest(cluster, DEPLOYMENT, name, spec)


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
