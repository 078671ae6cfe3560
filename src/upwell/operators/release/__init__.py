"""Applies a versioned payload of manifests in order, keeps it applied, and reports every error in one tree."""

from upwell.operators.release.kinds import ClusterOperator, ClusterVersion, ReleaseOptions
from upwell.operators.release.reconcile import operator

__all__ = ["ClusterOperator", "ClusterVersion", "ReleaseOptions", "operator"]
