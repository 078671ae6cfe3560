"""Holding a Stack back until the Stacks that it needs have succeeded."""

from upwell import Context, Failure, Stalled, Waiting, parse_duration
from upwell.operators._shared import now
from upwell.operators.stack.kinds import Stack
from upwell.operators.stack.kinds.common import REQUEST_ANNOTATION
from upwell.operators.stack.kinds.stack import Prerequisite, request_of
from upwell.operators.stack.stacks.conditions import PREREQUISITE_NOT_SATISFIED
from upwell.operators.stack.stacks.sources import followed
from upwell.operators.stack.workspaces.pool import agent_pool


async def outputs_of_prerequisites(stack: Stack, ctx: Context) -> list[str]:
    """Return the revisions of the outputs that the Stack's program may read."""
    others = [await ctx.get(Stack, prerequisite.name) for prerequisite in stack.spec.prerequisites]
    return [other.status.outputs_revision for other in others if other and other.status.outputs_revision]


async def require_prerequisites(stack: Stack, commit: str | None, ctx: Context) -> None:
    """Return if the Stack may run `commit` now. A prerequisite's failure becomes a cause."""
    if cycle := await _cycle_through(stack, ctx):
        raise Stalled("SpecInvalid", f"the prerequisites form a cycle: {' -> '.join(cycle)}; remove one of them")
    reasons, causes = [], []
    for prerequisite in stack.spec.prerequisites:
        other = await ctx.get(Stack, prerequisite.name)
        shared = commit if other and followed(stack.spec) and followed(stack.spec) == followed(other.spec) else None
        if reason := await _unsatisfied(prerequisite, other, shared, ctx) if other else "does not exist":
            reasons.append(f"Stack/{prerequisite.name} {reason}")
            if other and (failure := (await ctx.inspect(other)).failure):
                causes.append(failure)
    if causes:
        raise Failure(PREREQUISITE_NOT_SATISFIED, "; ".join(reasons), causes=causes)
    if reasons:
        raise Waiting(PREREQUISITE_NOT_SATISFIED, "; ".join(reasons))


async def _unsatisfied(prerequisite: Prerequisite, other: Stack, commit: str | None, ctx: Context) -> str | None:
    """Say why `other` will not do, and ask it for a fresh run if that is all that it lacks."""
    last = other.status.last_update
    if last is None or last.state != "succeeded":
        return "has not succeeded"
    if (last.generation, last.reconcile_request) != (other.metadata.generation, request_of(other)):
        return "has not succeeded since it was last changed"
    if other.status.current_update:
        return "is running"
    if not other.status.is_true("Ready"):
        return "is not ready"
    if commit and commit != last.last_successful_commit:
        ctx.service(agent_pool).host.wake(other)  # Its next poll may be a long way off.
        return f"has yet to run {commit}"
    within = prerequisite.requirement and prerequisite.requirement.succeeded_within_duration
    if within and (now() - last.last_resync_time).total_seconds() > parse_duration(within):
        # Named after the run that is too old, so that any number of Stacks asking bring one new run.
        await ctx.api.patch(other, {"metadata": {"annotations": {REQUEST_ANNOTATION: f"after-{last.name}"}}})
        return f"has not succeeded within {within}"
    return None


async def _cycle_through(stack: Stack, ctx: Context) -> list[str] | None:
    start = stack.metadata.name
    seen, pending = {start}, [(stack, [start])]
    while pending:
        current, path = pending.pop()
        for name in (prerequisite.name for prerequisite in current.spec.prerequisites):
            if name == start:
                return [*path, name]
            if name not in seen and (other := await ctx.get(Stack, name)):
                seen.add(name)
                pending.append((other, [*path, name]))
    return None
