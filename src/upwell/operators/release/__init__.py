"""Applies a versioned payload of manifests in order, keeps it applied, and reports every error in one tree.

`acceptance.py` loads the desired payload and checks its preconditions, `graph.py` orders its manifests, and `tasks.py`
applies them. `judgement.py` says what holds a task back, and `conditions.py` turns that into the status.
"""

from upwell._exports import set_public_module
from upwell.operators.release.kinds import ClusterOperator, ClusterVersion
from upwell.operators.release.options import ReleaseOptions
from upwell.operators.release.wiring import operator

__all__ = ["ClusterOperator", "ClusterVersion", "ReleaseOptions", "operator"]

set_public_module(__name__)
