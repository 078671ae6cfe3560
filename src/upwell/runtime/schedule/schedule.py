"""When one object's next attempt is due."""

from collections.abc import Collection, Iterable
from functools import partial

from upwell.runtime.cache.entry import Key
from upwell.runtime.cache.store import Store
from upwell.runtime.schedule.backoff import asked_after_failure, backoff_delay, stretched
from upwell.runtime.schedule.clock import Timer
from upwell.runtime.schedule.debounce import Debounce
from upwell.runtime.schedule.loops import Brake, is_among
from upwell.runtime.schedule.own_writes import Change, OwnWrites, Source, Write
from upwell.runtime.schedule.queue import Priority, Queue
from upwell.runtime.schedule.triggers import Inputs

_PACE = 0.5
_LONGEST_WAIT_OF_AN_EDIT = 5.0


class Schedule:
    """Turns changes and timers into places in the queue. A worker brackets its work with `begin_work`, `end_work`."""

    __slots__ = (
        "_braked",
        "_causes",
        "_closed",
        "_debounce",
        "_failures",
        "_inputs",
        "_key",
        "_pruned",
        "_queue",
        "_retry_at",
        "_timer",
        "_write_timer",
        "due",
        "own_writes",
    )

    def __init__(self, key: Key, inputs: Inputs, queue: Queue[Key]) -> None:
        self.due = False
        """Whether the handler is to run. Without this, a place in the queue only retries a status write."""
        self.own_writes: OwnWrites | None = None
        """Set while a worker has the object."""
        self._key = key
        self._inputs = inputs
        self._queue = queue
        self._causes: dict[Source, Change] | None = None
        self._braked: tuple[float, frozenset[Source]] | None = None
        self._closed = False
        self._failures = 0
        self._retry_at = 0.0
        self._pruned: tuple[str, ...] = ()
        self._timer: Timer | None = None
        self._write_timer: Timer | None = None
        self._debounce: Debounce | None = None

    def wake(self, priority: Priority = Priority.ROUTINE) -> None:
        """Make an attempt due."""
        if not self._closed:
            self.due = True
            self._queue.add(self._key, priority)

    def wake_after(self, delay: float, priority: Priority = Priority.ROUTINE) -> None:
        """Make an attempt due in `delay` seconds, unless one comes sooner."""
        clock = self._queue.clock
        when = clock.time() + delay
        if self._closed or (self._timer and self._timer.when() <= when):
            return
        self._cancel_timer()
        self._timer = clock.call_at(when, self.wake if priority is Priority.ROUTINE else partial(self.wake, priority))

    def wake_for_daemon(self, delay: float) -> None:
        """Like `wake_after`, but throttled during a failure, by less than the backoff: a daemon may have seen a fix."""
        self.wake_after(stretched(delay, self._failures), Priority.RELATED_CHANGE)

    def rewrite_after(self, delay: float) -> None:
        """Queue the object in `delay` seconds with no attempt due, so that only its status write is tried again."""
        if self._write_timer:
            self._write_timer.cancel()
        clock = self._queue.clock
        self._write_timer = clock.call_at(clock.time() + delay, partial(self._queue.add, self._key, Priority.ROUTINE))

    def failed(self, backoff: tuple[float, float], *, asked: Iterable[float] = (), retry: bool = True) -> None:
        """Set the timer after a failed attempt: to the soonest time `asked` for, or the backoff if it is to `retry`."""
        self._failures += 1
        delay = backoff_delay(self._failures, *backoff)
        self._retry_at = self._queue.clock.time() + delay
        delays = [asked_after_failure(each, self._failures, delay) for each in asked] + ([delay] if retry else [])
        if delays:
            self.wake_after(min(delays))

    def succeeded(self, *, asked: Iterable[float] = ()) -> None:
        """Set the timer after any other attempt."""
        self._failures = 0
        if (delay := min(asked, default=None)) is not None:
            self.wake_after(delay)

    def brake(self, brake: Brake, backoff: tuple[float, float]) -> None:
        """Rate-limit a reconcile loop: delay the changes that drive it, and any requeue that is due sooner."""
        delay = backoff_delay(brake.strikes, *backoff) if brake.failure else min(_PACE, backoff[0])
        until = self._queue.clock.time() + delay
        self._braked = (until, brake.sources)
        if brake.failure:
            self._cancel_timer()
            self.wake_after(brake.quiet or delay)
        elif self._timer and self._timer.when() < until:
            self._cancel_timer()
            self.wake_after(delay)

    def record(self, write: Write) -> None:
        """Note a write by the handler."""
        if self.own_writes:
            self.own_writes.record(write)

    def object_changed(self, store: Store, version: int, inputs: Inputs) -> None:
        """Note a new version of the object itself. An edit overtakes any backoff."""
        before, self._inputs = self._inputs, inputs
        is_generation = inputs.generation != before.generation
        if is_generation or inputs.rest != before.rest:
            self._changed(Change(store, self._key, version, Priority.EDIT, is_generation))
        elif inputs.status != before.status:  # It may be another controller's answer to our write, and so no edit.
            self.related_changed(store, self._key, version)

    def related_changed(self, store: Store, key: Key, version: int) -> None:
        """Note a change of something that the object controls or has read."""
        self._changed(Change(store, key, version, Priority.RELATED_CHANGE))

    def pruning(self, uid: str) -> None:
        """Ignore this child until the next attempt, as the present one deletes it."""
        self._pruned += (uid,)

    def is_pruning(self, uid: str) -> bool:
        return uid in self._pruned

    def wrote(self, store: Store, version: int) -> None:
        """Note that the worker wrote this version itself."""
        if self.own_writes:
            self.own_writes.add(store, version)

    def begin_work(self) -> None:
        """Hold changes back until `end_work`."""
        self.own_writes = OwnWrites()
        if self._debounce and self._debounce.is_over(self._queue.clock.time()):
            self._debounce = None

    def begin_attempt(self) -> Collection[Change]:
        """Drop all that would have started this attempt. Return the changes among that, the first of each object."""
        causes = self._causes.values() if self._causes else ()
        self.due, self._pruned, self._causes, self._braked = False, (), None, None
        self._cancel_timer()
        return causes

    def end_work(self) -> None:
        """Act on the changes since `begin_work`, but for the attempt's own writes."""
        own_writes, self.own_writes = self.own_writes, None
        for change in own_writes.waking() if own_writes else ():
            if self._debounce:  # Do not reset the debounce window during an attempt.
                self._debounce.extend(self._queue.clock.time())
            self._changed(change)

    def close(self) -> None:
        """Cancel the timers, and never be due again."""
        self._closed = True
        for timer in (self._timer, self._write_timer):
            if timer:
                timer.cancel()
        self._timer = self._write_timer = None

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _braked_for(self, change: Change) -> float:
        if self._braked is None or not (change.is_own or is_among(change, self._braked[1])):
            return 0
        left = self._braked[0] - self._queue.clock.time()
        may_be_a_persons = change.priority is Priority.EDIT and not change.is_own
        return min(left, _LONGEST_WAIT_OF_AN_EDIT) if may_be_a_persons else left

    def _changed(self, change: Change) -> None:
        if self.own_writes:
            self.own_writes.hold(change)
            return
        self._causes = self._causes or {}
        self._causes.setdefault(change.source, change)
        if (delay := self._braked_for(change)) > 0:
            self._cancel_timer()  # That timer would have tested whether the loop has stopped, and it has not.
            self.wake_after(delay)
        elif change.is_own and self._failures:  # A handler's own edit does not get round the backoff.
            self.wake_after(self._retry_at - self._queue.clock.time())
        elif change.priority is Priority.EDIT:
            self._failures = 0
            self.wake(Priority.EDIT)
        elif not self.due:
            now = self._queue.clock.time()
            if self._debounce is None or self._debounce.is_over(now):
                self._debounce = Debounce(now)
            if delay := self._debounce.delay_for(change.key, now):
                self.wake_after(delay, change.priority)
            else:
                self.wake(change.priority)
