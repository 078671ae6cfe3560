"""One attempt at one object: run its handler, whatever that does, and report how it went."""

import time
from collections.abc import Collection
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import structs

from upwell.model import Resource
from upwell.runtime.cache.entry import Entry, Header
from upwell.runtime.handler.children.orphaning import ORPHANING_ANNOTATION, is_recorded
from upwell.runtime.handler.conclusion import Judged, failure_of, overdue, seconds_left, wait_for, with_unpruned
from upwell.runtime.handler.context import Context
from upwell.runtime.handler.decoding import whole
from upwell.runtime.handler.run import Run
from upwell.runtime.publish.wording import status_invalid, together
from upwell.runtime.reconcile.leftovers import STILL_RUNNING, Leftovers
from upwell.runtime.reconcile.shared import Shared
from upwell.runtime.reconcile.supervisor import Supervisor
from upwell.runtime.schedule.loops import RECONCILE_LOOP, Activity, Brake
from upwell.runtime.schedule.own_writes import Change
from upwell.runtime.state.subject import Doubt, Subject
from upwell.runtime.telemetry.loop_monitor import HANDLER_TASK
from upwell.status.capture import cause_of, cause_with_steps, unexpected_in, waiting_in
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome
from upwell.status.raised import Failure, Stalled, Waiting

_NO_DELAY = 0.005
_NEVER_KEPT = frozenset({RECONCILE_LOOP, STILL_RUNNING})
"""The runtime alone knows whether these still hold."""


