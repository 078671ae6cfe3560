"""One attempt at one object: run its handler, whatever that does, and report how it went."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import structs

from upwell.diagnose.sources.live import LiveSource
from upwell.kube.alarms import Alarms
from upwell.model import Resource
from upwell.runtime.cache.entry import Entry
from upwell.runtime.cache.store import Store
from upwell.runtime.cache.stores import Cache
from upwell.runtime.declare.operator import Reconciler
from upwell.runtime.handler.child_health import Judge
from upwell.runtime.handler.children import Children
from upwell.runtime.handler.context import Context
from upwell.runtime.handler.host import Host
from upwell.runtime.handler.reads import Reads
from upwell.runtime.process.loop_monitor import HANDLER_TASK
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.reporter import Reporter, status_invalid
from upwell.runtime.publish.status_writer import Writer
from upwell.runtime.reconcile.conclusion import DEADLINE_EXCEEDED, failure_of, overdue, wait_for
from upwell.runtime.schedule.subject import Subject, backoff_delay
from upwell.runtime.telemetry import logs
from upwell.runtime.telemetry.metrics import ControllerMetrics
from upwell.status.capture import cause_of, cause_with_steps, combine, unexpected_in, waiting_in
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome
from upwell.status.raised import Failure, Stalled, Waiting

_CANCELLATION_GRACE = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Shared:
    """What all attempts at one kind have in common."""

    reconciler: Reconciler
    store: Store
    cache: Cache
    source: LiveSource
    writer: Writer
    recorder: Recorder
    host: Host
    metrics: ControllerMetrics
    alarms: Alarms = field(default_factory=Alarms)


class Attempt:
    """Runs once. `Context` is the handler's view of it."""

    def __init__(self, shared: Shared, subject: Subject, entry: Entry) -> None:
        self.shared = shared
        self.subject = subject
        self.reads = Reads(subject, shared.cache, shared.reconciler.rights)
        self.children = Children(subject, shared.cache, shared.reconciler, self.reads)
        self.ended = False
        self.notes: dict[type, object] = {}
        self.wake_after: list[float] = []
        self.open_steps: list[str] = []
        self.threads: list[asyncio.Future[Any]] = []
        self.gathering: dict[int, Sequence[asyncio.Future[Any]]] = {}
        """The tasks of each `ctx.gather` that has not come to its end."""
        self._entry = entry
        self._header = entry.header
        finalize = shared.reconciler.finalize if self._header.deletion_timestamp else None
        self._function = finalize or shared.reconciler.handler
        self.task_name = f"{HANDLER_TASK}{getattr(self._function, '__name__', '')}, on {subject},"
        self._status = Reporter(shared, subject, entry, self.notes)
        self.judge = Judge(subject, shared.cache, shared.source, self._status.failure)
        self._failed_steps: dict[int, tuple[BaseException, str]] = {}
        self._handler: asyncio.Task[BaseException | None] | None = None
        self._over = asyncio.Event()
        self._interrupted = False

    async def run(self) -> None:
        """Run the handler, report the outcome, and set the time of the next attempt."""
        began = time.monotonic()
        try:
            error = await self._supervise()
        finally:
            self._end()
        if self._interrupted:
            await self._status.keep_own_fields()
            return
        try:
            await self.judge.catch_up()
            outcome = self._conclude(error)
            if self._header.deletion_timestamp and outcome.state == "ready":
                outcome = await self._release()
            unexpected = None if error is None else unexpected_in(error)
            outcome = await self._status.finish(outcome, unexpected=unexpected)
        except Exception as mishap:  # Such as a malformed `Cause`. The old status, which may say ready, must not stand.
            error = unexpected = mishap
            outcome = await self._status.finish(Outcome(failure=status_invalid(mishap)), unexpected=mishap)
        self._failed_steps.clear()  # As in `_end`.
        self._schedule(outcome, error)
        metrics, subject = self.shared.metrics, self.subject
        if unexpected is not None:
            metrics.panicked()
        metrics.attempted(outcome, time.monotonic() - began, timed=bool(self.wake_after))
        subject.counted_as = metrics.failing(subject.counted_as, None if subject.gone else outcome.failure)

    def interrupt(self) -> None:
        """Cancel the handler, and report no outcome: the operator is stopping, or the object has a successor."""
        if not self.ended:
            self._interrupted = True
            self._over.set()

    def stragglers(self) -> list[asyncio.Future[Any]]:
        """Return the work that has outlived this attempt: threads, and a handler that ignores its cancellation."""
        return [work for work in (self._handler, *self.threads) if work and not work.done()]

    async def save(self) -> None:
        await self._status.save()

    def step_failed(self, name: str, error: BaseException) -> None:
        self._failed_steps.setdefault(id(error), (error, name))  # The innermost step. Holding `error` keeps its id.

    def step_passed(self, name: str) -> None:
        failure = self._status.failure
        if failure and failure.step == name and not self.ended and not self._may_fail_again(failure):
            self._status.clear_early()

    def _may_fail_again(self, failure: Cause) -> bool:
        """Whether the step of `failure`, one block of which has passed, could still end this attempt as it did."""
        step = failure.step
        if self.open_steps.count(step or "") > 1 or any(name == step for _, name in self._failed_steps.values()):
            return True
        is_overdue = failure.reason == DEADLINE_EXCEEDED
        children = (child for child in self.judge.counted if child.step == step)
        return any(child.health.failure or (is_overdue and child.is_awaited) for child in children)

    async def _supervise(self) -> BaseException | None:
        """Return what the handler raised. It has a task of its own, so that it cannot put off its timeout."""
        timeout = self.shared.reconciler.timeout
        handler = self._handler = asyncio.create_task(self._handle(), name=self.task_name)
        if timeout:
            self.shared.alarms.set(timeout, self._over.set)
        try:
            await self._over.wait()
        finally:
            self.shared.alarms.cancel(self._over.set)
        if handler.done():
            return handler.result()
        if not self._interrupted:
            self.shared.metrics.timed_out()
        timed_out = Failure("Timeout", f"the handler did not finish within timeout={timeout or 0:g}")
        timed_out.step = self.open_steps[-1] if self.open_steps else None
        handler.cancel()
        await asyncio.wait([handler], timeout=_CANCELLATION_GRACE)
        ending = handler.result() if handler.done() and not handler.cancelled() else None
        if ending and not self._interrupted:
            logs.debug(self.subject, "the handler was cancelled here", ending)
        # What failed beside the work that hung, or while cleaning up after it, is often why it hung.
        tasks = (task for tasks in self.gathering.values() for task in tasks if task.done() and not task.cancelled())
        errors = (*(task.exception() for task in tasks), ending)
        others = (error for error in errors if error is not None and not isinstance(error, asyncio.CancelledError))
        return combine([timed_out, *others])

    async def _handle(self) -> BaseException | None:
        try:
            obj = self._decode()
            await self._claim(obj)
            await self._function(obj, Context(self))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # SystemExit and a stray CancelledError are failures of this object alone.
            return error
        finally:
            self._over.set()
        return None

    def _decode(self) -> Any:
        kind = self.shared.reconciler.kind
        if isinstance(kind, str):
            return self.reads.decode(self.shared.store, self._entry)
        try:
            obj = msgspec.json.decode(self._entry.raw, type=kind)
        except msgspec.ValidationError as error:
            if "`$.status" in str(error):  # Retried, since whoever mends a status does not wake its object.
                raise Failure("StatusInvalid", f"the status does not decode: {error}") from None
            raise Stalled("SpecInvalid", f"the spec does not decode: {error}") from None
        self._status.begin(obj)
        return obj

    async def _claim(self, obj: Resource | dict[str, Any]) -> None:
        finalizer = self.shared.reconciler.finalizer
        if finalizer is None or finalizer in (self._header.finalizers or ()):
            return
        header = await self.shared.writer.set_finalizer(self.subject, finalizer, present=True)
        if header is None or finalizer not in (header.finalizers or ()):
            raise Waiting("Deleting", "the object was deleted before its first attempt")
        finalizers, version = list(header.finalizers or ()), header.resource_version
        if isinstance(obj, Resource):
            obj.metadata = structs.replace(obj.metadata, finalizers=finalizers, resource_version=version)
        else:
            obj["metadata"] |= {"finalizers": finalizers, "resourceVersion": version}

    async def _release(self) -> Outcome:
        try:
            header = await self.shared.writer.set_finalizer(
                self.subject, self.shared.reconciler.finalizer or "", present=False
            )
        except Failure as error:
            return Outcome(failure=cause_of(error))
        if header is None or not header.finalizers:
            self.subject.close()
        return Outcome(waiting=Cause(reason="Finalized", message="waiting for other finalizers", terminal=False))

    def _end(self) -> None:
        self.ended = True
        self._status.stop_early_writes()
        self.subject.keep_reads(self.reads.queries)
        if self._handler and self._handler.done():
            self._handler = None  # Its error's traceback leads back here, and cycles wait long for the collector.
        elif self._handler and not self._handler.cancelling():
            self._handler.cancel()

    def _conclude(self, error: BaseException | None) -> Outcome:
        children = self.judge.counted
        wait = waiting_in(error)
        raised = cause_with_steps(error, self._step_of) if error is not None and wait is None else None
        failure, waiting = failure_of(raised, children), wait_for(children)
        deadline = self.shared.reconciler.deadline
        if waiting and deadline:
            left = deadline - self._status.seconds_waited()
            if left > 0:
                self.wake_after.append(left)
            else:
                failure = failure or overdue(children, deadline)
        if wait:
            step = self._step_of(wait)
            waiting = Cause(reason=str(wait.reason), message=str(wait.message), terminal=False, step=step)
            failure = failure or (self._status.failure if wait.keep_failure else None)
        return Outcome(failure=failure, waiting=waiting)

    def _step_of(self, error: BaseException) -> str | None:
        return self._failed_steps.get(id(error), (error, None))[1]

    def _schedule(self, outcome: Outcome, error: BaseException | None) -> None:
        subject, reconciler = self.subject, self.shared.reconciler
        subject.failures = subject.failures + 1 if outcome.failure else 0
        ending = waiting_in(error) or error
        asked = ending.after if isinstance(ending, Failure | Waiting) else None
        if asked is not None:
            self.wake_after.append(asked)
        delays: list[float | None] = [*self.wake_after]
        if outcome.state == "retrying" and (asked is None or isinstance(ending, Waiting)):
            delays.append(backoff_delay(subject.failures, *reconciler.backoff))
        elif outcome.failure is None:
            delays.append(reconciler.resync)
        if known := [delay for delay in delays if delay is not None]:
            subject.wake_after(min(known))
        if not subject.gone:
            subject.lookout = self.judge.keep_looking(outcome.failure)
