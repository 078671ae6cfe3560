"""Keeping one prepared agent for each Workspace."""

from msgspec.structs import replace

from upwell import Context, Failure, Stalled, Waiting
from upwell.operators._shared import digest_of
from upwell.operators.stack.connection import connect
from upwell.operators.stack.kinds import Update, Workspace
from upwell.operators.stack.kinds.common import BACKEND_VARIABLE
from upwell.operators.stack.kinds.update import is_complete
from upwell.operators.stack.references import read_secrets
from upwell.operators.stack.retries import backoff
from upwell.operators.stack.updates.runs import background_runs
from upwell.operators.stack.workspaces.driver import Setup
from upwell.operators.stack.workspaces.pool import Pool, Prepared, agent_pool
from upwell.operators.stack.workspaces.preparation import prepare


async def reconcile_workspace(workspace: Workspace, ctx: Context) -> None:
    """Start the agent and prepare it. A failure never costs the agent: the same one is tried again."""
    pool, uid = ctx.service(agent_pool), workspace.metadata.uid
    if workspace.status.observed_generation != workspace.metadata.generation:
        pool.failures.pop(uid, None)
    try:
        await _converge(workspace, pool, ctx)
    except (Failure, Waiting) as outcome:
        pool.prepared.pop(uid, None)
        if isinstance(outcome, Failure) and not outcome.terminal:
            pool.failures[uid] = pool.failures.get(uid, 0) + 1
            outcome.after = backoff(pool.failures[uid], cap=workspace.spec.retry_max_backoff_duration_seconds)
        raise
    pool.failures.pop(uid, None)


async def finalize_workspace(workspace: Workspace, ctx: Context) -> None:
    """Stop the agent, which interrupts any run in it."""
    pool = ctx.service(agent_pool)
    pool.prepared.pop(workspace.metadata.uid, None)
    pool.failures.pop(workspace.metadata.uid, None)
    await pool.driver.stop(workspace)


async def _converge(workspace: Workspace, pool: Pool, ctx: Context) -> None:
    uid = workspace.metadata.uid
    with ctx.step("start"):
        setup = await _setup_of(workspace, ctx)
        if await pool.driver.running_digest(workspace, ctx) not in (None, setup.digest):
            pool.prepared.pop(uid, None)  # First, so that no Update starts while we look for running ones.
            await _drain(workspace, ctx)
        endpoint = await pool.driver.start(setup, ctx)
        workspace.status.address = endpoint.address
    if pool.prepared.get(uid) != (prepared := Prepared(endpoint, setup.digest)):
        pool.prepared.pop(uid, None)
        async with connect(endpoint) as agent:
            await prepare(agent, setup, ctx)
        pool.prepared[uid] = prepared


async def _setup_of(workspace: Workspace, ctx: Context) -> Setup:
    secrets = await read_secrets(workspace.spec, ctx)
    backend = {variable.name: secrets.value_of(variable) for variable in workspace.spec.env}.get(BACKEND_VARIABLE)
    if not backend:
        raise Stalled("SpecInvalid", f"spec.env does not set {BACKEND_VARIABLE}; add it")
    if backend.startswith("file:") and not backend.startswith("file:///"):
        message = f"the state at {backend} would be lost with the workspace; give an absolute path, as in file:///state"
        raise Stalled("SpecInvalid", message)
    spec = replace(workspace.spec, retry_max_backoff_duration_seconds=1)  # The agent knows nothing of that field.
    return Setup(workspace, secrets, digest_of([workspace.metadata.uid, spec, secrets.revision]))


async def _drain(workspace: Workspace, ctx: Context) -> None:
    """Raise `Waiting` while an Update runs in the agent that is to be replaced."""
    # The list finds a run that an earlier operator started, and that this one has not attached to yet.
    started = any(
        update.spec.workspace_name == workspace.metadata.name and update.status.start_time and not is_complete(update)
        for update in await ctx.list(Update)
    )
    if started or ctx.service(background_runs).is_busy(workspace):
        raise Waiting("RollingUpdate", "waiting for the running Update to end before replacing the agent", after=5)
