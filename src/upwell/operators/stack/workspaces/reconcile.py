"""Keeping one prepared agent for each Workspace."""

from msgspec.structs import replace

from upwell import Context, Failure, Stalled, Waiting
from upwell.operators._shared import digest_of
from upwell.operators.stack.connection import connect
from upwell.operators.stack.kinds import Update, Workspace
from upwell.operators.stack.kinds.common import BACKEND_VARIABLE
from upwell.operators.stack.kinds.update import is_complete
from upwell.operators.stack.references import read_values
from upwell.operators.stack.retries import backoff
from upwell.operators.stack.runs import background_runs
from upwell.operators.stack.workspaces.driver import Setup
from upwell.operators.stack.workspaces.pool import AgentState, Prepared, agent_pool
from upwell.operators.stack.workspaces.preparation import prepare


async def reconcile_workspace(workspace: Workspace, ctx: Context) -> None:
    """Start the agent and prepare it. A failure never costs the agent: the same one is tried again."""
    state = ctx.memory(AgentState)
    if workspace.status.observed_generation != workspace.metadata.generation:
        state.failures = 0
    try:
        await _converge(workspace, state, ctx)
    except (Failure, Waiting) as outcome:
        state.prepared = None
        if isinstance(outcome, Failure) and not outcome.terminal:
            state.failures += 1
            outcome.after = backoff(state.failures, cap=workspace.spec.retry_max_backoff_duration_seconds)
        raise
    state.failures = 0


async def finalize_workspace(workspace: Workspace, ctx: Context) -> None:
    """Stop the agent, which interrupts any run in it."""
    ctx.memory(AgentState).prepared = None
    await ctx.service(agent_pool).driver.stop(workspace)


async def _converge(workspace: Workspace, state: AgentState, ctx: Context) -> None:
    driver = ctx.service(agent_pool).driver
    with ctx.step("start"):
        setup = await driver.complete(await _setup_of(workspace, ctx), ctx)
        if await driver.running_digest(workspace, ctx) not in (None, setup.digest):
            state.prepared = None  # First, so that no Update starts while we look for running ones.
            await _drain(workspace, ctx)
        endpoint = await driver.start(setup, ctx)
        workspace.status.address, workspace.status.log_file = endpoint.address, endpoint.log_file
    if state.prepared != (prepared := Prepared(endpoint, setup.digest)):
        state.prepared = None
        async with connect(endpoint) as agent:
            await prepare(agent, setup, ctx)
        state.prepared = prepared


async def _setup_of(workspace: Workspace, ctx: Context) -> Setup:
    values = await read_values(workspace.spec, ctx, salt=f"{workspace.metadata.namespace}/{workspace.metadata.name}")
    backend = next((values.value_of(each) for each in values.variables if each.name == BACKEND_VARIABLE), "")
    if backend.startswith("file:") and not backend.startswith("file:///"):
        message = f"the state at {backend} would be lost with the workspace; give an absolute path, as in file:///state"
        raise Stalled("SpecInvalid", message)
    spec = replace(workspace.spec, retry_max_backoff_duration_seconds=1)  # The agent knows nothing of that field.
    return Setup(workspace, values, digest_of([workspace.metadata.uid, spec, values.revision]))


async def _drain(workspace: Workspace, ctx: Context) -> None:
    """Raise `Waiting` while an Update runs in the agent that is to be replaced."""
    # The list finds a run that an earlier operator started, and that this one has not attached to yet.
    started = any(
        update.spec.workspace_name == workspace.metadata.name and update.status.start_time and not is_complete(update)
        for update in await ctx.list(Update)
    )
    if started or ctx.service(background_runs).is_busy(workspace):
        raise Waiting("RollingUpdate", "waiting for the running Update to end before replacing the agent", after=5)
