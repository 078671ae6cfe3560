"""Creates, upgrades and deletes Kubernetes clusters. A phase that fails says so on the Cluster, until it passes."""

from upwell._exports import set_public_module
from upwell.operators.cluster.kinds import Cluster
from upwell.operators.cluster.wiring import operator

__all__ = ["Cluster", "operator"]

set_public_module(__name__)
