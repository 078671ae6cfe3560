"""Waiting for an operator to converge, on a clock that a busy machine slows down too."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing

from upwell.objects.fields import texts_at
from upwell.testing.explore.convergence import divergence, false_readiness
from upwell.testing.explore.invariants import Invariants, reports_loop
from upwell.testing.explore.record import Key, uid
from upwell.testing.explore.rules import Breach, Breached
from upwell.testing.explore.world import World

_FIRST_POLL, _LAST_POLL = 0.02, 0.1
_PROBE_SECONDS = 0.5  # How often the clock stops until the API server has answered.
_BUSY_SHARE = 0.1  # The clock's pace while the operator has a reason to take long.
_COLLECTOR_SECONDS = 1


class Waits:
    """Every wait of a trial. All raise `Breached` as soon as an invariant is broken."""

    def __init__(self, world: World, invariants: Invariants, *, timeout: float, allow: frozenset[str]) -> None:
        self.world = world
        self.invariants = invariants
        self.timeout = timeout
        self._allow = allow
        self.expects_events = True
        """Whether no fault can have kept a deletion's Event from being recorded."""
        self.refused: list[tuple[Key, str]] = []
        """The objects, with their uids, whose status was refused in this step."""

    def fail(self, breach: Breach) -> None:
        if breach.rule not in self._allow:
            raise Breached(breach)

    async def polls(self, seconds: float, *, may_stretch: bool = True) -> AsyncIterator[None]:
        """Yield again and again for `seconds`, not counting what is lost to a slow event loop or API server."""
        world, delay, probe_at = self.world, _FIRST_POLL, seconds - _PROBE_SECONDS
        while seconds > 0:
            for process in world.processes:
                if error := await process.cause_of_death():
                    raise Breached(Breach("operator-died", f"the operator {process.name} ended with {error!r}"))
            for breach in self.invariants.breaches():
                self.fail(breach)
            if not await world.report_statuses() and world.record.is_synced:
                yield
            await asyncio.sleep(delay)
            if seconds <= probe_at:
                probe_at = seconds - _PROBE_SECONDS
                await world.cluster.client.get("v1/Namespace", world.cluster.namespace)
            seconds -= delay * (_BUSY_SHARE if may_stretch and self._is_busy() else 1)
            delay = min(delay * 1.5, _LAST_POLL)

    async def briefly(self, condition: Callable[[], object], seconds: float = 1) -> bool:
        """Wait for something that no guarantee promises, and return whether it came."""
        async for _ in self.polls(seconds, may_stretch=False):
            if condition():
                return True
        return False

    async def until_converged(self, *, unless: Callable[[], object] = bool) -> None:
        """Wait until every guarantee holds, or `unless` does."""
        breach = None
        async for _ in self.polls(self.timeout):
            if unless() or (breach := await self._first_breach()) is None:
                return
        if breach:
            raise Breached(breach)

    async def until_not_falsely_ready(self, *, unseen_kind: str = "") -> None:
        """Wait for the one promise that holds during a fault. An object that the operator cannot see is exempt."""
        breaches = []
        async for _ in self.polls(self.timeout):
            breaches = [breach for key, breach in false_readiness(self.world) if key.kind != unseen_kind]
            if not breaches or "falsely-ready" in self._allow:
                return
        if breaches:
            raise Breached(breaches[0])

    async def until_collected(self) -> None:
        """Give the garbage collector time to do its part of a deletion."""

        def is_done() -> bool:
            finalizers = (texts_at(obj, "metadata", "finalizers") for obj in self.world.parents().values())
            return not any({"orphan", "foregroundDeletion"}.intersection(each) for each in finalizers)

        await self.briefly(is_done, _COLLECTOR_SECONDS)

    async def until_quiet(self, seconds: float) -> bool:
        """Wait until the operator has changed nothing for `seconds`, and return whether it did so in time.

        They count from the end of the attempts that were under way at the last change, which may have more to write.
        """
        granted, running = self.world.main.traffic.granted, self.world.main.attempts.running
        known, under_way, since = {write.revision for write in granted}, set(running), time.monotonic()
        async for _ in self.polls(self.timeout):
            if changes := {write.revision for write in granted} - known:
                known, under_way, since = known | changes, set(running), time.monotonic()
            elif under_way:
                under_way, since = under_way & running, time.monotonic()
            elif time.monotonic() - since >= seconds:
                return True
        return False

    def _is_busy(self) -> bool:
        """Whether a handler is at work, or the runtime is waiting out a backoff or the end of a loop."""
        main = self.world.main
        is_working = bool(main.attempts.running - main.attempts.held)
        return is_working or main.traffic.is_reconnecting or any(map(reports_loop, self.world.parents().values()))

    async def _first_breach(self) -> Breach | None:
        async with aclosing(divergence(self.world)) as breaches:
            async for breach in breaches:
                if breach.rule not in self._allow:
                    return breach
        return next((breach for breach in self._missing_events() if breach.rule not in self._allow), None)

    def _missing_events(self) -> Iterator[Breach]:
        objects, traffic = self.world.record.objects, self.world.main.traffic
        for attempt, child in self.invariants.pruned if self.expects_events else ():
            parent = uid(attempt.obj)
            if uid(objects.get(attempt.key)) == parent and not traffic.has_event(parent, child.name):
                yield Breach("silent-deletion", f"{child} was deleted, and no Event on {attempt.key} says so")
        for key, refused in self.refused:
            if uid(objects.get(key)) == refused and not traffic.has_event(refused, "StatusRefused"):
                yield Breach("unreported-refusal", f"the status of {key} was refused, and no Event says so")
