"""Making a Stack's Workspace and Updates."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from upwell import ApiError, Context, Failure, Stalled
from upwell.operators._shared import controller_uid
from upwell.operators.stack.kinds import Stack, Update, Workspace
from upwell.operators.stack.kinds.stack import CurrentUpdate, request_of
from upwell.operators.stack.stacks.deployed import pin_source
from upwell.operators.stack.stacks.inputs import Inputs
from upwell.operators.stack.stacks.manifests import update_for


async def ready_workspace(wanted: Workspace, ctx: Context) -> Workspace:
    """Apply the Workspace, and return it once it is ready at that generation."""
    with _refusal_as("WorkspaceFailed"):
        workspace = await ctx.apply(wanted)
    await ctx.require(workspace, reason="WorkspaceFailed", waiting="WorkspaceNotReady")
    return workspace


async def start_update(stack: Stack, inputs: Inputs, workspace: Workspace, ctx: Context) -> Update:
    """Create the next Update. Its name is saved first, so that a crash cannot leave a run that nobody waits for."""
    update, status = update_for(stack, inputs.type, unix_ms=time.time_ns() // 1_000_000), stack.status
    source = await pin_source(stack, workspace, ctx) if inputs.type == "up" else None
    before = status.project_info
    status.project_info = workspace.status.project_info
    status.current_update = CurrentUpdate(
        name=update.metadata.name,
        type=inputs.type,
        generation=stack.metadata.generation,
        reconcile_request=request_of(stack),
        commit=inputs.commit,
        inputs_hash=inputs.hash,
        source=source,
    )
    may_exist = False
    try:
        await ctx.save()
        with _refusal_as("UpdateFailed"):
            try:
                return await ctx.apply(update)
            except ApiError as error:
                may_exist = not 400 <= error.code < 500
                raise
    except Failure:
        if not may_exist:
            status.current_update, status.project_info = None, before
        raise


async def reclaim_workspace(stack: Stack, ctx: Context) -> None:
    """Delete the Stack's Workspace, if it has one."""
    workspace = await ctx.get(Workspace, stack.metadata.name)
    if workspace and controller_uid(workspace) == stack.metadata.uid and not workspace.metadata.deletion_timestamp:
        await ctx.api.delete(workspace)


@contextmanager
def _refusal_as(reason: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if any(cause.get("reason") == "NamespaceTerminating" for cause in error.details.get("causes", ())):
            message = f"{error.message}; turn spec.destroyOnFinalize off to let the Stack go without a destroy"
            raise Stalled("NamespaceTerminating", message) from None
        if error.code == 422:
            raise Stalled("SpecInvalid", error.message) from None
        if "field not declared in schema" in error.message:  # A template can hold what an older CRD lacks.
            message = f"{error.message}; apply the CRDs of `upwell manifests stack` again"
            raise Failure(reason, message) from None
        raise Failure(reason, error.message) from error
    except Failure as error:
        raise Failure(reason, error.message) from error
