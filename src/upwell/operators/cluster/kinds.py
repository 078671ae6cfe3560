"""The kind `Cluster`. Its names follow EKS Anywhere's."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from upwell import Column, Dispensable, Immutable, KeyedBy, Model, Resource, Status

INITIALIZED = "ControlPlaneInitialized"
PAUSED = "cluster.upwell.dev/paused"
GROUP_LABEL = "cluster.upwell.dev/group"
CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name"
INFRASTRUCTURE_GROUP = "infrastructure.cluster.x-k8s.io"
MAX_LABEL_LENGTH = 63

Name = Annotated[str, Meta(min_length=1, max_length=253)]
ImageReference = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][-A-Za-z0-9_.:/@]*$", max_length=512)]
Count = Annotated[int, Meta(ge=0, le=10000)]


class InfrastructureRef(Model):
    """An object of a Cluster API infrastructure provider, in the Cluster's namespace."""

    api_group: Name = INFRASTRUCTURE_GROUP
    kind: Name
    name: Name


class Endpoint(Model):
    """Where the API server is reached."""

    host: Name
    """For the provider `local`, 127.0.0.1."""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """Unset means a free port for `local`, which is then kept, and 6443 for `capi`."""


class ControlPlaneConfiguration(Model):
    count: Count = 1
    """How many control plane machines: an odd number, and 1 for `local`."""
    endpoint: Annotated[Endpoint, Immutable] | None = None
    api_server_extra_args: Annotated[dict[str, str], Meta(max_length=100)] = {}
    """Flags of the API server, named without their dashes."""
    machine_group_ref: InfrastructureRef | None = None
    """For `capi`: the infrastructure machine template."""


class Taint(Model):
    key: Annotated[str, Meta(min_length=1, max_length=317)]
    value: Annotated[str, Meta(max_length=63)] = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class WorkerGroup(Model):
    name: Name
    count: Count = 1
    kubernetes_version: Name | None = None
    """Unset means the cluster's."""
    labels: Annotated[dict[str, str], Meta(max_length=100)] = {}
    """Labels of the group's nodes."""
    taints: Annotated[list[Taint], Meta(max_length=64)] | None = None
    """Taints of the group's nodes."""
    images: Annotated[list[ImageReference], Meta(max_length=32)] | None = None
    """With `realNodes`: what is pulled for the group's nodes, which reach no registry. A change replaces them."""
    machine_group_ref: InfrastructureRef | None = None
    """For `capi`: the infrastructure machine template."""


class NetworkRanges(Model):
    cidr_blocks: Annotated[list[Name], Meta(max_length=100)] = []


class ClusterNetwork(Model):
    pods: NetworkRanges | None = None
    services: NetworkRanges | None = None


class ClusterSpec(Model):
    provider: Annotated[Literal["local", "capi"], Immutable] = "local"
    """`local` runs processes beside the operator; `capi` writes Cluster API objects."""
    kubernetes_version: Name
    """A release such as "1.34.3", or a minor version such as "1.34", in quotes."""
    control_plane_configuration: ControlPlaneConfiguration = ControlPlaneConfiguration()
    worker_node_group_configurations: Annotated[list[WorkerGroup], KeyedBy("name"), Meta(max_length=100)] = []
    datacenter_ref: Annotated[InfrastructureRef, Immutable] | None = None
    """For `capi`: the infrastructure cluster."""
    cluster_network: Annotated[ClusterNetwork, Immutable] | None = None
    """For `capi` only."""
    real_nodes: Annotated[bool, Immutable] | None = None
    """For `local`: each worker is a real kubelet that runs containers, in a network with no route out."""
    restore_from: Name | None = None
    """For `local`: the name of one of `status.backups`. Each new value replaces all objects by those of that backup."""
    progress_deadline_seconds: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    """How long one phase may wait. Unset means 120 for `local`, 600 with real nodes, and 1800 for `capi`."""


class SecretRef(Model):
    name: str


class BackupInfo(Model):
    name: str
    kubernetes_version: str
    time: datetime


class ClusterStatus(Status):
    failure_reason: str | None = None
    """The reason of `failure`. It goes as soon as the phase that failed passes."""
    failure_message: str | None = None
    """The message of `failure`."""
    reconciled_generation: int | None = None
    """The last generation for which every phase passed."""
    kubernetes_version: str | None = None
    """The version that the control plane was last seen to run; the lowest, during a rollout."""
    worker_versions: dict[str, str] | None = None
    """The version that each existing worker group was last given."""
    endpoint: str | None = None
    """The URL of the API server."""
    kubeconfig_secret_ref: SecretRef | None = None
    """The Secret whose key `value` holds an administrator's kubeconfig."""
    backups: Annotated[list[BackupInfo] | None, Dispensable] = None
    """The snapshots of etcd that were taken before upgrades, oldest first."""
    restored_from: str | None = None
    """The value of `spec.restoreFrom`, once it has been carried out."""
    phase: str | None = None
    """The phase that runs, waits or fails. Absent when the cluster is ready."""
    phase_start_time: datetime | None = None
    """Since when this generation has been in that phase."""


class Cluster(
    Resource,
    group="cluster.upwell.dev",
    version="v1alpha1",
    short_names=["ucl"],
    columns=[
        Column("Provider", ".spec.provider"),
        Column("Version", ".status.kubernetesVersion"),
        Column.condition("Ready"),
        Column.condition("Ready", "reason"),
        Column.age(),
        Column("Phase", ".status.phase", wide=True),
        Column.condition("Ready", "message", wide=True),
    ],
):
    """A Kubernetes cluster at a version."""

    spec: ClusterSpec
    status: ClusterStatus = ClusterStatus()


def pending_restore(cluster: Cluster) -> str | None:
    """Return the name of the backup that the spec asks for, until it has been restored."""
    return cluster.spec.restore_from if cluster.spec.restore_from != cluster.status.restored_from else None


def kubeconfig_secret(cluster: Cluster) -> str:
    """Return the name of the kubeconfig's Secret, by Cluster API's convention."""
    return f"{cluster.metadata.name}-kubeconfig"


def full_name(cluster: Cluster, group: WorkerGroup) -> str:
    """Return the name that a worker group's objects have, or start with."""
    return f"{cluster.metadata.name}-{group.name}"
