"""Timers for what is nearly always over in time, such as a request or a handler."""

import asyncio
import math
import time
from collections.abc import Callable
from contextvars import Context, copy_context


class Alarms:
    """Shares one of the loop's timers, each of which costs a dozen calls to set and to cancel.

    Every alarm is looked at when one rings, so this is for the few that are set at a time, not one for each object.
    """

    def __init__(self) -> None:
        self._due: dict[Callable[[], object], tuple[float, Context]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = math.inf

    def set(self, delay: float, call: Callable[[], object]) -> None:
        """Make `call` in `delay` seconds, in the present context, unless it is cancelled."""
        when = time.monotonic() + delay
        self._due[call] = (when, copy_context())
        if when < self._rings_at:
            self._ring_at(when)

    def cancel(self, call: Callable[[], object]) -> None:
        self._due.pop(call, None)

    def _ring_at(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(when - time.monotonic(), self._ring, context=Context())
        self._rings_at = when

    def _ring(self) -> None:
        now, self._rings_at = max(time.monotonic(), self._rings_at), math.inf
        ringing = [(call, context) for call, (when, context) in self._due.items() if when <= now]
        for call, _ in ringing:
            del self._due[call]
        if self._due:
            self._ring_at(min(when for when, _ in self._due.values()))
        for call, context in ringing:
            context.run(call)
