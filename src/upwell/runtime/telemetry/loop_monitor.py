"""Naming the handler that blocks the event loop, and with it every other object."""

import asyncio
import logging
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

HANDLER_TASK = "the handler "
BLOCKED_SECONDS = 1.0

log = logging.getLogger("upwell")


@contextmanager
def warning_of_blocked_loop() -> Iterator[None]:
    """Watch the running loop from a thread, which can still see what the loop is doing when that does not answer."""
    loop, loop_thread, stop = asyncio.get_running_loop(), threading.get_ident(), threading.Event()

    def watch() -> None:
        libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
        warned: set[tuple[str, int | None]] = set()
        while not stop.wait(BLOCKED_SECONDS / 2):
            answered = threading.Event()
            loop.call_soon_threadsafe(answered.set)
            culprit = asyncio.current_task(loop)
            if answered.wait(BLOCKED_SECONDS) or culprit is None or culprit is not asyncio.current_task(loop):
                continue
            frame = sys._current_frames().get(loop_thread)
            if frame and culprit.get_name().startswith(HANDLER_TASK):
                stack = traceback.extract_stack(frame)
                place = next((each for each in reversed(stack) if not each.filename.startswith(libraries)), stack[-1])
                if (place.filename, place.lineno) not in warned:
                    warned.add((place.filename, place.lineno))
                    log.warning(
                        "%s has blocked the event loop for over %gs, at %s:%s; move that call into ctx.run_blocking",
                        culprit.get_name(),
                        BLOCKED_SECONDS,
                        place.filename,
                        place.lineno,
                    )

    thread = threading.Thread(target=watch, name="upwell-loop-monitor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
