"""Creates, upgrades and deletes Kubernetes clusters. A phase that fails says so on the Cluster, until it passes."""

from upwell.operators.cluster.handlers import operator
from upwell.operators.cluster.kinds import Cluster

__all__ = ["Cluster", "operator"]
