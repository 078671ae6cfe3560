"""A Cluster's conditions and fields, from the outcome of an attempt. Pure."""

from upwell import Outcome
from upwell.operators.cluster.kinds import INITIALIZED, Cluster, SecretRef, kubeconfig_secret
from upwell.operators.cluster.observation import INITIALIZING, NOT_INITIALIZED, OUTDATED, Gap, Observation
from upwell.operators.cluster.runner import Position

PAUSED_REASON = "Paused"


def project_cluster(cluster: Cluster, outcome: Outcome) -> None:
    """Set all that follows from `outcome`, which may be that of a failed or an unfinished attempt."""
    status, failure, seen = cluster.status, outcome.failure, outcome.noted(Observation)
    status.failure_reason = failure.reason if failure else None
    status.failure_message = failure.message if failure else None
    if outcome.state == "ready":
        status.reconciled_generation = cluster.metadata.generation
    if seen:
        seen.copy_to(status)
        status.endpoint = seen.endpoint or status.endpoint
        if seen.has_kubeconfig:
            status.kubeconfig_secret_ref = SecretRef(name=kubeconfig_secret(cluster))

    paused = outcome.waiting is not None and outcome.waiting.reason == PAUSED_REASON
    position = None if paused or outcome.state == "ready" else outcome.noted(Position)
    status.phase, status.phase_start_time = (position.phase.name, position.since) if position else (None, None)
    if position and not outcome.finished:
        status.set_condition("Reconciling", True, "Reconciling", f"working to {position.phase.task}")

    gaps = _gaps(cluster, seen)
    for name, gap in gaps.items():
        status.set_condition(name, gap is None, gap.reason if gap else name, gap.message if gap else "")
    first = next(filter(None, gaps.values()), None)
    if first and outcome.state == "progressing" and not (paused or cluster.metadata.deletion_timestamp):
        status.set_condition("Ready", False, first.reason, first.message)


def _gaps(cluster: Cluster, seen: Observation | None) -> dict[str, Gap | None]:
    # What an earlier attempt saw says nothing about this spec: an old, healthy control plane must not pass for it.
    why = "the cluster is being deleted" if cluster.metadata.deletion_timestamp else "what runs has not been observed"
    control_plane, workers = (seen.control_plane, seen.workers) if seen else (Gap(OUTDATED, why),) * 2
    if not cluster.spec.worker_node_group_configurations and not seen:
        workers = None
    starting = None
    if not (cluster.status.is_true(INITIALIZED) or (seen and seen.initialized)):
        detail = f": {control_plane.message}" if control_plane else ""
        starting = control_plane = Gap(INITIALIZING, f"the API server has not been available yet{detail}")
        workers = workers and Gap(NOT_INITIALIZED, "the workers wait for the control plane")
    return {INITIALIZED: starting, "ControlPlaneReady": control_plane, "WorkersReady": workers}
