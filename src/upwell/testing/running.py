"""Operators that run inside the test's own process."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from upwell.kube import Client
from upwell.testing.audit import Request


class Running:
    """Operators at work. Their client has a user agent of its own, so that their requests can be told apart."""

    def __init__(
        self,
        client: Client,
        serving: AbstractAsyncContextManager[object],
        requests: Callable[[], Awaitable[list[Request]]],
    ) -> None:
        self._requests = requests
        self._started = asyncio.Event()
        self._stopping = asyncio.Event()
        # In a task of its own: a runtime that dies cancels the task that holds it, and that must not be the test.
        self._task: asyncio.Task[None] | None = asyncio.create_task(self._hold(client, serving))
        self._task.add_done_callback(lambda _: self._started.set())

    async def requests(self) -> list[Request]:
        """Return every request that these operators have made."""
        return await self._requests()

    async def writes(self) -> list[Request]:
        """Return those of the requests that asked to store or delete something."""
        return [request for request in await self.requests() if request.is_write]

    async def stop(self) -> None:
        """Shut down cleanly, and raise the error that the runtime died of, if any. A second call does nothing."""
        task, self._task = self._task, None
        if task is None:
            return
        self._stopping.set()
        if not self._started.is_set():
            task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def _wait_until_started(self) -> None:
        await self._started.wait()
        if self._task and self._task.done():
            await self.stop()

    async def _hold(self, client: Client, serving: AbstractAsyncContextManager[object]) -> None:
        async with client, serving:
            self._started.set()
            await self._stopping.wait()
