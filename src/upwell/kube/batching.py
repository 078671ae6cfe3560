"""Handing a busy operator its answers in batches."""

import asyncio

BUSY_FROM = 3
"""While fewer requests than this are in flight, nothing is held back."""
LONGEST_HOLD = 0.05


class Batching:
    """Holds answers back until few requests are left in flight. Enter it for the length of each request.

    An answer that comes alone finds the processor's caches cold, and the same code run for a dozen in a row costs far
    less. A hold is no longer than the request took, so a few requests that hang can at most double another's time.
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
        if self.enabled and self._in_flight >= BUSY_FROM:
            loop = asyncio.get_running_loop()
            latest = loop.time() + min(took, LONGEST_HOLD)
            if self._timer is None or latest < self._timer.when():
                self._release_at(latest)
            await self._released.wait()

    async def join(self) -> None:
        """Wait for the batch that is being held, if there is one."""
        if self._timer:
            await self._released.wait()

    def _release_at(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._released.clear()
        self._timer = asyncio.get_running_loop().call_at(when, self._release)

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._released.set()
