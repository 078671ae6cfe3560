"""The work queue: an item waits in it once, and is never handed out twice at once."""

import asyncio
import itertools
from collections.abc import Hashable
from enum import IntEnum
from functools import partial
from typing import Generic, TypeVar

from upwell.runtime.schedule.clock import Clock
from upwell.runtime.telemetry.metrics import QueueMetrics

T = TypeVar("T", bound=Hashable)


class Priority(IntEnum):
    """Why an object is queued. The lowest goes first, so that nobody's edit waits behind a backlog."""

    EDIT = 0
    RELATED_CHANGE = 1
    ROUTINE = 2


class Queue(Generic[T]):
    """Hands out items by priority, then in order of arrival."""

    def __init__(self, metrics: QueueMetrics, clock: Clock) -> None:
        self.clock = clock
        self._heap: asyncio.PriorityQueue[tuple[Priority, int, float, T]] = asyncio.PriorityQueue()
        self._waiting: dict[T, tuple[Priority, int, float, T]] = {}
        self._running: dict[T, float] = {}
        self._arrivals = itertools.count()
        self._metrics = metrics
        metrics.read_running(self._running.values(), clock.time)
        for priority in Priority:
            metrics.read_depth(priority.name.lower(), partial(self._depth, priority))

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, item: T, priority: Priority) -> None:
        """Queue `item`, or move it up. One that is running comes out again after `done`."""
        place = self._waiting.get(item)
        if place is None:
            self._metrics.added()
        if place is None or priority < place[0]:
            place = self._waiting[item] = (priority, next(self._arrivals), self.clock.time(), item)
            if item not in self._running:
                self._heap.put_nowait(place)

    async def get(self) -> T:
        """Wait for the next item. Call `done` with it afterwards."""
        while True:
            *_, queued_at, item = place = await self._heap.get()
            if self._waiting.get(item) is place:  # Otherwise it moved up, and left this place behind.
                del self._waiting[item]
                self._running[item] = now = self.clock.time()
                self._metrics.waited(now - queued_at)
                return item

    def done(self, item: T) -> None:
        """Let `item` be handed out again."""
        self._metrics.worked(self.clock.time() - self._running.pop(item))
        if place := self._waiting.get(item):
            self._heap.put_nowait(place)

    def _depth(self, priority: Priority) -> int:
        return sum(place[0] is priority for place in self._waiting.values())
