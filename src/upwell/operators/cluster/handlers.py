"""The operator: each attempt runs the phases in order, up to the first that waits or fails."""

from upwell import Context, Operator, Waiting
from upwell.operators.cluster.capi import manifests
from upwell.operators.cluster.kinds import INFRASTRUCTURE_GROUP, PAUSED, Cluster
from upwell.operators.cluster.local.fleet import fleet
from upwell.operators.cluster.phases import CHANGES, DELETE, OBSERVE
from upwell.operators.cluster.providers import PROVIDERS
from upwell.operators.cluster.runner import run_phase
from upwell.operators.cluster.status import PAUSED_REASON, project

operator = Operator("upwell-cluster")
operator.service(fleet)


@operator.reconcile(
    Cluster,
    owns=["v1/Secret", *manifests.APPLIED_KINDS],
    reads=[manifests.MACHINE, f"{INFRASTRUCTURE_GROUP}/*"],
    timeout=900,  # An attempt may download Kubernetes.
    deadline=None,  # Each phase has its own.
    backoff=(1, 30),  # Much that mends a failure, such as a port set free, is seen only by trying again.
)
async def reconcile(cluster: Cluster, ctx: Context) -> None:
    provider = PROVIDERS[cluster.spec.provider](cluster, ctx)
    await run_phase(OBSERVE, provider)
    ctx.note(provider.observation())  # For the early write of a long attempt.
    _stop_if_paused(cluster)
    try:
        for phase in CHANGES:
            await run_phase(phase, provider)
    finally:
        ctx.note(provider.observation())


@operator.finalize(Cluster)
async def finalize(cluster: Cluster, ctx: Context) -> None:
    _stop_if_paused(cluster)
    await run_phase(DELETE, PROVIDERS[cluster.spec.provider](cluster, ctx))


operator.project(Cluster)(project)


def _stop_if_paused(cluster: Cluster) -> None:
    if cluster.metadata.annotations.get(PAUSED) == "true":
        raise Waiting(PAUSED_REASON, f"nothing is changed while the annotation {PAUSED} is true; remove it to go on")
