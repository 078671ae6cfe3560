"""Operators that run inside the test's own process."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from upwell.testing.request import Request


class Running:
    """Operators that `Cluster.run` has started. A user agent of their own tells their requests from others'."""

    _task: asyncio.Task[None]
    _killed: bool

    def __init__(
        self,
        serving: Callable[[], AbstractAsyncContextManager[object]],
        requests: Callable[[], Awaitable[list[Request]]],
    ) -> None:
        self._serving = serving
        self._requests = requests
        self._started = asyncio.Event()
        self._stopping = asyncio.Event()
        self._start()

    async def requests(self) -> list[Request]:
        """Return every request that these operators have made."""
        return await self._requests()

    async def writes(self) -> list[Request]:
        """Return those of the requests that asked to store or delete something."""
        return [request for request in await self.requests() if request.is_write]

    async def stop(self) -> None:
        """Shut down cleanly, and raise the error that the runtime died of, if any. A second call does nothing."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        if not self._started.is_set():
            self.kill()
        await self._wait_until_dead()
        if not self._killed:
            self._task.result()

    def kill(self) -> None:
        """Cancel the operators. Unlike a process that is killed, they still run their `finally` blocks."""
        if not self._killed and not self._task.done():
            self._killed = True
            self._task.cancel()

    def _start(self) -> None:
        self._killed = False
        # In a task of its own: a runtime that dies cancels the task that holds it, and that must not be the test.
        self._task = asyncio.create_task(self._hold())
        self._task.add_done_callback(lambda _: self._started.set())

    async def _start_again(self) -> bool:
        """Replace operators that were killed, unless the test has stopped them meanwhile."""
        if not self._stopping.is_set():
            self._started.clear()
            self._start()
            await self._wait_until_started()
        return not self._stopping.is_set()

    async def _wait_until_started(self) -> None:
        await self._started.wait()
        if self._task.done() and not self._killed:
            await self.stop()

    async def _wait_until_dead(self) -> None:
        task = self._task
        await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # Mark it as retrieved, so that asyncio does not log it.

    async def _hold(self) -> None:
        async with self._serving():
            self._started.set()
            await self._stopping.wait()