class Attempt:
    """Runs once. One that is not run can still correct the status, without the handler."""

    def __init__(
        self,
        shared: Shared,
        subject: Subject,
        entry: Entry,
        header: Header | None = None,
        causes: Collection[Change] = (),
    ) -> None:
        self._shared = shared
        self._causes = causes
        self._subject = subject
        self._target = (shared.feed.store, subject.key)
        self._entry = entry
        self._header = header or entry.header
        self._function = shared.reconciler.function_for(self._header.deletion_timestamp, self._header.finalizers)
        task_name = f"{HANDLER_TASK}{getattr(self._function, '__name__', '')}, on {subject},"
        notes: dict[type, object] = {}
        self._sink = shared.sink_for(subject, entry, notes)
        self._run = Run(shared, subject, self._header, self._sink, notes, task_name=task_name)
        self.supervisor = Supervisor(shared, self._run)
        self._has_begun = False

    async def run(self) -> None:
        """Run the handler, report the outcome, and set the time of the next attempt."""
        began, self._has_begun = time.monotonic(), True
        try:
            error = await self.supervisor.supervise(self._call_handler)
        finally:
            self._run.end()
            self._sink.stop_early_writes()
            self.supervisor.end()
        await self._sink.flush(interrupted=self.supervisor.interrupted)
        if self.supervisor.interrupted:
            return
        brake = self._brake(error, began)
        try:
            await self._run.judge.catch_up()
            outcome = self._conclude(error)
            if self._header.deletion_timestamp and outcome.state == "ready":
                outcome = await self._remove_finalizer()
            if brake and brake.failure:
                outcome = Outcome(failure=together(brake.failure, outcome.failure), waiting=outcome.waiting)
            unexpected = None if error is None else unexpected_in(error)
            outcome = self._sink.settle(outcome, unexpected=unexpected, throttle=not self._causes)
        except Exception as invalid:  # Such as a malformed `Cause`. The old status, which may say ready, must go.
            error = unexpected = invalid
            outcome = self._sink.settle(Outcome(failure=status_invalid(invalid)), unexpected=invalid)
        self._run.steps.forget_errors()
        before = self._shared.feed.store.entries.get(self._subject.key)
        await self._sink.publish()
        wrote_status = self._shared.feed.store.entries.get(self._subject.key) is not before
        self._shared.loops.ended(self._target, time.monotonic(), wrote_status=wrote_status)
        self._schedule(outcome, error)
        if brake:
            self._subject.schedule.brake(brake, self._shared.reconciler.backoff)
        metrics, subject = self._shared.metrics, self._subject
        if unexpected is not None:
            metrics.panicked()
        metrics.attempted(outcome, time.monotonic() - began, timed=bool(self._run.wake_after))
        metrics.failing(subject.uid, None if subject.gone else outcome.failure)

    @property
    def is_concluding(self) -> bool:
        """Whether the handler has ended, so that the outcome is on its way."""
        return self._run.ended

    async def recheck_children(self, doubts: Collection[Doubt]) -> None:
        """Withdraw Ready now if a child is not ready: one that the handler has judged, or that Ready rests on."""
        if not self._sink.says_ready or self._sink.is_outdated:
            return
        children = await self._doubted_children(doubts)
        failure, waiting = self._with_daemons(failure_of(None, children), wait_for(children))
        outcome = Outcome(failure=failure, waiting=waiting)
        if outcome.state != "ready":
            await self.interject(outcome)

    async def withdraw_ready(self, outcome: Outcome) -> None:
        """Show `outcome` now, if Ready is shown."""
        if self._sink.says_ready:
            await self.interject(outcome)

    async def report_held_up(self, leftovers: Leftovers, doubts: Collection[Doubt]) -> bool:
        """Report why this attempt cannot start, unless the status has a failure. Return False to be called again."""
        if self._sink.is_outdated or (self._sink.failure is None and leftovers.is_overdue):
            await self.interject(Outcome(failure=failure_of(leftovers.failure(), await self._doubted_children(doubts))))
        return self._sink.failure is not None or leftovers.is_overdue

    async def interject(self, outcome: Outcome) -> None:
        """Show `outcome` now, unless the handler's own is on its way."""
        if not self._has_begun:
            with suppress(Exception):  # The projection needs the object. The contract's fields do not.
                self._decode()
            self._sink.stop_early_writes()
        if not self.is_concluding:
            await self._sink.interject(outcome)

    async def _doubted_children(self, doubts: Collection[Doubt]) -> list[Judged]:
        judge, changed = self._run.judge, {doubt.ref for doubt in doubts}
        steps = dict.fromkeys(doubt.ref for doubt in doubts if doubt.was_counted)
        steps |= {child.ref: child.step for child in judge.counted if not child.is_ready or child.ref in changed}
        return [await judge.current(ref, step) for ref, step in steps.items()]

    async def _call_handler(self) -> None:
        obj: Any = None
        with nullcontext() if self._function else suppress(Failure):  # The runtime's own cleanup needs no spec.
            obj = self._decode()
        if not self._header.deletion_timestamp:
            self._shared.reconciler.selection.accepts(obj)  # If `when` raises, that is this object's failure.
            await self._add_finalizer(obj)
        if daemons := self._shared.daemons:
            daemons.start(self._shared, self._subject, None if self._sink.is_outdated else self._sink.failure)
            if self._header.deletion_timestamp:
                await daemons.stopped(self._subject.key)
        if self._subject.orphaning and not is_recorded(self._header):
            await self._shared.patcher.annotate(self._subject, ORPHANING_ANNOTATION, self._subject.uid)
        if self._run.has_record:
            await self._run.jobs.settle()
        if self._function:
            await self._function(obj, Context(self._run))
        await self._run.clean_up()

    def _decode(self) -> Any:
        kind = self._shared.reconciler.kind
        if isinstance(kind, str):
            return self._run.reads.decode(self._shared.feed.store, self._entry)
        if self._subject.ref.kind == "Secret":
            self._subject.learn_secrets(self._shared.feed.store.decode(self._entry))
        try:
            obj = whole(self._shared.feed.store, self._entry, kind)
        except msgspec.ValidationError as error:
            if "`$.status" in str(error):  # Retried, since whoever corrects a status does not wake its object.
                raise Failure("StatusInvalid", f"the status does not decode: {error}") from None
            raise Stalled("SpecInvalid", f"the spec does not decode: {error}") from None
        self._sink.begin(obj)
        return obj

    async def _add_finalizer(self, obj: Resource | dict[str, Any]) -> None:
        finalizer, present = self._shared.reconciler.finalizer, self._header.finalizers or ()
        drained = [each for each in self._shared.reconciler.drains if each in present and each != finalizer]
        if not drained and (finalizer is None or finalizer in present):
            return
        header = await self._shared.patcher.swap_finalizers(self._subject, add=finalizer, remove=drained)
        if header is None or (finalizer and finalizer not in (header.finalizers or ())):
            raise Waiting("Deleting", "the object was deleted before its first attempt")
        finalizers, version = list(header.finalizers or ()), header.resource_version
        if isinstance(obj, Resource):
            obj.metadata = structs.replace(obj.metadata, finalizers=finalizers, resource_version=version)
        else:
            obj["metadata"] |= {"finalizers": finalizers, "resourceVersion": version}

    async def _remove_finalizer(self) -> Outcome:
        entry = self._shared.feed.store.entries.get(self._subject.key, self._entry)
        ours = sorted(self._shared.reconciler.finalizers.intersection(entry.header.finalizers or ()))
        try:
            header = await self._shared.patcher.swap_finalizers(self._subject, remove=ours)
        except Failure as error:
            return Outcome(failure=cause_of(error))
        if header is None or not header.finalizers:
            self._subject.close()
        return Outcome(waiting=Cause(reason="Finalized", message="waiting for other finalizers", terminal=False))

    def _conclude(self, error: BaseException | None) -> Outcome:
        children, step_of = self._run.judge.counted, self._run.steps.step_of
        before = self._subject.awaited
        self._subject.awaits(tuple(child.ref for child in children if not child.is_ready))
        wait = waiting_in(error)
        raised = cause_with_steps(error, step_of) if error is not None and wait is None else None
        failure, waiting = failure_of(raised, children), wait_for(children)
        deadline = self._shared.reconciler.deadline
        if waiting and deadline:
            now = datetime.now(UTC)
            # The wait begins anew when all that it was for has become ready, and the handler has gone on to others.
            is_over = bool(before) and set(before) <= {child.ref for child in children if child.is_ready}
            since = self._sink.waiting_since(now, anew=is_over)
            awaited = [child for child in children if child.is_awaited]
            left = [seconds_left(child, deadline, waiting_since=since, now=now) for child in awaited]
            self._run.wake_after += [seconds for seconds in left if seconds > 0]
            if late := [child for child, seconds in zip(awaited, left, strict=True) if seconds <= 0]:
                failure = failure or overdue(late, deadline)
        failure, waiting = self._with_daemons(failure, waiting)
        if wait:
            waiting = Cause(reason=str(wait.reason), message=str(wait.message), terminal=False, step=step_of(wait))
        if unpruned := self._run.unpruned:
            failure, waiting = (with_unpruned(cause, unpruned, children) for cause in (failure, waiting))
        if wait:
            standing = self._sink.failure
            if wait.keep_failure and standing and standing.root_cause.reason not in _NEVER_KEPT:
                failure = failure or standing
        return Outcome(failure=failure, waiting=waiting)

    def _with_daemons(self, failure: Cause | None, waiting: Cause | None) -> tuple[Cause | None, Cause | None]:
        if self._shared.daemons is None:
            return failure, waiting
        theirs = self._shared.daemons.outcome(self._subject)
        return together(failure, theirs.failure) if theirs.failure else failure, waiting or theirs.waiting

    def _brake(self, error: BaseException | None, began: float) -> Brake | None:
        loops, fights, own_writes = self._shared.loops, self._shared.fights, self._run.own_writes
        writes, wait = own_writes.writes if own_writes else (), waiting_in(error)
        is_tracked = self._target in loops or self._target in fights
        if not (is_tracked or self._causes or wait or self._run.wake_after or len(writes) > 1):
            return None
        delays = [*self._run.wake_after, wait.after] if wait and wait.after is not None else self._run.wake_after
        at_once = bool(delays) and (error is None or wait is not None) and min(delays) < _NO_DELAY
        activity = Activity(self._causes, writes, began, at_once)
        now = time.monotonic()
        loop = loops.judge(self._target, activity, now)
        return fights.judge(self._target, activity, now) or loop

    def _schedule(self, outcome: Outcome, error: BaseException | None) -> None:
        subject, reconciler = self._subject, self._shared.reconciler
        ending = waiting_in(error) or error
        asked = ending.after if isinstance(ending, Failure | Waiting) else None
        if asked is not None:
            self._run.wake_after.append(asked)
        if outcome.failure:
            retry = outcome.state == "retrying" and (asked is None or isinstance(ending, Waiting))
            subject.schedule.failed(reconciler.backoff, asked=self._run.wake_after, retry=retry)
        else:
            subject.schedule.succeeded(asked=[*self._run.wake_after, *filter(None, [reconciler.resync])])
        if not subject.gone:
            subject.poll_with(self._run.judge.start_polling(outcome.failure))
