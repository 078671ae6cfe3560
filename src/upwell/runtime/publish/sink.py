"""The seam between an attempt and wherever its outcome is shown."""

from datetime import datetime
from typing import Protocol

from upwell.model import Resource
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.wording import fit, log_outcome
from upwell.runtime.state.subject import Subject
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome
from upwell.status.raised import Failure


class Sink(Protocol):
    """Takes the outcome and the status fields of one attempt. It ends with `settle` and then `publish`."""

    failure: Cause | None
    """The failure that stands until this attempt says otherwise."""

    @property
    def says_ready(self) -> bool:
        """Whether Ready is shown, or is about to be, and nothing of this attempt's is going to withdraw it."""

    @property
    def is_outdated(self) -> bool:
        """Whether what is shown is about an earlier generation."""

    async def interject(self, outcome: Outcome) -> None:
        """Show `outcome` now, though the handler has not ended, or has not begun."""

    def begin(self, obj: Resource) -> None:
        """Take the handler's copy of the object, before the handler runs."""

    def clear_early(self) -> None:
        """Clear the previous attempt's failure, and write that unless this attempt ends first."""

    def waiting_since(self, now: datetime, *, anew: bool) -> datetime:
        """Go on with the wait for children that is on record, unless it begins `anew`. Return when it began."""

    async def save(self) -> None:
        """Write the handler's own fields now, or raise."""

    def stop_early_writes(self) -> None:
        """Note that the handler has ended."""

    async def flush(self, *, interrupted: bool) -> None:
        """Wait for an early write. If the handler was interrupted, write its own fields, as no outcome follows."""

    def settle(self, outcome: Outcome, *, unexpected: BaseException | None = None, throttle: bool = False) -> Outcome:
        """Log `outcome`, and return it as it will be shown: redacted, bounded, and failing if it cannot be shown.

        With `throttle`, a message that differs from the last only in a time or an id may be shown later.
        """

    async def publish(self) -> None:
        """Show the settled outcome."""


class EventSink:
    """For someone else's kind, whose status is not ours to write: failures go to Events alone."""

    says_ready = is_outdated = False

    def __init__(self, subject: Subject, generation: int, recorder: Recorder) -> None:
        self._generation = generation
        self._wait: tuple[int, datetime] | None = None
        self.failure = subject.publication.external_failure
        self._subject = subject
        self._recorder = recorder

    def begin(self, obj: Resource) -> None:
        pass

    async def interject(self, outcome: Outcome) -> None:
        pass

    def clear_early(self) -> None:
        self.failure = None

    def waiting_since(self, now: datetime, *, anew: bool) -> datetime:
        wait = self._subject.publication.external_wait
        self._wait = wait if wait and not anew and wait[0] == self._generation else (self._generation, now)
        return self._wait[1]

    async def save(self) -> None:
        raise Failure("NoStatus", f"ctx.save() has nothing to write: {self._subject.ref.kind} is someone else's kind")

    def stop_early_writes(self) -> None:
        pass

    async def flush(self, *, interrupted: bool) -> None:
        pass

    def settle(self, outcome: Outcome, *, unexpected: BaseException | None = None, throttle: bool = False) -> Outcome:
        outcome = fit(outcome, self._subject.redactor)
        log_outcome(self._subject, outcome, unexpected)
        self._subject.publication.keep_external(outcome.failure, self._wait)
        return outcome

    async def publish(self) -> None:
        await self._recorder.announce(self._subject, self._subject.publication.external_failure)
