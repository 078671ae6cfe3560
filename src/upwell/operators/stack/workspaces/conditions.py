"""A Workspace's conditions. Pure."""

from upwell import Outcome
from upwell.operators.stack.kinds import Workspace


def project_workspace(workspace: Workspace, outcome: Outcome) -> None:
    """Word Ready as the Pulumi Kubernetes Operator does."""
    if outcome.state == "ready":
        workspace.status.set_condition("Ready", True, "Succeeded")
    elif not outcome.finished:
        workspace.status.set_condition("Ready", False, "Initializing", "preparing the project and its stack")
