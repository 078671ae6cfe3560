"""Running a handler in a task of its own, so that it cannot put off its timeout (guarantee 1)."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from upwell.runtime.handler.run import Run
from upwell.runtime.reconcile.shared import Shared
from upwell.runtime.telemetry import logs
from upwell.status.capture import combine
from upwell.status.raised import Failure

_CANCELLATION_GRACE = 0.5


class Supervisor:
    """Runs one handler, and survives whatever it does."""

    def __init__(self, shared: Shared, run: Run) -> None:
        self.interrupted = False
        self._shared = shared
        self._run = run
        self._handler: asyncio.Task[BaseException | None] | None = None
        self._over = asyncio.Event()

    def interrupt(self) -> None:
        """Cancel the handler, and report no outcome: the operator is stopping, or the object has a successor."""
        if not self._run.ended:
            self.interrupted = True
            self._over.set()

    def leftover_work(self) -> dict[asyncio.Future[Any], str]:
        """Return the work that has outlived this attempt: threads, and a handler that ignores its cancellation."""
        work = {call: f"the blocking call {name}" for call, name in self._run.threads.items() if not call.done()}
        return work | {self._handler: "the cancelled handler"} if self._handler and not self._handler.done() else work

    async def supervise(self, call: Callable[[], Awaitable[None]]) -> BaseException | None:
        """Return what `call` raised, or the failure of its timeout."""
        timeout = self._shared.reconciler.timeout
        handler = self._handler = asyncio.create_task(self._handle(call), name=self._run.task_name)
        timer = asyncio.get_running_loop().call_later(timeout, self._over.set) if timeout else None
        try:
            await self._over.wait()
        finally:
            if timer:
                timer.cancel()
        if handler.done():
            return handler.result()
        if not self.interrupted:
            self._shared.metrics.timed_out()
        message = f"the handler did not finish within timeout={timeout or 0:g}"
        timed_out = Failure("Timeout", message, step=self._run.steps.innermost)
        handler.cancel()
        await asyncio.wait([handler], timeout=_CANCELLATION_GRACE)
        ending = handler.result() if handler.done() and not handler.cancelled() else None
        if ending and not self.interrupted:
            logs.debug(self._run.subject, "the handler was cancelled here", ending)
        # What failed beside the work that hung, or while cleaning up after it, is often why it hung.
        gathered = (task for tasks in self._run.gathering.values() for task in tasks)
        errors = (*(task.exception() for task in gathered if task.done() and not task.cancelled()), ending)
        others = (error for error in errors if error is not None and not isinstance(error, asyncio.CancelledError))
        return combine([timed_out, *others])

    def end(self) -> None:
        """Cancel the handler if it still runs, as when the worker itself is cancelled."""
        if self._handler and self._handler.done():
            self._handler = None  # Its error's traceback leads back here, and cycles wait long for the collector.
        elif self._handler and not self._handler.cancelling():
            self._handler.cancel()

    async def _handle(self, call: Callable[[], Awaitable[None]]) -> BaseException | None:
        try:
            await call()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # SystemExit and a stray CancelledError are failures of this object alone.
            return error
        finally:
            self._over.set()
        return None
