"""A control plane on a thread of its own, so that it outlives each test's event loop and works while a test blocks."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from upwell.local import ControlPlane


@contextmanager
def in_background(plane: ControlPlane) -> Iterator[ControlPlane]:
    """Run `plane` for the length of the block. Its errors are raised in the calling thread."""
    started: Future[None] = Future()

    async def hold() -> None:
        try:
            async with plane:
                started.set_result(None)
                await asyncio.Event().wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    loop = asyncio.new_event_loop()
    task = loop.create_task(hold())
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], name="plane", daemon=True)
    thread.start()
    try:
        started.result()
        yield plane
    finally:
        with suppress(RuntimeError):  # The loop is over if the plane failed to start.
            loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
    if not task.cancelled():
        task.result()
