"""The state of an object's status writes and Events: what was sent, and what is pending or throttled."""

from datetime import datetime

from upwell.status.cause import Cause
from upwell.status.outcome import Outcome, fingerprint
from upwell.status.report import Report


class Publication:
    """Kept from one attempt's sink to the next."""

    __slots__ = (
        "_announced",
        "_has_settled",
        "external_failure",
        "external_wait",
        "postponed",
        "unconfirmed",
        "unwritten",
        "worded_at",
        "write_failures",
    )

    def __init__(self, now: float) -> None:
        self.unwritten: Report | None = None
        """The latest report, while the API server does not have it."""
        self.write_failures = 0
        self.postponed: tuple[float, Report] | None = None
        """A report whose message was throttled, and the time at which to write it."""
        self.worded_at = now
        """When a message was last written unthrottled. A throttled write keeps the stored text."""
        self.external_failure: Cause | None = None
        """The failure of an object of someone else's kind, whose status cannot hold it."""
        self.external_wait: tuple[int, datetime] | None = None
        """For such an object, the generation at which it began to wait for children, and when."""
        self.unconfirmed: tuple[Cause | None, Cause | None] | None = None
        """The failure and the wait of the first outcome, if their messages were throttled."""
        self._announced: int | None = None
        self._has_settled = False

    def is_confirmed(self, throttled: Outcome | None) -> bool:
        """Note an outcome. Return whether it repeats the first one's message, which then has no time or request id.

        Only the first two are compared: what was read may have changed while no operator was there to notice.
        """
        words, first = (throttled.failure, throttled.waiting) if throttled else None, self.unconfirmed
        self.unconfirmed, self._has_settled = None if self._has_settled else words, True
        return words is not None and words == first

    def write_failed(self, report: Report) -> None:
        self.unwritten = report
        self.write_failures += 1

    def write_ended(self, held_back: Report | None) -> None:
        """Note that the server is up to date, but for a report that the next attempt is to start from."""
        self.unwritten, self.write_failures = held_back, 0

    def postpone(self, report: Report | None, throttle: float) -> None:
        """Keep `report` until `throttle` seconds after the last unthrottled write, in place of any earlier one."""
        self.postponed = (self.worded_at + throttle, report) if report else None

    def reworded(self, now: float) -> None:
        self.worded_at, self.postponed = now, None

    def keep_external(self, failure: Cause | None, wait: tuple[int, datetime] | None) -> None:
        self.external_failure, self.external_wait = failure, wait

    def assume_announced(self, stored: Cause | None) -> None:
        """Take a failure that is found in status to have had its Event, so that a restart repeats none."""
        if self._announced is None and not self.unwritten:
            self._announced = fingerprint(stored)

    def is_announced(self, failure: Cause | None) -> bool:
        """Whether the last Event was about `failure`, but for a time or a request id."""
        return self._announced == fingerprint(failure)

    def announced(self, failure: Cause | None) -> None:
        self._announced = fingerprint(failure)
