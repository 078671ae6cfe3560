"""Running an Update at most once, and recording how that went."""

from datetime import UTC, datetime

from upwell import Context, Failure, Waiting, parse_duration
from upwell.operators._shared import now, some_of
from upwell.operators.stack.agent import agent_pb2 as pb
from upwell.operators.stack.connection import cause_from, project_from
from upwell.operators.stack.kinds import Stack, Update, Workspace
from upwell.operators.stack.kinds.common import FINALIZER
from upwell.operators.stack.kinds.update import describe_pending, error_of, is_complete
from upwell.operators.stack.runs import Run, background_runs, failed
from upwell.operators.stack.updates.conditions import Ended
from upwell.operators.stack.updates.outputs import store_outputs
from upwell.operators.stack.workspaces.pool import AgentState, agent_pool

# These say that what the Workspace prepared may no longer hold.
_UNPREPARED = frozenset({"Aborted", "PermissionDenied", "StackNotFound", "Unauthenticated"})


async def reconcile_update(update: Update, ctx: Context) -> None:
    """Run the Update to its end. A failed Update stays stalled, since it never runs again."""
    ended = await _run_to_end(update, ctx)
    ttl = update.spec.ttl_after_completed
    if ttl is not None and _stack_name(update) is None:  # A Stack collects its own, as it knows which it needs.
        left = parse_duration(ttl) - (now() - ended.time).total_seconds()
        if left <= 0 and is_complete(update):
            await ctx.api.delete(update)
        else:
            ctx.wake_after(max(left, 1))
    if ended.error:
        raise Failure.from_cause(ended.error)


async def finalize_update(update: Update, ctx: Context) -> None:
    """Cancel the run, and keep its result until the Stack that waits for it has recorded it."""
    ended = await _run_to_end(update, ctx)
    name = _stack_name(update)
    stack = await ctx.get(Stack, name) if name else None
    current = stack.status.current_update if stack and FINALIZER in stack.metadata.finalizers else None
    if current and current.name == update.metadata.name:
        if ended.error:
            raise Failure.from_cause(ended.error)
        raise Waiting("NotRecorded", f"waiting for Stack/{name} to record the result")


async def _run_to_end(update: Update, ctx: Context) -> Ended:
    """Return how the run ended, or raise `Waiting`."""
    status, runs = update.status, ctx.service(background_runs)
    if status.end_time:
        return Ended(status.end_time, status.message or "", error_of(update))
    deleted = update.metadata.deletion_timestamp is not None
    run = runs.of(update)
    if run is None and status.start_time is None:
        if deleted:
            return await _record(update, failed("Canceled", "the Update was deleted before it started"), ctx)
        run = await _start(update, ctx)
    run = run or await _attach(update, ctx)
    if run is None:
        return await _record(update, failed("Aborted", "the operator was restarted during the update"), ctx)
    if run.result is None:
        if deleted:
            run.cancel()
        workspace = await ctx.get(Workspace, update.spec.workspace_name)
        if workspace and (prepared := ctx.memory(AgentState, of=workspace).prepared):
            run.notice_agent(prepared.endpoint)
        raise Waiting("Progressing", f"pulumi {update.spec.type} is {'being canceled' if deleted else 'running'}")
    ended = await _record(update, run.result, ctx)
    runs.forget(update)
    return ended


async def _start(update: Update, ctx: Context) -> Run:
    workspace = await ctx.get(Workspace, update.spec.workspace_name)
    if workspace is None:
        raise Waiting("WorkspaceNotFound", f"Workspace/{update.spec.workspace_name} does not exist")
    health = await ctx.inspect(workspace)
    if health.failure:
        message = f"{workspace.ref}: {health.message}"
        raise Failure("WorkspaceNotReady", message, causes=[health.failure])
    prepared = ctx.memory(AgentState, of=workspace).prepared
    if health.verdict != "ready" or prepared is None:
        # After a restart it can say Ready before this process has connected to its agent, and no change will wake us.
        raise Waiting(
            "WorkspaceNotReady", f"{workspace.ref} is not ready", after=1 if health.verdict == "ready" else None
        )
    runs = ctx.service(background_runs)
    with runs.reserve(update, workspace):
        update.status.start_time, update.status.project_info = now(), workspace.status.project_info
        try:
            await ctx.save()  # Before the run, so that no later operator starts it again.
        except BaseException:
            update.status.start_time = None
            raise
        return runs.start(update, workspace, prepared.endpoint, update.spec.type.title(), _request(update))


async def _attach(update: Update, ctx: Context) -> Run | None:
    workspace = await ctx.get(Workspace, update.spec.workspace_name)
    endpoint = await ctx.service(agent_pool).driver.survivor(workspace, ctx) if workspace else None
    if workspace is None or endpoint is None:
        return None
    request = pb.OperationId(id=update.metadata.uid)
    return ctx.service(background_runs).start(update, workspace, endpoint, "Attach", request)


async def _record(update: Update, result: pb.OperationResult, ctx: Context) -> Ended:
    status = update.status
    error = cause_from(result.error).with_terminal(True) if result.HasField("error") else None
    if error is None and update.spec.type == "up":
        await store_outputs(update, result.outputs, ctx)
    if error and error.reason in _UNPREPARED and (workspace := await ctx.get(Workspace, update.spec.workspace_name)):
        ctx.memory(AgentState, of=workspace).prepared = None
        ctx.service(agent_pool).host.wake(workspace)
    if result.HasField("project"):
        status.project_info = project_from(result.project)
    status.permalink = result.permalink or None
    status.changes = [f"{change.op} {change.urn}" for change in result.changes] or None
    if result.pending_operations:
        status.pending_operations = list(result.pending_operations)
        await ctx.event("PendingOperations", describe_pending(status.pending_operations), warning=True)
    time = datetime.fromtimestamp(int(result.end_time), UTC) if result.end_time else now()
    ended = Ended(time, error.message if error else _summary(update, result), error)
    ctx.note(ended)
    return ended


def _request(update: Update) -> pb.OperationRequest:
    spec = update.spec
    return pb.OperationRequest(
        id=update.metadata.uid,
        stack=spec.stack_name,
        message=spec.message,
        parallel=spec.parallel,
        target=spec.target,
        target_dependents=spec.target_dependents,
        replace=spec.replace,
        refresh=spec.refresh,
        expect_no_changes=spec.expect_no_changes,
        expect_no_refresh_changes=spec.expect_no_refresh_changes,
        continue_on_error=spec.continue_on_error,
        remove=spec.remove,
        idle_timeout_seconds=parse_duration(spec.idle_timeout),
    )


def _summary(update: Update, result: pb.OperationResult) -> str:
    counts = ", ".join(f"{op} {count}" for op, count in sorted(result.resource_changes.items()))
    summary = f"{update.spec.type} succeeded" + (f": {counts}" if counts else "")
    if update.spec.type != "preview" or not result.changes:
        return summary
    names = [f"{change.op} {change.urn.split('::', 3)[-1]}" for change in result.changes]
    return f"{summary}; would {some_of(names, limit=5)}"


def _stack_name(update: Update) -> str | None:
    controller = update.metadata.controller
    return controller.name if controller and controller.kind == Stack.__name__ else None
