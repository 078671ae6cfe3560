"""What can be wrong while an action happens. Each fault is a block around the action, and is over when that ends."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass

from upwell.kube import ApiError
from upwell.objects.fields import texts_at
from upwell.testing.explore.record import Key, is_terminating, revision, uid
from upwell.testing.explore.traffic import Write
from upwell.testing.explore.waits import Waits
from upwell.testing.explore.world import World
from upwell.testing.request import Request
from upwell.testing.waiting import eventually

NO_WAIT = "no-wait"

_FINALIZER = "testing.upwell.dev/held"
_LATE_SECONDS = 0.15
_DELIVERY_SECONDS = 0.05
_COUNTS = ("1", "2", "3", "4")


@dataclass(frozen=True)
class Fault:
    """`words` follow those of the action, with `{detail}`. `weight` is how often it is drawn."""

    words: str
    weight: int
    around: Callable[[Waits, Key, str], AbstractAsyncContextManager[None]]
    details: Callable[[World, Key], Sequence[str]] = lambda world, target: ("",)


@asynccontextmanager
async def _nothing(waits: Waits, target: Key, detail: str) -> AsyncIterator[None]:
    yield


@asynccontextmanager
async def _slow_attempt(waits: Waits, target: Key, calls: str) -> AsyncIterator[None]:
    attempts = waits.world.main.attempts
    with attempts.holding(int(calls)):
        yield
        await waits.briefly(lambda: attempts.held, 0.3)
        await waits.until_not_falsely_ready()
        # So that the operator is likely to learn of the action while it is held.
        await asyncio.sleep(_DELIVERY_SECONDS)


@asynccontextmanager
async def _mid_attempt(waits: Waits, target: Key, calls: str) -> AsyncIterator[None]:
    world = waits.world
    parent = world.related().get(target, target)
    async with _slow_attempt(waits, target, calls):
        if parent in world.parents():
            patch = {"metadata": {"annotations": {"testing.upwell.dev/wake": secrets.token_hex(4)}}}
            with suppress(ApiError):
                await world.cluster.client.patch(world.record.resource(parent), parent.name, patch)
                await waits.briefly(lambda: any(each.key == parent for each in world.main.attempts.held), 0.3)
        yield


@asynccontextmanager
async def _late_watches(waits: Waits, target: Key, kind: str) -> AsyncIterator[None]:
    world = waits.world
    world.main.traffic.delay_watches(_LATE_SECONDS, when=lambda request: world.record.key_of(request).kind == kind)
    yield
    await waits.until_converged()
    world.main.traffic.restore()


@asynccontextmanager
async def _dropped_watches(waits: Waits, target: Key, _: str) -> AsyncIterator[None]:
    waits.world.main.traffic.drop_watches()
    yield


@asynccontextmanager
async def _refused_writes(waits: Waits, target: Key, code: str) -> AsyncIterator[None]:
    traffic = waits.world.main.traffic
    traffic.refuse(int(code), when=lambda request: request.is_write, times=1 if code == "429" else 3)
    yield
    await waits.until_converged()
    traffic.restore()


@asynccontextmanager
async def _refused_status(waits: Waits, target: Key, _: str) -> AsyncIterator[None]:
    world = waits.world

    def is_status(request: Request) -> bool:
        key = world.record.key_of(request)
        if request.subresource == "status" and (attempt := world.main.attempts.finished.get(key)):
            waits.refused.append((key, uid(attempt.obj)))
        return request.subresource == "status"

    world.main.traffic.refuse(403, when=is_status, times=3)
    yield
    await waits.until_converged()
    world.main.traffic.restore()


@asynccontextmanager
async def _lost_rule(waits: Waits, target: Key, kind: str) -> AsyncIterator[None]:
    world, traffic = waits.world, waits.world.main.traffic
    earlier = len(traffic.requests)

    def is_covered(request: Request) -> bool:
        return world.record.key_of(request).kind == kind

    traffic.refuse(403, when=is_covered)
    traffic.drop_watches(when=is_covered)  # RBAC is asked when a watch begins, and each soon ends by itself.
    yield
    await waits.briefly(lambda: any(request.code == 403 for request in traffic.requests[earlier:]))
    await waits.until_not_falsely_ready(unseen_kind=kind)
    traffic.restore()


@asynccontextmanager
async def _finalizer(waits: Waits, target: Key, _: str) -> AsyncIterator[None]:
    await _set_finalizer(waits.world, target, present=True)
    try:
        yield
        await waits.until_not_falsely_ready()
    finally:
        await _set_finalizer(waits.world, target, present=False)


async def _set_finalizer(world: World, key: Key, *, present: bool) -> None:
    while (obj := await world.record.fetch(key)) and not (present and is_terminating(obj)):
        others = [each for each in texts_at(obj, "metadata", "finalizers") if each != _FINALIZER]
        metadata = {"resourceVersion": str(revision(obj)), "finalizers": others + [_FINALIZER] * present}
        try:
            resource = world.record.resource(key)
            await world.cluster.client.patch(resource, key.name, {"metadata": metadata}, namespace=key.namespace)
            break
        except ApiError as error:
            if error.code not in (404, 409):
                raise
    await eventually(lambda: world.record.has_caught_up(key))


@asynccontextmanager
async def _down(waits: Waits, target: Key, _: str) -> AsyncIterator[None]:
    await waits.world.main.stop()
    yield
    await waits.until_collected()
    await waits.world.main.start()


@asynccontextmanager
async def _crash(waits: Waits, target: Key, writes: str) -> AsyncIterator[None]:
    process, left = waits.world.main, int(writes)

    def count(_: Write) -> None:
        nonlocal left
        left -= 1
        if left == 0:
            process.kill()

    process.traffic.listeners.append(count)
    yield
    await waits.until_converged(unless=lambda: not process.is_up)
    process.traffic.listeners.remove(count)
    if not process.is_up:
        await process.stop()
        await process.start()


def _kinds(world: World, target: Key) -> list[str]:
    """Return the kinds in use, with the target's as likely to be picked as all the others together."""
    kinds = sorted({key.kind for key in (*world.parents(), *world.related())})
    return [each for kind in kinds for each in (target.kind or kind, kind)]


FAULTS = {
    "": Fault("", 8, _nothing),
    NO_WAIT: Fault("and the next step follows at once", 4, _nothing),
    "mid-attempt": Fault("while an attempt is held after call {detail} of ctx", 3, _mid_attempt, lambda *_: _COUNTS),
    "slow-attempt": Fault(
        "and the next attempt is held after call {detail} of ctx", 2, _slow_attempt, lambda *_: _COUNTS
    ),
    "late-watches": Fault("while the watch of {detail} is late", 2, _late_watches, _kinds),
    "dropped-watches": Fault("just after all watches were dropped", 1, _dropped_watches),
    "refused-writes": Fault(
        "and the next writes get {detail}", 2, _refused_writes, lambda *_: ("500", "409", "403", "429")
    ),
    "refused-status": Fault("and the next status writes get 403", 1, _refused_status),
    "lost-rule": Fault("while the operator has no RBAC rule for {detail}", 2, _lost_rule, _kinds),
    "finalizer": Fault("while someone else's finalizer is on it", 2, _finalizer),
    "down": Fault("while the operator is down", 1, _down),
    "crash": Fault("and the operator is killed after its write number {detail}", 1, _crash, lambda *_: _COUNTS[:3]),
}
