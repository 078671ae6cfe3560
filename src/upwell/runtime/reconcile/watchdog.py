"""Withdrawing Ready when the attempt that would do so is slow, or cannot start (guarantee 4)."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from itertools import islice, takewhile

from upwell.runtime.cache.entry import Key
from upwell.runtime.state.subject import Doubt, Subject
from upwell.runtime.telemetry import logs

GRACE = 0.75
"""The seconds that an attempt has to update the status, before the watchdog does."""
_TICK = 0.25
_MOST_CHECKS = 32

Check = Callable[[Subject, set[Doubt]], Awaitable[bool]]


class Watchdog:
    """Runs `check`, outside the workers, on each object whose Ready has been in doubt for `GRACE` seconds.

    `check` returns False to be run again a moment later.
    """

    def __init__(self, check: Check) -> None:
        self._check = check
        self._loop = asyncio.get_running_loop()
        self._doubted: dict[Subject, tuple[float, set[Doubt]]] = {}
        self._checks: dict[Key, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._is_running = False

    def start(self) -> None:
        self._is_running = True

    def stop(self) -> None:
        self._is_running = False
        for pending in (self._timer, *self._checks.values()):
            if pending:
                pending.cancel()

    def doubt(self, subject: Subject, about: Doubt | None = None) -> None:
        """Check `subject` soon, unless `clear` comes first."""
        if not self._is_running:
            return
        if subject not in self._doubted:
            self._doubted[subject] = (self._loop.time() + GRACE, set())
        if about:
            self._doubted[subject][1].add(about)
        if self._timer is None:  # One timer for all: nearly every doubt is cleared within milliseconds.
            self._timer = self._loop.call_later(_TICK, self._tick, context=contextvars.Context())

    def clear(self, subject: Subject) -> None:
        """Note that an attempt is about to take every change so far into account."""
        self._doubted.pop(subject, None)

    def running_check(self, key: Key) -> asyncio.Task[None] | None:
        """Return the check that is under way, whose write must not land after that of a later attempt."""
        return self._checks.get(key)

    def _tick(self) -> None:
        self._start_due_checks()
        self._timer = self._loop.call_later(_TICK, self._tick) if self._doubted else None

    def _start_due_checks(self) -> None:
        now = self._loop.time()
        due = takewhile(lambda subject: self._doubted[subject][0] <= now, self._doubted)  # They are in that order.
        free = (subject for subject in due if subject.key not in self._checks)
        for subject in list(islice(free, _MOST_CHECKS - len(self._checks))):
            if subject.key not in self._checks:  # An object and its successor have one key.
                self._checks[subject.key] = asyncio.create_task(self._run(subject, self._doubted.pop(subject)[1]))

    async def _run(self, subject: Subject, doubts: set[Doubt]) -> None:
        logs.current_subject.set(subject)
        try:
            if not subject.gone and not await self._check(subject, doubts):
                for about in (None, *doubts):
                    self.doubt(subject, about)
        except Exception as error:
            logs.error(subject, "the runtime failed to check that it is still ready; please report this", error)
        finally:
            del self._checks[subject.key]
        self._start_due_checks()
