"""Work that has outlived its attempt: a blocking call's thread, or a handler that ignores its cancellation."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from upwell.status.cause import Cause

STILL_RUNNING = "StillRunning"
PATIENCE = 5.0
"""How long an object stays ready while such work keeps an attempt from starting."""


class Leftovers:
    """Holds up every attempt at one name, a successor's too, so that the same work never runs twice at once."""

    def __init__(self, work: Mapping[asyncio.Future[Any], str], on_end: Callable[[], object]) -> None:
        self._work = work
        self._began = time.monotonic()
        self._all = asyncio.gather(*work, return_exceptions=True)
        self._all.add_done_callback(lambda _: on_end())

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self._began >= PATIENCE

    def failure(self) -> Cause:
        """Return why no attempt starts."""
        names = ", ".join(dict.fromkeys(name for future, name in self._work.items() if not future.done()))
        message = (
            f"no attempt can start until {names}, from an earlier one, has ended; a restart of the operator ends it"
        )
        return Cause(reason=STILL_RUNNING, message=message, terminal=False)
