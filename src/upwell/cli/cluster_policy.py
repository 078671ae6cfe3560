"""When a wait for a Cluster is over. Pure. Every observation is judged afresh, so a late failure is never missed."""

from dataclasses import replace

from upwell.diagnose.diagnosis import lone_diagnosis
from upwell.diagnose.wait.policy import Decision, Grace, Observation
from upwell.healthcheck.verdict import Flag
from upwell.operators.cluster import Cluster
from upwell.operators.cluster.phases import DELETE
from upwell.operators.cluster.versions import wanted_release

UNSEEN_SECONDS = 15


class UntilReconciled:
    """Succeeds when the generation that was `written` is ready, and its version is the one observed running."""

    def __init__(self, written: Cluster, grace: float) -> None:
        self._written = written
        self._grace = Grace(grace, gap=0)

    def decide(self, observation: Observation) -> Decision:
        ours, cluster = self._written.metadata, observation.obj and Cluster.from_dict(observation.obj)
        if not cluster or cluster.metadata.uid != ours.uid or cluster.metadata.deletion_timestamp:
            return _lost(observation, "Deleted", "it was deleted during the wait")
        if cluster.metadata.generation > ours.generation:
            return _lost(observation, "SpecChanged", "someone changed the spec during the wait")
        status = cluster.status
        if status.observed_generation < ours.generation:
            return _unseen(observation)
        if (
            status.failure is None
            and status.is_true("Ready")
            and status.reconciled_generation == ours.generation
            and status.kubernetes_version == wanted_release(self._written.spec)
        ):
            return Decision("reached", lone_diagnosis(cluster.ref, "ready", "Reconciled", "it is ready"))
        return _in_phase(observation, cluster, self._grace, failing=status.failure is not None)


class UntilReachable(UntilReconciled):
    """Succeeds as soon as the kubeconfig is handed out. The cluster may need it, for a CNI, to become ready."""

    def decide(self, observation: Observation) -> Decision:
        decision = super().decide(observation)
        cluster = observation.obj and Cluster.from_dict(observation.obj)
        if decision.outcome == "waiting" and cluster and cluster.status.kubeconfig_secret_ref:
            return Decision("reached", lone_diagnosis(cluster.ref, "ready", "Reachable", "it has a kubeconfig"))
        return decision


class UntilGone:
    """Succeeds when the Cluster with this `uid` no longer exists. Only a failure of the deletion itself counts."""

    def __init__(self, uid: str, grace: float) -> None:
        self._uid = uid
        self._grace = Grace(grace, gap=0)

    def decide(self, observation: Observation) -> Decision:
        cluster = observation.obj and Cluster.from_dict(observation.obj)
        if not cluster or cluster.metadata.uid != self._uid:
            return Decision(
                "reached", lone_diagnosis(observation.diagnosis.object, "ready", "Deleted", "it is gone", Flag.GONE)
            )
        if cluster.status.observed_generation < cluster.metadata.generation:
            return _unseen(observation)
        failure = cluster.status.failure
        return _in_phase(observation, cluster, self._grace, failing=failure is not None and failure.step == DELETE.name)


def _lost(observation: Observation, reason: str, message: str) -> Decision:
    return Decision("failed", lone_diagnosis(observation.diagnosis.object, "failing", reason, message, terminal=True))


def _unseen(observation: Observation) -> Decision:
    """The status is about an older spec: neither its Ready nor its failure says anything."""
    ref = observation.diagnosis.object
    message = "the operator has not yet seen this change"
    if observation.elapsed < UNSEEN_SECONDS:
        return Decision("waiting", lone_diagnosis(ref, "progressing", "GenerationNotObserved", message))
    message += "; it may not be running, and `upwell run cluster` starts it"
    return Decision("waiting", lone_diagnosis(ref, "progressing", "OperatorSilent", message))


def _in_phase(observation: Observation, cluster: Cluster, grace: Grace, *, failing: bool) -> Decision:
    status = cluster.status
    if not failing:
        waiting = status.condition("Reconciling")
        reason, message = (waiting.reason, waiting.message) if waiting else ("NotReady", "it is not as was asked")
        observation = replace(observation, diagnosis=lone_diagnosis(cluster.ref, "progressing", reason, message))
    phase = status.failure.step if status.failure and failing else status.phase
    return replace(grace.decide(observation), remark=phase or "")
