"""How a walk words what it finds: in full for a person, or steadily for a status that must not flap."""

from collections.abc import Iterable
from datetime import datetime
from typing import Protocol, TypeVar

from upwell.healthcheck.verdict import Options
from upwell.status.bounds import MAX_MESSAGE_BYTES, bound
from upwell.status.cause import Cause
from upwell.status.text import clip, mask_volatile


class Repeated(Protocol):
    """Something that was said a number of times, as an Event is."""

    @property
    def message(self) -> str: ...
    @property
    def first_seen(self) -> datetime: ...
    @property
    def last_seen(self) -> datetime: ...
    @property
    def times(self) -> int: ...


_R = TypeVar("_R", bound=Repeated)


class Wording:
    """For a person: all that is known, and the latest of it."""

    def options(self, now: datetime | None) -> Options:
        """Return how each object is judged."""
        return Options(steady=False, now=now)

    def quote(self, text: str) -> str:
        """Return the words of an Event."""
        return text

    def aside(self, text: str) -> str:
        """Return a detail that changes while a fault lasts, or nothing."""
        return text

    def in_order(self, warnings: Iterable[_R]) -> list[_R]:
        """Return `warnings`, the one to report first. Times are whole seconds, so the text breaks ties."""
        return sorted(warnings, key=lambda each: (each.last_seen, each.first_seen, each.message), reverse=True)

    def typical(self, failures: Iterable[_R]) -> _R | None:
        """Return the failure that stands for a probe's. Its first ones are those of any start."""
        return max(failures, key=lambda each: (each.last_seen, each.times, each.message), default=None)

    def clip(self, text: str) -> str:
        """Return a message within its limit."""
        return clip(text, max_bytes=MAX_MESSAGE_BYTES)

    def bound(self, failure: Cause) -> Cause:
        """Return a failure tree within its limits."""
        return bound(failure)


class SteadyWording(Wording):
    """For a status: the same words for as long as a fault lasts.

    Nothing is cut, since the caller must first redact the secrets that only it knows.
    """

    def options(self, now: datetime | None) -> Options:
        return Options(steady=True, now=now)

    def quote(self, text: str) -> str:
        return mask_volatile(text)

    def aside(self, text: str) -> str:
        return ""

    def in_order(self, warnings: Iterable[_R]) -> list[_R]:
        # Two Warnings that take turns would make the newest one flap; the one that began first stays.
        return sorted(warnings, key=lambda each: (each.first_seen, each.message))

    def typical(self, failures: Iterable[_R]) -> _R | None:
        return max(failures, key=lambda each: (each.times, each.message), default=None)

    def clip(self, text: str) -> str:
        return text

    def bound(self, failure: Cause) -> Cause:
        return failure
