"""A Stack's state machine: record the last run's result, resolve the inputs, and start the next run if one is due."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NoReturn

from msgspec.structs import replace

from upwell import Cause, Context, Failure, Stalled, Waiting
from upwell.operators._shared import now
from upwell.operators.stack.kinds import Stack, Update, Workspace
from upwell.operators.stack.kinds.common import ProjectInfo
from upwell.operators.stack.kinds.stack import CurrentUpdate, LastUpdate, request_of
from upwell.operators.stack.kinds.update import describe_pending, error_of, is_complete
from upwell.operators.stack.stacks import schedule
from upwell.operators.stack.stacks.children import ready_workspace, reclaim_workspace, start_update
from upwell.operators.stack.stacks.conditions import FailedUpdate
from upwell.operators.stack.stacks.deployed import collect_copies, deployed_source, may_have_deployed
from upwell.operators.stack.stacks.history import collect_updates
from upwell.operators.stack.stacks.inputs import Inputs, inputs_to_apply, inputs_to_destroy, resync_period
from upwell.operators.stack.stacks.prerequisites import require_prerequisites

_WOKEN_BY_A_CHANGE = 3600  # In place of the runtime's backoff, while only a child's progress can help.


@dataclass(slots=True)
class _NextDestroy:
    lacks_source: bool = False
    """The deployed source could not be had. After a restart it is looked for again."""


async def reconcile_stack(stack: Stack, ctx: Context) -> None:
    """Keep the Pulumi stack up to date with its inputs."""
    await _finish_current_update(stack, ctx)
    await _run_if_due(stack, await inputs_to_apply(stack, ctx), ctx)
    if stack.spec.workspace_reclaim_policy == "Delete":
        await reclaim_workspace(stack, ctx)


async def finalize_stack(stack: Stack, ctx: Context) -> None:
    """Destroy the stack's resources, if that is asked for and there can be any."""
    await _finish_current_update(stack, ctx)
    spec, project, last = stack.spec, stack.status.project_info, stack.status.last_update
    destroyed = last is not None and (last.type, last.state) == ("destroy", "succeeded")
    if spec.destroy_on_finalize and not spec.preview and project and not destroyed:
        await _destroy(stack, project, ctx)
    await collect_copies(stack, ctx, every=True)


async def _destroy(stack: Stack, project: ProjectInfo, ctx: Context) -> None:
    """Destroy in the source that was deployed. Most stacks need none, so one that cannot be had is done without."""
    if "foregroundDeletion" in stack.metadata.finalizers:  # Until it goes, each new child is deleted at once.
        raise Waiting("DeletingChildren", "waiting for the foreground deletion to end before destroying", after=1)
    bare = await inputs_to_destroy(stack, project, ctx)
    inputs = await _with_deployed_source(stack, ctx) or bare
    try:
        await _run_if_due(stack, inputs, ctx)
    except Failure as failure:
        if inputs is bare or failure.step not in ("fetch", "install"):
            raise
        await _do_without_source(failure, ctx)
        await _run_if_due(stack, bare, ctx)


async def _with_deployed_source(stack: Stack, ctx: Context) -> Inputs | None:
    source = None if ctx.memory(_NextDestroy).lacks_source else await deployed_source(stack, ctx)
    try:
        return await inputs_to_destroy(stack, source, ctx) if source else None
    except Stalled as failure:  # The repository's credentials are gone.
        await _do_without_source(failure, ctx)
        return None


async def _do_without_source(failure: Failure, ctx: Context) -> None:
    ctx.memory(_NextDestroy).lacks_source = True
    await ctx.event("SourceUnavailable", f"destroying without the source: {failure.message}", warning=True)


async def _finish_current_update(stack: Stack, ctx: Context) -> None:
    """Return once no Update is in progress. One that runs is waited for, even if the inputs have changed."""
    status = stack.status
    status.observed_reconcile_request = request_of(stack)
    if current := status.current_update:
        update = await ctx.get(Update, current.name) or await ctx.api.get(Update, current.name)
        if update is None or is_complete(update):
            await _record_result(stack, current, update, ctx)
        elif await _waits_for_unready_workspace(update, ctx):
            await ctx.api.delete(update)
            status.current_update = None
        else:
            await _wait_for(stack, current, update, ctx)
    await collect_updates(stack, ctx)
    await collect_copies(stack, ctx)


