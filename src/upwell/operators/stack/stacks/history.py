"""Collecting a Stack's old Updates."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from upwell import Context, parse_duration
from upwell.operators._shared import controller_uid, now
from upwell.operators.stack.kinds import Stack, Update
from upwell.operators.stack.kinds.update import error_of, is_complete
from upwell.operators.stack.stacks.manifests import STACK_LABEL

KEPT = 10


async def collect_updates(stack: Stack, ctx: Context) -> None:
    """Delete the Updates whose time has come, and come back for the next."""
    listed = await ctx.list(Update, labels={STACK_LABEL: stack.metadata.name})
    own = [update for update in listed if controller_uid(update) == stack.metadata.uid]
    in_use = {entry.name for entry in (stack.status.current_update, stack.status.last_update) if entry}
    time = now()
    for update, expiry in expiries(own, in_use):
        if expiry is None or expiry <= time:
            await ctx.api.delete(update)
        else:
            ctx.wake_after((expiry - time).total_seconds())


def expiries(updates: Iterable[Update], in_use: Collection[str]) -> list[tuple[Update, datetime | None]]:
    """Return the Updates that may go, and when. None is at once, for one that is not among the newest `KEPT`."""
    complete = [update for update in updates if is_complete(update) and not update.metadata.deletion_timestamp]
    complete.sort(key=lambda update: update.metadata.name, reverse=True)  # A name ends in its time.
    # Its Secret holds the outputs that the Stack shows.
    last_good = next((update for update in complete if update.spec.type == "up" and error_of(update) is None), None)
    found: list[tuple[Update, datetime | None]] = []
    for position, update in enumerate(complete):
        ended, ttl = update.status.end_time, update.spec.ttl_after_completed
        if update is last_good or update.metadata.name in in_use:
            continue
        if position >= KEPT:
            found.append((update, None))
        elif ended and ttl is not None:
            found.append((update, ended + timedelta(seconds=parse_duration(ttl))))
    return found
