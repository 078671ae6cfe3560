"""Stopping on a signal: cleanly at the first, and at once at the second."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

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

    def begin_to_stop() -> None:
        nonlocal signalled
        signalled = True
        if entered:
            stop.set()
        else:
            task.cancel()

    task = asyncio.create_task(hold())
    _on_first_signal(lambda: loop.call_soon_threadsafe(begin_to_stop))
    await asyncio.wait([task])
    if not (signalled and task.cancelled()):
        task.result()


def _on_first_signal(action: Callable[[], object]) -> None:
    """Count signals in a thread: Python runs its own handlers only in the main one, which a handler may be blocking."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def count() -> None:
        signals = (number for (number,) in iter(lambda: os.read(reading, 1), b"") if number in STOP_SIGNALS)
        next(signals)
        with suppress(RuntimeError):  # The loop has closed already.
            action()
        os._exit(128 + next(signals))

    signal.set_wakeup_fd(writing)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))  # A forked worker's signals are not ours.
    threading.Thread(target=count, name="upwell-signals", daemon=True).start()
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # `nohup` is left in force.
            signal.signal(number, lambda *_: None)
