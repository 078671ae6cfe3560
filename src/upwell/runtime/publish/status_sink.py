"""When an attempt writes status: once at its end and, if it runs long, once before (guarantees 3 and 6)."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from upwell.kube import ApiError
from upwell.model import Resource, Status
from upwell.runtime.cache.entry import Entry
from upwell.runtime.declare.reconciler import Projection
from upwell.runtime.publish.draft import Draft
from upwell.runtime.publish.patcher import decode_stored
from upwell.runtime.publish.status_writer import StatusWriter, timestamp
from upwell.runtime.publish.wording import fit, log_outcome, status_invalid, together
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.cause import Cause
from upwell.status.conditions import READY
from upwell.status.outcome import Outcome, fingerprint
from upwell.status.raised import Failure
from upwell.status.report import Report, contract_report
from upwell.status.text import mask_volatile

EARLY_WRITE_AFTER = 1.0
THROTTLE = 600.0
"""The least time between two writes of a message that differs only in a time or a request id."""
_CONFIRM_AFTER = 2.0  # So that a time in whole seconds has changed.

_RUNNING = Cause(reason="Reconciling", message="an attempt is running", terminal=False)


class StatusSink:
    """The `Sink` of an operator's own kind."""

    def __init__(
        self,
        subject: Subject,
        entry: Entry,
        notes: Mapping[type, object],
        *,
        writer: StatusWriter,
        projection: Projection[Any] | None,
    ) -> None:
        self._subject = subject
        self._notes = notes
        self._writer = writer
        self._projection = projection
        self._draft: Draft | None = None
        self._writing = asyncio.Lock()
        self._early_timer: asyncio.TimerHandle | None = None
        self._early_write: asyncio.Task[None] | None = None
        self._early_outcome: Outcome | None = None
        self._waiting_since: datetime | None = None
        self._settled: Report | None = None

        stored = decode_stored(entry.raw)
        self._generation = stored.metadata.generation
        self._start = stored.status or {}
        if unwritten := subject.publication.unwritten:
            self._start = unwritten.acceptable().onto(self._start, now=timestamp(), redactor=subject.redactor)
        try:
            self._before = msgspec.convert(self._start, Status)
        except msgspec.ValidationError:
            self._before = Status()  # Decoding the whole object reports it, and that report replaces these fields.
        self.is_outdated = self._before.observed_generation != self._generation
        self.failure = self._before.failure
        subject.publication.assume_announced(self.failure)

    @property
    def says_ready(self) -> bool:
        ready = self._before.condition(READY)
        is_withdrawn = self._early_outcome is not None or self._early_timer is not None
        return ready is not None and ready.is_true and not is_withdrawn

    async def interject(self, outcome: Outcome) -> None:
        self._early_outcome = self.settle(replace(outcome, finished=False))
        self.failure = self._early_outcome.failure
        await self.publish()

    def begin(self, obj: Resource) -> None:
        unwritten = self._subject.publication.unwritten
        if unwritten:  # The handler sees what an earlier attempt could not write.
            obj.status = msgspec.convert(self._start, type(obj.status))
        self._draft = Draft(obj, self._projection, unwritten)
        if self.is_outdated:
            self._write_progressing_soon()

    def clear_early(self) -> None:
        self.failure = None
        self._write_progressing_soon()

    def waiting_since(self, now: datetime, *, anew: bool) -> datetime:
        self._waiting_since = (None if anew or self.is_outdated else self._before.waiting_since) or now
        return self._waiting_since

    async def save(self) -> None:
        assert self._draft is not None
        async with self._writing:
            await self._writer.save(self._subject, self._draft.report(self._early_outcome, None))
        if self._subject.gone:
            raise Failure("Deleted", f"{self._subject.ref} was deleted during the attempt")

    def stop_early_writes(self) -> None:
        if self._early_timer:
            self._early_timer.cancel()

    async def flush(self, *, interrupted: bool) -> None:
        early_write, self._early_write = self._early_write, None
        if early_write:
            await early_write
        if interrupted and self._draft and not self._subject.gone:
            try:
                await self.save()
            except (ApiError, Failure, msgspec.ValidationError, UnicodeEncodeError) as error:
                logs.warning(self._subject, f"the status of an interrupted attempt was not written: {error}")

    def settle(self, outcome: Outcome, *, unexpected: BaseException | None = None, throttle: bool = False) -> Outcome:
        publication, now = self._subject.publication, time.monotonic()
        own = fit(outcome, self._subject.redactor)
        own = replace(own, _notes=self._notes) if self._notes else own
        is_throttled = throttle and now - publication.worded_at < THROTTLE and not self.is_outdated
        said = self._as_stored(own) if is_throttled else None
        if publication.is_confirmed(own if said and said != own else None):
            said = None
        elif publication.unconfirmed:
            self._subject.schedule.wake_after(_CONFIRM_AFTER)
        self._settled, error = self._report(said or own)
        publication.postpone(self._report(own)[0] if said and said != own else None, THROTTLE)
        if said is None:
            publication.reworded(now)
        assert self._settled.outcome is not None
        log_outcome(self._subject, self._settled.outcome, unexpected or error)
        return self._settled.outcome

    async def publish(self) -> None:
        report = self._settled
        assert report is not None
        async with self._writing:
            if not self._subject.gone:
                await self._writer.publish(self._subject, report)
                self._writer.remember_postponed(self._subject)

    def _report(self, outcome: Outcome) -> tuple[Report, Exception | None]:
        """Return the report of `outcome`. If the kind's own part of it is broken, that is a failure too."""
        if self._draft is None:
            return contract_report(self._generation, outcome), None
        try:
            return self._draft.report(outcome, self._waiting_since), None
        except Exception as error:
            failure = together(outcome.failure, status_invalid(error))
            outcome = fit(replace(outcome, failure=failure), self._subject.redactor)
            if not self.is_outdated:  # The error may quote a time.
                outcome = self._as_stored(outcome) or outcome
            return self._draft.salvage(outcome, self._waiting_since, self._start), error

    def _as_stored(self, outcome: Outcome) -> Outcome | None:
        """Return `outcome` with the stored message, if its own differs from that only in times and ids."""
        if outcome.failure:
            stored = self._before.failure
            return replace(outcome, failure=stored) if fingerprint(outcome.failure) == fingerprint(stored) else None
        said = outcome.waiting and self._same_wait(outcome.waiting)
        return replace(outcome, waiting=said) if said else None

    def _same_wait(self, waiting: Cause) -> Cause | None:
        said = (condition.message for condition in self._before.conditions)
        same = next((message for message in said if mask_volatile(message) == mask_volatile(waiting.message)), None)
        return None if same is None else msgspec.structs.replace(waiting, message=same)

    def _write_progressing_soon(self) -> None:
        if self._draft and self._early_timer is None:
            self._early_timer = asyncio.get_running_loop().call_later(EARLY_WRITE_AFTER, self._start_early_write)

    def _start_early_write(self) -> None:
        self._early_write = asyncio.create_task(self._write_progressing())

    async def _write_progressing(self) -> None:
        assert self._draft is not None
        async with self._writing:
            self.failure = None
            outcome = Outcome(waiting=_RUNNING, finished=False, _notes=self._notes)
            try:
                report, self._early_outcome = self._draft.report(outcome, None), outcome
            except Exception as error:  # No failure yet: the handler may still correct its status.
                logs.warning(self._subject, f"while the attempt runs, {status_invalid(error).message}", error)
                report = self._draft.salvage(outcome, None, self._start)
            await self._writer.publish(self._subject, report)
