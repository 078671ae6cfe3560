"""The phases, in their order, with the reasons for which each can fail."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from upwell import Failure, Stalled, Waiting
from upwell.operators._shared import some_of
from upwell.operators.cluster.kinds import SecretRef, kubeconfig_secret
from upwell.operators.cluster.observation import NO_NETWORK, Gap
from upwell.operators.cluster.provider import Provider
from upwell.operators.cluster.validation import violations
from upwell.operators.cluster.versions import require_releases


@dataclass(frozen=True, slots=True)
class Phase:
    name: str
    run: Callable[[Provider], Awaitable[None]]
    task: str
    """What it does, as it follows "cannot" in the message of a failure that it did not word itself."""
    reasons: tuple[str, ...]
    """The last is that of any such failure."""


class NotConverging(Failure):
    """A part of the cluster that waiting cannot make ready. Its causes become those of the phase's failure."""


async def _observe(provider: Provider) -> None:
    await provider.observe()
    provider.observation().copy_to(provider.cluster.status)


async def _validate(provider: Provider) -> None:
    if broken := violations(provider.cluster, heading_for=provider.observation().heading_for):
        raise Stalled("ClusterInvalid", some_of([cause.message for cause in broken], limit=1), causes=broken)


async def _resolve(provider: Provider) -> None:
    require_releases(provider.cluster.spec)
    await provider.resolve()


async def _await_control_plane(provider: Provider) -> None:
    gap = provider.observation().control_plane
    # Some CNIs need a worker to run on, so that wait is left for the end.
    if gap and (gap.failures or gap.reason != NO_NETWORK):
        _require_no_gap(gap)


async def _provide_kubeconfig(provider: Provider) -> None:
    await provider.provide_kubeconfig()
    provider.cluster.status.kubeconfig_secret_ref = SecretRef(name=kubeconfig_secret(provider.cluster))


async def _await_workers(provider: Provider) -> None:
    seen = provider.observation()
    _require_no_gap(seen.workers if seen.workers and seen.workers.failures else seen.control_plane or seen.workers)


def _require_no_gap(gap: Gap | None) -> None:
    if gap and gap.failures:
        raise NotConverging(gap.reason, gap.message, causes=gap.failures, after=gap.look_again)
    if gap:
        raise Waiting(gap.reason, gap.message, after=gap.look_again, suspects=gap.suspects)


OBSERVE = Phase("Observe", _observe, "read what runs", ("StateMissing", "ObservationFailed"))
CHANGES = (
    Phase("Validate", _validate, "check the spec", ("ClusterInvalid",)),
    Phase(
        "Resolve",
        _resolve,
        "fetch what the spec refers to",
        ("BundleNotFoundForCluster", "MissingDependentObjects", "CannotSeal", "BundleDownloadFailed"),
    ),
    Phase(
        "Preflight",
        lambda provider: provider.preflight(),
        "check the control plane's settings",
        ("UnavailableControlPlaneIP", "ControlPlaneConfigInvalid"),
    ),
    Phase(
        "ControlPlane",
        lambda provider: provider.apply_control_plane(),
        "apply the control plane",
        ("ControlPlaneReconciliationError",),
    ),
    Phase("ControlPlaneReady", _await_control_plane, "get the control plane ready", ("ControlPlaneNotReady",)),
    Phase("Kubeconfig", _provide_kubeconfig, "provide the kubeconfig", ("KubeconfigReconciliationError",)),
    Phase("Workers", lambda provider: provider.apply_workers(), "apply the workers", ("WorkersReconciliationError",)),
    Phase("WorkersReady", _await_workers, "get the workers ready", ("WorkersNotReady",)),
)
DELETE = Phase("Delete", lambda provider: provider.delete(), "delete the cluster", ("ClusterDeletionError",))
