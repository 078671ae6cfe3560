"""What the runtime remembers about one reconciled object, and when its next attempt is due."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from upwell.runtime.cache.entry import Key
from upwell.runtime.cache.queries import Query
from upwell.runtime.cache.store import Store
from upwell.runtime.schedule.queue import Priority, Queue
from upwell.status.cause import Cause, ObjectRef
from upwell.status.redaction import Redactor, forget_old_values

if TYPE_CHECKING:
    from upwell.runtime.publish.draft import Report

# A few related objects that change wake their observer at once. A crowd of them is waited out, for longer the bigger
# it is, so that a thousand failing children cost their parent a handful of writes.
_CROWD_FROM = 3
_DELAY_FOR_EACH = 0.025
_LONGEST_DELAY = 5.0
_CROWD_ENDS_AFTER = 1.0


class Subject:
    """One object, for as long as its uid lives. None of this is needed after a restart."""

    __slots__ = (
        "_crowd",
        "_crowd_at",
        "_held_wakes",
        "_queue",
        "_timer",
        "_unwaking",
        "_write_timer",
        "announced",
        "counted_as",
        "due",
        "external_failure",
        "failures",
        "gone",
        "key",
        "lookout",
        "memory",
        "pruned",
        "reads",
        "redactor",
        "ref",
        "refreshed_at",
        "trigger",
        "uid",
        "unwritten",
        "write_failures",
    )

    def __init__(self, ref: ObjectRef, uid: str, queue: Queue[Key]) -> None:
        self.ref = ref
        self.uid = uid
        self.key: Key = (ref.namespace or "", ref.name)
        self.trigger = (0, 0)
        """The generation, and a hash of whatever else wakes the object when it changes."""
        self.due = False
        self.gone = False
        self.failures = 0
        self.write_failures = 0
        self.unwritten: Report | None = None
        self.external_failure: Cause | None = None
        """The failure of an object of someone else's kind, which has no status to hold it."""
        self.announced: int | None = None
        """The fingerprint of the failure that the last Event told of."""
        self.counted_as: str | None = None
        """The reason under which the metrics count this object as failing."""
        self.refreshed_at = time.monotonic()
        """When a failure's own words were last written."""
        self.redactor = Redactor()
        self.memory: dict[type, Any] | None = None
        """What `ctx.memory` has handed out, by class."""
        self.reads: frozenset[tuple[Store, Query]] = frozenset()
        self.pruned: tuple[str, ...] = ()
        self.lookout: asyncio.Task[None] | None = None
        self._queue = queue
        self._timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._held_wakes: dict[tuple[Store, int], tuple[Priority, Key]] | None = None
        self._unwaking: set[tuple[Store, int]] | None = None
        self._crowd: set[Key] | None = None
        self._crowd_at = 0.0

    def __str__(self) -> str:
        return f"{self.ref.kind} {self.ref.namespace}/{self.ref.name}" if self.ref.namespace else str(self.ref)

    def wake(self, priority: Priority) -> None:
        """Make an attempt due."""
        if not self.gone:
            self.due = True
            self._queue.add(self.key, priority)

    def wake_after(self, delay: float, priority: Priority = Priority.ROUTINE) -> None:
        """Make an attempt due in `delay` seconds, unless one comes sooner."""
        loop = asyncio.get_running_loop()
        when = loop.time() + delay
        if self.gone or (self._timer and self._timer.when() <= when):
            return
        if self._timer:
            self._timer.cancel()
        self._timer = loop.call_at(when, self.wake, priority)

    def rewrite_after(self, delay: float) -> None:
        """Queue the object in `delay` seconds with no attempt due, so that only its status write is tried again."""
        if self._write_timer:
            self._write_timer.cancel()
        self._write_timer = asyncio.get_running_loop().call_later(delay, self._queue.add, self.key, Priority.ROUTINE)

    def edited(self, store: Store, version: int) -> None:
        """Note a change of the object itself, which overtakes any backoff."""
        self._changed(store, version, Priority.EDIT, self.key)

    def related_changed(self, store: Store, key: Key, uid: str, version: int) -> None:
        """Note a change of something that the object controls or has read."""
        if uid not in self.pruned:
            self._changed(store, version, Priority.RELATED_CHANGE, key)

    def begin_turn(self) -> None:
        """Hold changes back until `end_turn`: a watch can report our own write before its reply says that it is."""
        self._held_wakes, self._unwaking = {}, set()
        if self._crowd and time.monotonic() - self._crowd_at > _CROWD_ENDS_AFTER:
            self._crowd = None

    def begin_attempt(self) -> None:
        """Drop all that would have started this attempt."""
        self.due, self.pruned = False, ()
        forget_old_values(self.redactor)
        for pending in (self._timer, self.lookout):
            if pending:
                pending.cancel()
        self._timer = self.lookout = None

    def knows_of(self, store: Store, version: int) -> None:
        """Note that this turn wrote or fetched that version itself, so that it is no news."""
        if self._unwaking is not None:
            self._unwaking.add((store, version))

    def end_turn(self) -> None:
        """Act on the changes that others made during the turn."""
        held, unwaking = self._held_wakes or {}, self._unwaking or set()
        self._held_wakes = self._unwaking = None
        for (store, version), (priority, key) in held.items():
            if (store, version) not in unwaking:
                self._crowd_at = time.monotonic()  # However long the turn took, it was no quiet that ends a crowd.
                self._changed(store, version, priority, key)

    def keep_reads(self, reads: set[tuple[Store, Query]]) -> None:
        """Stop following whatever an earlier attempt read and the latest did not."""
        if reads or self.reads:
            for store, query in (self.reads | reads) if self.gone else (self.reads - reads):
                store.release(query, self)
            self.reads = frozenset() if self.gone else frozenset(reads)

    def learn_secrets(self, obj: Mapping[str, Any]) -> None:
        """If `obj` is a Secret, keep its values out of this object's messages from now on."""
        if obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1":
            self.redactor.add_secret(obj)

    def close(self) -> None:
        """Forget the object, which is gone or no longer ours to reconcile."""
        self.gone, self.memory = True, None
        for pending in (self._timer, self._write_timer, self.lookout):
            if pending:
                pending.cancel()
        self._timer = self._write_timer = self.lookout = None

    def _changed(self, store: Store, version: int, priority: Priority, key: Key) -> None:
        if self._held_wakes is not None:
            earlier = self._held_wakes.get((store, version))
            if earlier is None or priority < earlier[0]:
                self._held_wakes[store, version] = (priority, key)
        elif priority is Priority.EDIT:
            self.failures = 0
            self.wake(priority)
        elif not self.due:
            if delay := self._crowd_delay(key):
                self.wake_after(delay, priority)
            else:
                self.wake(priority)

    def _crowd_delay(self, key: Key) -> float:
        now = time.monotonic()
        if self._crowd is None or now - self._crowd_at > _CROWD_ENDS_AFTER:
            self._crowd = set()
        self._crowd_at = now
        delay = max(len(self._crowd) + 1 - _CROWD_FROM, 0) * _DELAY_FOR_EACH
        if delay < _LONGEST_DELAY:
            self._crowd.add(key)  # By name: one object that is made again and again is no crowd.
        return delay


def backoff_delay(failures: int, first: float, longest: float) -> float:
    """Return the seconds to wait after this many failures in a row: doubling, and spread so that crowds part."""
    return min(first * 2.0 ** min(failures - 1, 64) * random.uniform(1, 1.1), longest)
