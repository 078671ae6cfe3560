"""Creates, upgrades and deletes Kubernetes clusters. A phase that fails says so on the Cluster, until it passes.

`phases.py` lists the phases, and `runner.py` turns what goes wrong in one into its failure. A provider does the work:
`local/` with processes on the operator's host, `capi/` with Cluster API objects. What it observes becomes the Cluster's
conditions in `conditions.py`.
"""

from upwell._exports import set_public_module
from upwell.operators.cluster.kinds import Cluster
from upwell.operators.cluster.wiring import operator

__all__ = ["Cluster", "operator"]

set_public_module(__name__)
