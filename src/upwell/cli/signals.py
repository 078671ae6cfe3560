"""Stopping on a signal: cleanly at the first, and at once at the second."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_until_signal(running: Callable[[], AbstractAsyncContextManager[object]]) -> None:
    """Enter `running()`, and leave it when a signal comes. One that comes while it is entered cancels the start."""
    asyncio.run(_until_signal(running))


async def _until_signal(running: Callable[[], AbstractAsyncContextManager[object]]) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    entered = signalled = False

    async def hold() -> None:
        nonlocal entered
        async with running():
            entered = True
            await stop.wait()

    def on_signal(number: int, _: FrameType | None) -> None:
        nonlocal signalled
        if signalled:
            os._exit(128 + number)
        signalled = True
        if not loop.is_closed():
            loop.call_soon_threadsafe(lambda: stop.set() if entered else task.cancel())

    task = asyncio.create_task(hold())
    for number in STOP_SIGNALS:
        # Not the loop's own handlers, which never run while a handler blocks it. `nohup` is left in force.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, on_signal)
    await asyncio.wait([task])
    if not (signalled and task.cancelled()):
        task.result()
