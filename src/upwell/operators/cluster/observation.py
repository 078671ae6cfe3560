"""What a provider has seen of a cluster, in the words of the Cluster's conditions. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from upwell import Cause
from upwell.operators._shared import some_of
from upwell.operators.cluster.kinds import BackupInfo, ClusterStatus

INITIALIZING = "ControlPlaneInitializationInProgress"
NOT_INITIALIZED = "ControlPlaneNotInitialized"
OUTDATED = "OutdatedInformation"
ROLLING = "RollingUpgradeInProgress"
SCALING_UP = "ScalingUp"
SCALING_DOWN = "ScalingDown"
NODES_NOT_READY = "NodesNotReady"
NO_NETWORK = "WaitingForCNI"
UNHEALTHY = "ControlPlaneComponentsUnhealthy"
CONTROL_PLANE_UNAVAILABLE = "KubeadmControlPlaneNotReady"
GROUP_UNAVAILABLE = "MachineDeploymentNotReady"

_WORKER_REASONS = (OUTDATED, ROLLING, SCALING_UP, SCALING_DOWN, NODES_NOT_READY, GROUP_UNAVAILABLE)


@dataclass(frozen=True, slots=True)
class Gap:
    """How a part of the cluster falls short of the spec."""

    reason: str
    message: str
    failures: Sequence[Cause] = field(default=(), kw_only=True)
    """What makes it useless to wait."""
    suspects: Sequence[Cause] = field(default=(), kw_only=True)
    """What is to blame if the wait lasts too long."""
    look_again: float | None = field(default=None, kw_only=True)
    """Seconds, where nothing would tell the operator that the gap has closed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """A gap of None means that the part matches this very spec, and is healthy."""

    initialized: bool
    control_plane: Gap | None
    workers: Gap | None
    version: str | None = None
    """What the control plane runs; the lowest version, during a rollout. None if that cannot be told just now."""
    heading_for: str | None = None
    """What the control plane was last told to run."""
    worker_versions: Mapping[str, str] = field(default_factory=dict)
    endpoint: str | None = None
    has_kubeconfig: bool = False
    """Whether the kubeconfig's Secret can be used already, ahead of its phase."""
    backups: Sequence[BackupInfo] = ()
    restored_from: str | None = None

    def copy_to(self, status: ClusterStatus) -> None:
        """Set the fields that say what runs, against which the spec is validated."""
        status.kubernetes_version = self.version or status.kubernetes_version
        status.worker_versions = dict(self.worker_versions) or None
        status.backups, status.restored_from = list(self.backups) or None, self.restored_from


def first_gap(gaps: Sequence[Gap]) -> Gap | None:
    """Return one gap for those of several worker groups: the one whose reason ranks first, with all their causes."""
    if not gaps:
        return None
    ranked = sorted(gaps, key=lambda gap: _WORKER_REASONS.index(gap.reason))
    return Gap(
        ranked[0].reason,
        some_of([gap.message for gap in ranked], limit=1),
        failures=[cause for gap in gaps for cause in gap.failures],
        suspects=[cause for gap in gaps for cause in gap.suspects],
        look_again=min((gap.look_again for gap in gaps if gap.look_again), default=None),
    )


def replica_gap(what: str, *, wanted: int, present: int, ready: int) -> Gap | None:
    """Return the gap between the machines that `what` should have and those that it has."""
    if present != wanted:
        return Gap(SCALING_UP if present < wanted else SCALING_DOWN, f"{what} has {present} of {wanted} nodes")
    return None if ready == wanted else Gap(NODES_NOT_READY, f"{what} has {ready} of {wanted} nodes ready")
