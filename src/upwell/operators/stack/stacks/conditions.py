"""A Stack's conditions, in the words of the Pulumi Kubernetes Operator. Pure."""

from dataclasses import dataclass

from upwell import Outcome
from upwell.operators.stack.kinds import Stack
from upwell.operators.stack.kinds.stack import LastUpdate

PREREQUISITE_NOT_SATISFIED = "PrerequisiteNotSatisfied"


@dataclass(frozen=True, slots=True)
class FailedUpdate:
    """Notes that the Stack's failure is that of its last Update."""

    last: LastUpdate


def project_stack(stack: Stack, outcome: Outcome) -> None:
    """Reword Ready and Reconciling. Stalled has the failure's reason and its root cause's message as it is."""
    status = stack.status
    status.message = _message(stack, outcome)
    if outcome.state == "ready":
        status.set_condition("Ready", True, "ProcessingCompleted", "the stack has been processed and is up to date")
    elif outcome.state == "stalled":
        status.set_condition("Ready", False, "NotReadyStalled", "reconciliation is stalled")
    else:
        status.set_condition("Ready", False, "NotReadyInProgress", "reconciliation is in progress")
        status.set_condition("Reconciling", True, *_activity(outcome))


def _message(stack: Stack, outcome: Outcome) -> str:
    last = stack.status.last_update
    if last and (outcome.state == "ready" or (outcome.failure and outcome.noted(FailedUpdate))):
        return last.message
    return outcome.message


def _activity(outcome: Outcome) -> tuple[str, str]:
    top = outcome.failure or outcome.waiting
    if top and top.reason == PREREQUISITE_NOT_SATISFIED:
        return top.reason, top.message
    if outcome.failure is None:
        return "StackProcessing", outcome.message
    if noted := outcome.noted(FailedUpdate):
        reason = "PreviewFailed" if noted.last.type == "preview" else "RetryingAfterFailure"
        return reason, f"{noted.last.failures} update failure(s)"
    return "RetryingAfterFailure", outcome.message
