"""When an attempt writes status: once at its end and, if it runs long, once before (guarantees 3 and 6)."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from upwell.kube import ApiError
from upwell.model import Resource, Status
from upwell.runtime.cache.entry import Entry
from upwell.runtime.publish.draft import Draft, Report, contract_report
from upwell.runtime.publish.status_writer import decode_stored, timestamp
from upwell.runtime.schedule.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.bounds import bound
from upwell.status.capture import MULTIPLE_FAILURES, cause_of
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome, fingerprint
from upwell.status.raised import Failure
from upwell.status.text import mask_volatile

if TYPE_CHECKING:
    from upwell.runtime.reconcile.attempt import Shared

EARLY_WRITE_AFTER = 1.0
THROTTLE = 600.0
"""The least time between two writes of a failure that differs only in a time or a request id."""

_RUNNING = Cause(reason="Reconciling", message="an attempt is running", terminal=False)


class Reporter:
    """The status of one object during one attempt. Someone else's kind has none: its failures go to Events alone."""

    def __init__(self, shared: Shared, subject: Subject, entry: Entry, notes: Mapping[type, object]) -> None:
        self._shared = shared
        self._subject = subject
        self._notes = notes
        self._has_status = shared.reconciler.own_type is not None
        self._draft: Draft | None = None
        self._writing = asyncio.Lock()
        self._early_write_is_set = False
        self._early_write: asyncio.Task[None] | None = None
        self._early_outcome: Outcome | None = None
        self._waiting_since: datetime | None = None

        stored = decode_stored(entry.raw) if self._has_status else None
        self._generation = stored.metadata.generation if stored else 0
        self._start = (stored and stored.status) or {}
        if subject.unwritten:
            self._start = subject.unwritten.acceptable().onto(self._start, now=timestamp(), redactor=subject.redactor)
        try:
            self._before = msgspec.convert(self._start, Status)
        except msgspec.ValidationError:
            self._before = Status()  # Decoding the whole object reports it, and that report replaces these fields.
        self.failure = self._before.failure if self._has_status else subject.external_failure
        """The failure that stands until this attempt says otherwise."""
        if subject.announced is None and not subject.unwritten:
            subject.announced = fingerprint(self.failure)

    @property
    def _is_new_generation(self) -> bool:
        return self._before.observed_generation != self._generation

    def begin(self, obj: Resource) -> None:
        """Take the handler's copy of the object, and show it what an earlier attempt could not write."""
        if not self._has_status:
            return
        if self._subject.unwritten:
            obj.status = msgspec.convert(self._start, type(obj.status))
        self._draft = Draft(obj, self._shared.reconciler.projection, self._subject.unwritten)
        if self._is_new_generation:
            self._write_progressing_soon()

    def clear_early(self) -> None:
        """Drop the failure, and say so unless the attempt ends first."""
        self.failure = None
        self._write_progressing_soon()

    def seconds_waited(self) -> float:
        """Go on with the wait for a child that status tells of, or start one. Return how long it has lasted."""
        now = datetime.now(UTC)
        since = None if self._is_new_generation else self._before.waiting_since
        self._waiting_since = since or now
        return (now - self._waiting_since).total_seconds()

    async def save(self) -> None:
        """Write the handler's own fields, or raise."""
        if self._draft is None:
            raise Failure(
                "NoStatus", f"ctx.save() has nothing to write: {self._subject.ref.kind} is someone else's kind"
            )
        async with self._writing:
            await self._shared.writer.save(self._subject, self._draft.report(self._early_outcome, None))
        if self._subject.gone:
            raise Failure("Deleted", f"{self._subject.ref} was deleted during the attempt")

    def stop_early_writes(self) -> None:
        self._shared.alarms.cancel(self._start_early_write)

    async def keep_own_fields(self) -> None:
        """Write what the handler had set when it was interrupted, if that can be done."""
        if self._draft and not self._subject.gone:
            try:
                await self.save()
            except (ApiError, Failure, msgspec.ValidationError, UnicodeEncodeError) as error:
                logs.warning(self._subject, f"the status of an interrupted attempt was not written: {error}")

    async def finish(self, raw: Outcome, *, unexpected: BaseException | None) -> Outcome:
        """Report the attempt's outcome, and return it as it was reported."""
        early_write, self._early_write = self._early_write, None
        if early_write:
            await early_write
        outcome = self._fit(raw)
        if not self._has_status:
            self._log(outcome, unexpected)
            self._subject.external_failure = outcome.failure
            await self._shared.recorder.announce(self._subject, outcome.failure)
            return outcome
        async with self._writing:
            report, mishap = self._compose(outcome)
            outcome = report.outcome or outcome
            self._log(outcome, unexpected or mishap)
            return outcome if self._subject.gone else await self._publish(report, outcome)

    async def _publish(self, report: Report, outcome: Outcome) -> Outcome:
        """Write the report of `outcome`, and return the outcome that was written."""
        try:
            await self._shared.writer.publish(self._subject, report)
        except UnicodeEncodeError as error:  # A lone surrogate in one of the kind's own fields: only encoding finds it.
            outcome = self._with_mishap(outcome, error)
            self._log(outcome, None)
            await self._shared.writer.publish(self._subject, contract_report(self._generation, outcome))
        return outcome

    def _fit(self, raw: Outcome) -> Outcome:
        """Return `raw` redacted and bounded, in the words already stored if those say the same."""
        redactor = self._subject.redactor
        failure, waiting = (cause and bound(redactor.tree(cause)) for cause in (raw.failure, raw.waiting))
        stored, now = self._before.failure, time.monotonic()
        recent = now - self._subject.refreshed_at < THROTTLE and not self._is_new_generation
        if failure and recent and fingerprint(failure) == fingerprint(stored):
            failure = stored
        elif waiting and not failure and recent and (said := self._same_wait(waiting)):
            waiting = said
        else:
            self._subject.refreshed_at = now
        return Outcome(failure=failure, waiting=waiting, finished=raw.finished, _notes=self._notes)

    def _same_wait(self, waiting: Cause) -> Cause | None:
        said = (condition.message for condition in self._before.conditions)
        same = next((message for message in said if mask_volatile(message) == mask_volatile(waiting.message)), None)
        return None if same is None else msgspec.structs.replace(waiting, message=same)

    def _compose(self, outcome: Outcome) -> tuple[Report, Exception | None]:
        """Return the report of `outcome`. If the kind's own part of it fails, that is reported too, and returned."""
        if self._draft is None:
            return contract_report(self._generation, outcome), None
        try:
            return self._draft.report(outcome, self._waiting_since), None
        except Exception as error:
            mishap = error
        outcome = self._with_mishap(outcome, mishap)
        return self._draft.salvage(outcome, self._waiting_since, self._start), mishap

    def _with_mishap(self, outcome: Outcome, mishap: Exception) -> Outcome:
        failure = status_invalid(mishap)
        if outcome.failure:
            both = (outcome.failure, failure)
            failure = Cause(reason=MULTIPLE_FAILURES, message=outcome.failure.message, terminal=False, causes=both)
        return self._fit(replace(outcome, failure=failure))

    def _write_progressing_soon(self) -> None:
        if self._draft and not self._early_write_is_set:
            self._early_write_is_set = True
            self._shared.alarms.set(EARLY_WRITE_AFTER, self._start_early_write)

    def _start_early_write(self) -> None:
        self._early_write = asyncio.create_task(self._write_progressing())

    async def _write_progressing(self) -> None:
        assert self._draft is not None
        async with self._writing:
            self.failure = None
            outcome = Outcome(waiting=_RUNNING, finished=False, _notes=self._notes)
            try:
                report, self._early_outcome = self._draft.report(outcome, None), outcome
            except Exception as error:  # No failure yet: the handler may still put its status right.
                logs.warning(self._subject, f"while the attempt runs, {status_invalid(error).message}", error)
                report = self._draft.salvage(outcome, None, self._start)
            await self._publish(report, outcome)

    def _log(self, outcome: Outcome, unexpected: BaseException | None) -> None:
        failure = outcome.failure
        if failure is None:
            logs.debug(self._subject, f"{outcome.state}: {outcome.message}" if outcome.waiting else outcome.state)
            return
        step = f" in step {failure.step}" if failure.step else ""
        line = f"{outcome.state}{step}: {outcome.reason}: {failure.message}"
        if outcome.message not in failure.message:
            line += f" (root cause: {outcome.message})"
        is_news = self._shared.recorder.is_news(self._subject, failure) and not self._subject.unwritten
        token = logs.current_step.set(failure.step)
        (logs.warning if is_news else logs.debug)(self._subject, line, unexpected)
        logs.current_step.reset(token)


def status_invalid(mishap: Exception) -> Cause:
    """Return the failure of not being able to say how an attempt went."""
    cause = cause_of(mishap)
    message = f"cannot work out the status: {cause.message}"
    causes = () if isinstance(mishap, msgspec.ValidationError) else (cause,)  # That name would hide whose fault it is.
    return Cause(reason="StatusInvalid", message=message, terminal=False, causes=causes)
