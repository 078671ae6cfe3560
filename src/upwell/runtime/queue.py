"""The work queue: an item waits in it once, and is never handed out twice at once."""

import asyncio
import itertools
from collections.abc import Hashable
from enum import IntEnum
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Priority(IntEnum):
    """Why an object is queued. The lowest goes first, so that nobody's edit waits behind a backlog."""

    EDIT = 0
    RELATED_CHANGE = 1
    ROUTINE = 2


class Queue(Generic[T]):
    """Hands out items by priority, then in order of arrival."""

    def __init__(self) -> None:
        self._heap: asyncio.PriorityQueue[tuple[Priority, int, T]] = asyncio.PriorityQueue()
        self._waiting: dict[T, tuple[Priority, int]] = {}
        self._running: set[T] = set()
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, item: T, priority: Priority) -> None:
        """Queue `item`, or move it up. One that is running comes out again after `done`."""
        place = self._waiting.get(item)
        if place is None or priority < place[0]:
            place = self._waiting[item] = (priority, next(self._arrivals))
            if item not in self._running:
                self._heap.put_nowait((*place, item))

    async def get(self) -> T:
        """Wait for the next item. Call `done` with it afterwards."""
        while True:
            priority, arrival, item = await self._heap.get()
            if self._waiting.get(item) == (priority, arrival):  # Otherwise it moved up, and left this place behind.
                del self._waiting[item]
                self._running.add(item)
                return item

    def done(self, item: T) -> None:
        """Let `item` be handed out again."""
        self._running.remove(item)
        if place := self._waiting.get(item):
            self._heap.put_nowait((*place, item))
