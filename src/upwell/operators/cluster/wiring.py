"""The operator: which function handles which kind, and with what rights."""

from upwell import Operator
from upwell.operators.cluster.capi import manifests
from upwell.operators.cluster.conditions import project_cluster
from upwell.operators.cluster.kinds import INFRASTRUCTURE_GROUP, Cluster
from upwell.operators.cluster.local.fleet import fleet
from upwell.operators.cluster.reconcile import finalize_cluster, reconcile_cluster

operator = Operator("upwell-cluster")
operator.service(fleet)

operator.reconcile(
    Cluster,
    owns=["v1/Secret", *manifests.APPLIED_KINDS],
    reads=[manifests.MACHINE, f"{INFRASTRUCTURE_GROUP}/*"],
    timeout=900,  # An attempt may download Kubernetes.
    deadline=None,  # Each phase has its own.
    backoff=(1, 30),  # Much that mends a failure, such as a port set free, is seen only by trying again.
)(reconcile_cluster)
operator.finalize(Cluster)(finalize_cluster)
operator.project(Cluster)(project_cluster)
