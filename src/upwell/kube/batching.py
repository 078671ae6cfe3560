"""Handing a busy operator its answers in batches."""

import asyncio

BUSY_FROM = 3
"""While fewer requests than this are in flight, nothing is held back."""
LONGEST_HOLD = 0.05


class Batching:
    """Holds answers back until few requests are left in flight. Enter it for the length of each request.

    The same code run for a dozen answers in a row costs far less CPU than it does after a dozen wake-ups. A batch is
    held for at most twice what its first request took, so requests that hang do little harm to quick ones.
    """

    def __init__(self) -> None:
        self.enabled = False
        self._in_flight = 0
        self._released = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._in_flight += 1

    def __exit__(self, *_: object) -> None:
        self._in_flight -= 1
        if self._in_flight < BUSY_FROM:
            self._release()

    async def hold(self, took: float) -> None:
        """Wait for the batch of an answer that came after `took` seconds."""
        if self._timer is None and self.enabled and self._in_flight >= BUSY_FROM:
            self._released.clear()
            self._timer = asyncio.get_running_loop().call_later(min(2 * took, LONGEST_HOLD), self._release)
        await self.join()

    async def join(self) -> None:
        """Wait for the batch that is being held, if there is one."""
        if self._timer:
            await self._released.wait()

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._released.set()
