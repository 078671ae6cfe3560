"""Applies a versioned payload of manifests in order, keeps it applied, and reports every error in one tree.

`acceptance.py` loads the desired payload (`payloads/`) and checks its preconditions. `reconcile.py` then makes one pass
over it (`applying/`), and what did not pass becomes the ClusterVersion's status (`reporting/`).
"""

from upwell._exports import set_public_module
from upwell.operators.release.kinds import ClusterOperator, ClusterVersion
from upwell.operators.release.options import ReleaseOptions
from upwell.operators.release.wiring import operator

__all__ = ["ClusterOperator", "ClusterVersion", "ReleaseOptions", "operator"]

set_public_module(__name__)