async def _record_result(stack: Stack, current: CurrentUpdate, update: Update | None, ctx: Context) -> None:
    status = stack.status
    status.current_update, ctx.memory(_NextDestroy).lacks_source = None, False
    if current.type == "up" and (may_have_deployed(update) or status.deployed_source is None):
        status.deployed_source = current.source
    if update is None:
        lost = Cause(reason="Aborted", message="the Update was removed before its result was known", terminal=False)
        status.last_update = schedule.record(status.last_update, current, error=lost, message=lost.message, time=now())
        return
    result = update.status
    status.last_update = schedule.record(
        status.last_update,
        current,
        error=error_of(update),
        message=result.message or "",
        time=result.end_time or now(),
        permalink=result.permalink,
        changes=result.changes,
    )
    if result.masked_outputs is not None:
        status.outputs, status.outputs_revision = result.masked_outputs, result.outputs_revision
    if result.pending_operations:
        await ctx.event("PendingOperations", describe_pending(result.pending_operations), warning=True)


async def _waits_for_unready_workspace(update: Update, ctx: Context) -> bool:
    """Such an Update is given up, since mending its Workspace may take new inputs, and so a new Update."""
    if update.status.start_time:
        return False
    workspace = await ctx.get(Workspace, update.spec.workspace_name)
    return workspace is None or (await ctx.inspect(workspace)).verdict != "ready"


async def _wait_for(stack: Stack, current: CurrentUpdate, update: Update, ctx: Context) -> NoReturn:
    if update.status.failure:  # Not the run's own: its outputs may have been refused.
        cause = replace(update.status.failure, object=update.ref).with_terminal(False)
        raise Failure.from_causes("UpdateFailed", [cause], step=cause.step)
    last = stack.status.last_update
    unchanged = (current.generation, current.reconcile_request) == (stack.metadata.generation, request_of(stack))
    if last and last.state == "failed" and last.inputs_hash == current.inputs_hash and unchanged:
        raise await _failure_of(stack, last, ctx, after=_WOKEN_BY_A_CHANGE)
    queued = update.status.condition("Progressing")
    raise Waiting("UpdateRunning", f"{update.ref}: {queued.message}" if queued and queued.message else _running(update))


async def _run_if_due(stack: Stack, inputs: Inputs, ctx: Context) -> None:
    """Return only if these inputs have run with success, and need not run again yet."""
    last = stack.status.last_update
    if last and last.inputs_hash == inputs.first_release_hash:
        last.inputs_hash, last.reconcile_request = inputs.hash, request_of(stack)
    if last is None or last.inputs_hash != inputs.hash:
        await _start(stack, inputs, ctx)
    due = schedule.next_run(stack.spec, last, period=resync_period(stack, ctx))
    left = None if due is None else (due - datetime.now(UTC)).total_seconds()
    if left is not None and left <= 0:
        try:
            await _start(stack, inputs, ctx)
        except Waiting:
            if last.state == "succeeded":
                raise
            left = _WOKEN_BY_A_CHANGE  # The failure stands until the retry has a result.
    if last.state == "failed":
        raise await _failure_of(stack, last, ctx, after=left)
    if left is not None:
        ctx.wake_after(left)


async def _start(stack: Stack, inputs: Inputs, ctx: Context) -> NoReturn:
    if inputs.type != "destroy":
        await require_prerequisites(stack, inputs.commit, ctx)
    workspace = await ready_workspace(inputs.workspace, ctx)
    raise Waiting("UpdateRunning", _running(await start_update(stack, inputs, workspace, ctx)))


async def _failure_of(stack: Stack, last: LastUpdate, ctx: Context, *, after: float | None) -> Failure:
    """Return the failure of the last Update. That is always terminal; whether the Stack's is, its reason decides."""
    ctx.note(FailedUpdate(last))
    update = await ctx.get(Update, last.name)
    if update and (error := error_of(update)):
        cause = replace(error, object=update.ref)
    else:
        cause = Cause(reason=last.reason or "UpdateFailed", message=last.message, terminal=True)
    cause = cause.with_terminal(schedule.is_stalled(stack.spec, last))
    return Failure.from_causes("UpdateFailed", [cause], step=cause.step, after=after)


def _running(update: Update) -> str:
    return f"{update.ref}: running pulumi {update.spec.type}"
