"""The kind Update."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta

from upwell import Cause, Column, Dispensable, Immutable, Model, Resource, Rule, Status
from upwell.operators.stack.kinds.common import (
    GROUP,
    VERSION,
    Duration,
    ObjectName,
    ProjectInfo,
    StackName,
    Text,
    UpdateType,
)

CUT_SHORT = frozenset({"Aborted", "Canceled", "IdleTimeout"})
"""The reasons of a run that did not come to its own end."""


class UpdateSpec(Model):
    """One run of the Pulumi CLI. An option that its type of run does not have is ignored."""

    workspace_name: ObjectName
    stack_name: StackName
    type: UpdateType = "up"
    message: Text | None = None
    """For the stack's history."""
    parallel: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    """How many resource operations may run at once."""
    target: list[Text] = []
    """Restricts the run to these URNs."""
    target_dependents: bool = False
    replace: list[Text] = []
    """URNs to replace."""
    refresh: bool = False
    expect_no_changes: bool = False
    expect_no_refresh_changes: bool | None = None
    """Fails an `up` or a preview before it starts, if a resource differs from the state."""
    continue_on_error: bool = False
    remove: bool = False
    """After a destroy, remove the stack and its history from the backend too."""
    ttl_after_completed: Duration | None = None
    """How long the Update is kept once it is complete."""
    idle_timeout: Duration = "30m"
    """Interrupts a run that sends no event for this long. "0" turns that off."""


class UpdateStatus(Status):
    start_time: datetime | None = None
    end_time: datetime | None = None
    message: str | None = None
    """What changed, or what went wrong."""
    permalink: str | None = None
    outputs: str | None = None
    """The name of the Secret that holds the stack's outputs in plain text."""
    masked_outputs: dict[str, Any] | None = None
    """The stack's outputs, with "[secret]" for every secret."""
    outputs_revision: Annotated[str | None, Dispensable] = None
    """Changes with the outputs, the secret ones too."""
    changes: Annotated[list[str] | None, Dispensable] = None
    """What it did to which resource, or for a preview would do. At most 100."""
    project_info: ProjectInfo | None = None
    pending_operations: list[str] | None = None
    """What earlier runs were in the middle of when they were cut short."""


class Update(
    Resource,
    group=GROUP,
    version=VERSION,
    rules=[Rule("size(self.metadata.name) <= 239", "metadata.name may have at most 239 characters")],
    columns=[
        Column("Workspace", ".spec.workspaceName"),
        Column("Type", ".spec.type", wide=True),
        Column("Start Time", ".status.startTime", wide=True),
        Column("End Time", ".status.endTime", wide=True),
        Column.condition("Progressing"),
        Column.condition("Failed"),
        Column.condition("Complete"),
        Column("URL", ".status.permalink"),
    ],
):
    """One `pulumi up`, `preview`, `refresh` or `destroy` in a Workspace. It runs at most once."""

    spec: Annotated[UpdateSpec, Immutable]
    status: UpdateStatus = UpdateStatus()


def is_complete(update: Update) -> bool:
    """Whether the result of `update` is in, good or bad."""
    return update.status.end_time is not None


def error_of(update: Update) -> Cause | None:
    """Return why the run failed. `status.failure` alone may tell of something else, such as a refused deletion."""
    failed, failure = update.status.condition("Failed"), update.status.failure
    if failed is None or not failed.is_true:
        return None
    if failure and failure.reason == failed.reason:
        return failure
    return Cause(reason=failed.reason, message=failed.message, terminal=True)


def describe_pending(operations: list[str]) -> str:
    """Return the text of the Event that tells of `status.pendingOperations`."""
    return f"check these resources at their provider, then run `pulumi refresh` by hand: {'; '.join(operations)}"
