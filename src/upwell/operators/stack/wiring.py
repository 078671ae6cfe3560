"""The operator: which function handles which kind, and with what rights."""

from upwell import Operator
from upwell.operators.stack.kinds import Program, Stack, Update, Workspace
from upwell.operators.stack.kinds.common import FINALIZER, FLUX_GROUP
from upwell.operators.stack.options import StackOptions
from upwell.operators.stack.programs import reconcile_program
from upwell.operators.stack.runs import background_runs
from upwell.operators.stack.stacks.conditions import project_stack
from upwell.operators.stack.stacks.reconcile import finalize_stack, reconcile_stack
from upwell.operators.stack.updates.conditions import project_update
from upwell.operators.stack.updates.reconcile import finalize_update, reconcile_update
from upwell.operators.stack.workspaces.conditions import project_workspace
from upwell.operators.stack.workspaces.pool import agent_pool
from upwell.operators.stack.workspaces.reconcile import finalize_workspace, reconcile_workspace

# Not in `reads`, so that Stacks which name no ConfigMap run under the RBAC of 0.1.0.
_CONFIG_MAP_VERBS = ["get", "list", "watch"]

operator = Operator("upwell-stack", options=StackOptions)
operator.service(background_runs)
operator.service(agent_pool)

operator.reconcile(Program)(reconcile_program)

operator.reconcile(
    Stack,
    owns=[Workspace, Update],
    reads=[Program, "v1/Secret", f"{FLUX_GROUP}/*"],
    uses={
        "v1/ConfigMap": _CONFIG_MAP_VERBS,
        Stack: ["patch"],  # To ask a prerequisite for a fresh run.
        Program: ["create", "delete"],  # The copy of what was deployed.
    },
    deadline=None,  # A clone or an install may take any time, and a run has its own idleTimeout.
)(reconcile_stack)
operator.finalize(Stack, name=FINALIZER)(finalize_stack)
operator.project(Stack)(project_stack)

operator.reconcile(
    Workspace,
    owns=["apps/v1/StatefulSet", "v1/Service"],
    reads=[Program, Update, "v1/Pod", "v1/Secret"],
    uses={
        "v1/ConfigMap": _CONFIG_MAP_VERBS,
        "v1/Secret": ["create"],  # A pod's certificate.
        # To be let in by an agent that asks the API server about its caller.
        "authentication.k8s.io/v1/SelfSubjectReview": ["create"],
        "v1/ServiceAccount/token": ["create"],
        "stack.upwell.dev/v1alpha1/Workspace/rpc": ["use"],
    },
    timeout=900,  # The first local agent may have to download Pulumi.
    deadline=None,  # A Pulumi image can take longer to pull. A pull that fails still rises at once.
    logs=True,  # Only its log says why an agent did not start.
)(reconcile_workspace)
operator.finalize(Workspace, name=FINALIZER)(finalize_workspace)
operator.project(Workspace)(project_workspace)

operator.reconcile(
    Update,
    reads=[Stack, Workspace, "v1/Pod"],
    uses={Update: ["delete"], "v1/Secret": ["create", "get"]},
)(reconcile_update)
operator.finalize(Update, name=FINALIZER)(finalize_update)
operator.project(Update)(project_update)
