"""Telling an attempt's own writes from other changes, so that they do not wake it (guarantee 6)."""

from typing import NamedTuple

from upwell.runtime.cache.entry import Key
from upwell.runtime.cache.store import Store
from upwell.runtime.schedule.queue import Priority

Target = tuple[Store, Key]
Source = tuple[Store, Key, Priority]


class Repair(NamedTuple):
    """A field that an apply takes back."""

    field: str
    manager: str
    """Who had taken it. Empty if it was removed, which leaves no name."""


class Write(NamedTuple):
    """One write by a handler."""

    target: Target
    sent: object
    """The manifest or the patch. None for a deletion."""
    is_apply: bool = False
    is_pruning: bool = False
    repairs: Repair | None = None


class Change(NamedTuple):
    """One change of an object, as a reason to wake another, or itself."""

    store: Store
    key: Key
    version: int
    priority: Priority
    is_generation: bool = False
    """Whether it gives the object itself a new generation, which needs an attempt whoever made it."""
    is_own: bool = False

    @property
    def target(self) -> Target:
        return self.store, self.key

    @property
    def source(self) -> Source:
        return self.store, self.key, self.priority


class OwnWrites:
    """Holds changes back while a worker has the object: the watch can report a write before its reply arrives."""

    __slots__ = ("_held", "_known", "writes")

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self._held: list[Change] = []
        self._known: set[tuple[Store, int]] = set()

    def add(self, store: Store, version: int) -> None:
        """Note that the attempt wrote this version itself."""
        self._known.add((store, version))

    def record(self, write: Write) -> None:
        self.writes.append(write)

    def hold(self, change: Change) -> None:
        self._held.append(change)

    def waking(self) -> list[Change]:
        """Return the held changes that need another attempt."""
        return [
            change._replace(is_own=True) if is_own else change
            for change in self._held
            if not (is_own := (change.store, change.version) in self._known) or change.is_generation
        ]
