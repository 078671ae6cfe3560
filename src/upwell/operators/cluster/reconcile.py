"""Reconciling and finalizing a Cluster."""

from upwell import Context, Waiting
from upwell.operators.cluster.conditions import PAUSED_REASON
from upwell.operators.cluster.kinds import PAUSED, Cluster
from upwell.operators.cluster.phases import CHANGES, DELETE, OBSERVE
from upwell.operators.cluster.providers import PROVIDERS
from upwell.operators.cluster.runner import run_phase


async def reconcile_cluster(cluster: Cluster, ctx: Context) -> None:
    """Run the phases in order, up to the first that waits or fails."""
    provider = PROVIDERS[cluster.spec.provider](cluster, ctx)
    await run_phase(OBSERVE, provider)
    ctx.note(provider.observation())  # For the early write of a long attempt.
    _stop_if_paused(cluster)
    try:
        for phase in CHANGES:
            await run_phase(phase, provider)
    finally:
        ctx.note(provider.observation())


async def finalize_cluster(cluster: Cluster, ctx: Context) -> None:
    """Delete the cluster, with its data."""
    _stop_if_paused(cluster)
    await run_phase(DELETE, PROVIDERS[cluster.spec.provider](cluster, ctx))


def _stop_if_paused(cluster: Cluster) -> None:
    if cluster.metadata.annotations.get(PAUSED) == "true":
        raise Waiting(PAUSED_REASON, f"nothing is changed while the annotation {PAUSED} is true; remove it to go on")
