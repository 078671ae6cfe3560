"""The operator: which function handles which kind, and with what rights."""

from upwell import Operator
from upwell.operators.release.kinds import ClusterOperator, ClusterVersion
from upwell.operators.release.options import ReleaseOptions
from upwell.operators.release.reconcile import RESYNC, reconcile_version
from upwell.operators.release.reporting.conditions import project_version

operator = Operator("upwell-release", options=ReleaseOptions)

operator.reconcile(
    ClusterVersion,
    owns=["*"],  # A payload may hold any kind.
    reads=[ClusterOperator],
    timeout=900,
    deadline=None,  # spec.timeouts has a limit for each object.
    resync=RESYNC,
    backoff=(1, 15),
)(reconcile_version)
operator.project(ClusterVersion)(project_version)
