"""Noticing an object whose attempts keep causing attempts (guarantee 10).

An attempt continues a streak if all that woke it goes back to the object's own recent writes: directly, as when a
child's controller answers a write, or through other objects that this process reconciles. Any other change ends the
streak. Work that proceeds in steps looks the same for a while, so a streak is a loop soon if it repeats itself, and
otherwise only after many rounds, in which it is slowed a little.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from upwell.runtime.cache.entry import DIGEST_ANNOTATION
from upwell.runtime.schedule.own_writes import Change, Source, Target, Write
from upwell.runtime.schedule.queue import Priority
from upwell.status.cause import Cause
from upwell.status.text import mask_volatile

RECONCILE_LOOP = "ReconcileLoop"
QUIET = 2.0
"""The seconds with no attempt that end a streak."""

_FREE_ROUNDS = 8
_MOST_ROUNDS = 30
_MOST_REPEATS = 4
_REMEMBERED_ATTEMPTS = 3
_FORGET_AFTER = 10.0
_BOOKKEEPING = frozenset({"resourceVersion", DIGEST_ANNOTATION})
_ANY_KEY = ("", "*")
_RANDOM_TEXT = re.compile(r"[A-Za-z0-9+/]{16,}|\d\.\d{5,}")


class Brake(NamedTuple):
    """How to rate-limit an object that is in a reconcile loop."""

    sources: frozenset[Source]
    """The changes whose wake-ups are delayed."""
    failure: Cause | None = None
    """None while the attempts may still be making progress."""
    strikes: int = 0
    """How many attempts in a row have had that failure."""
    quiet: float | None = None
    """After so many seconds with none of those changes the loop is over. None if it does not run on changes."""


class Activity(NamedTuple):
    """Why one attempt ran, and what it did."""

    causes: Collection[Change]
    writes: Sequence[Write]
    began: float
    asks_at_once: bool = False
    """Whether it wants the next attempt with no delay."""


@dataclass(slots=True, eq=False)
class _Streak:
    subject: Target
    ended_at: float
    drivers: frozenset[Target] = frozenset()
    """The objects whose writes woke the latest attempt. Empty if anything from outside did too."""
    writes: tuple[Sequence[Write], ...] = ()
    """Those of the last few attempts."""
    asks_at_once: bool = False
    wrote_status: bool = False
    rounds: int = 0
    repeats: int = 0
    contents: tuple[int, ...] = ()
    sources: frozenset[Source] = frozenset()
    failure: Cause | None = None
    strikes: int = 0
    is_of_statuses: bool = False

    def written(self) -> set[Target]:
        return {write.target for writes in self.writes for write in writes}


class Loops:
    """The streaks of every object in the process. An object that only its user's edits wake has none."""

    def __init__(self) -> None:
        self._streaks: dict[Target, _Streak] = {}
        self._authors: dict[Source, _Streak] = {}
        self._sweep_at = 0.0

    def __contains__(self, subject: Target) -> bool:
        return subject in self._streaks

    def judge(self, subject: Target, attempt: Activity, now: float) -> Brake | None:
        """Take in an attempt whose handler has ended, and return how to slow the object, if at all."""
        streak = self._streaks.pop(subject, None)
        if not (streak or self._may_begin_streak(subject, attempt)):
            return None
        written = streak.written() if streak else set()
        drivers = self._drivers(subject, attempt.causes, written, now)
        if streak and not self._continues(streak, attempt, drivers):
            streak = None
        brake = self._count(streak, attempt, written, drivers or frozenset()) if streak else None
        if streak is None or (streak.failure and not brake):
            streak = _Streak(subject, now)
        streak.drivers, streak.ended_at, streak.asks_at_once = drivers or frozenset(), now, attempt.asks_at_once
        streak.writes = (*streak.writes, attempt.writes)[-_REMEMBERED_ATTEMPTS:]
        self._remember(streak, attempt.writes, now)
        return brake

    def ended(self, subject: Target, now: float, *, wrote_status: bool) -> None:
        """Note that the attempt's outcome has been published."""
        if streak := self._streaks.get(subject):
            streak.ended_at, streak.wrote_status = now, wrote_status

    def forget(self, subject: Target) -> None:
        self._streaks.pop(subject, None)

    def _may_begin_streak(self, subject: Target, attempt: Activity) -> bool:
        return (
            attempt.asks_at_once
            or any(cause.priority is not Priority.EDIT or cause.is_own for cause in attempt.causes)
            or any(not write.is_apply for write in attempt.writes)
            or _undoes_itself(attempt.writes)
            or (*subject, Priority.EDIT) in self._authors
        )

    def _drivers(
        self, subject: Target, causes: Iterable[Change], written: set[Target], now: float
    ) -> frozenset[Target] | None:
        """Return the other objects that caused an attempt, or None if something from outside did."""
        drivers = set()
        for cause in causes:
            if cause.is_own or (
                cause.priority is not Priority.EDIT and (cause.target in written or _descends(cause, written))
            ):
                continue
            author = self._authors.get(cause.source)
            # One failing object is enough to brake a cycle.
            if author is None or author.subject == subject or author.failure or now - author.ended_at > _FORGET_AFTER:
                return None
            drivers.add(author.subject)
        return frozenset(drivers)

    def _continues(self, streak: _Streak, attempt: Activity, drivers: frozenset[Target] | None) -> bool:
        if not (attempt.causes or streak.asks_at_once):
            return False
        if streak.failure:
            return all(cause.is_own or is_among(cause, streak.sources) for cause in attempt.causes)
        if drivers is None or attempt.began - streak.ended_at > QUIET:
            return False
        return all(self._way_back(driver, streak.subject) for driver in drivers)

    def _way_back(self, driver: Target, subject: Target) -> list[Target]:
        """Return the objects through which `subject` has woken `driver`, which is the first. Empty if it has not."""
        paths = {driver: [driver]}
        frontier = [driver]
        for each in frontier:
            for earlier in streak.drivers if (streak := self._streaks.get(each)) else ():
                if earlier == subject:
                    return paths[each]
                if earlier not in paths:
                    paths[earlier] = [*paths[each], earlier]
                    frontier.append(earlier)
        return []

    def _count(
        self, streak: _Streak, attempt: Activity, written: set[Target], drivers: frozenset[Target]
    ) -> Brake | None:
        # Creating one child after another is progress, unless each takes the place of the last.
        is_replacing = any(write.is_pruning for write in attempt.writes)
        rewrites = [write for write in attempt.writes if write.target in written or (is_replacing and write.sent)]
        is_eager = attempt.asks_at_once and streak.asks_at_once
        is_edited = any(cause.priority is Priority.EDIT for cause in attempt.causes)
        partners = drivers & streak.drivers if streak.wrote_status and not is_edited else frozenset()
        if not (rewrites or is_eager or partners or (streak.failure and streak.is_of_statuses)):
            return None
        streak.rounds += 1
        streak.sources = frozenset(
            (cause.store, _ANY_KEY, cause.priority) if _descends(cause, written) else cause.source
            for cause in attempt.causes
        ).union(
            ((*write.target, Priority.RELATED_CHANGE) for write in attempt.writes),
            streak.sources if streak.failure else (),
        )
        if streak.failure is None and (self._is_repeating(streak, rewrites) or streak.rounds >= _MOST_ROUNDS):
            streak.failure = self._failure(streak, rewrites, partners)
            streak.is_of_statuses = not (rewrites or is_eager)
        if streak.failure:
            streak.strikes += 1
            return Brake(streak.sources, streak.failure, streak.strikes, None if is_eager else QUIET)
        return Brake(streak.sources) if streak.rounds >= _FREE_ROUNDS else None

    def _is_repeating(self, streak: _Streak, rewrites: Sequence[Write]) -> bool:
        """Count the rounds in a row that write what an earlier one did, but for times and random text."""
        if not rewrites:
            return False
        content = _content(rewrites)
        streak.repeats = streak.repeats + 1 if content in streak.contents else 0
        streak.contents = (*streak.contents, content)[-_REMEMBERED_ATTEMPTS:]
        return streak.repeats >= _MOST_REPEATS or (_undoes_itself(rewrites) and content == _content(streak.writes[-1]))

    def _failure(self, streak: _Streak, rewrites: Sequence[Write], partners: frozenset[Target]) -> Cause:
        where = None
        if rewrites:
            *_, last = writes = [write for write in rewrites if write.target == rewrites[0].target]
            earlier = [each for older in streak.writes for each in older if each.target == last.target] + writes[:-1]
            changing = next(filter(None, (_difference(each.sent, last.sent) for each in reversed(earlier))), None)
            where = last.target[0].ref(last.target[1])
            what = (
                f"changes {changing} of {where}"
                if changing
                else f"{'writes' if last.sent else 'deletes'} {where} again"
            )
        elif partners:
            way = self._way_back(min(partners, key=lambda partner: partner[1]), streak.subject)
            names = (str(store.ref(key)) for store, key in (streak.subject, *reversed(way), streak.subject))
            what = f"changes a status that another object reads: {' -> '.join(names)}"
        else:
            what = "asks for the next with no delay"
        message = f"attempts keep causing attempts, and are slowed down: each {what}"
        return Cause(object=where, reason=RECONCILE_LOOP, message=message, terminal=False)

    def _remember(self, streak: _Streak, writes: Iterable[Write], now: float) -> None:
        self._streaks[streak.subject] = streak
        # Before the status is written: the watch may wake its readers sooner than the reply arrives.
        self._authors[*streak.subject, Priority.RELATED_CHANGE] = streak
        for write in writes:
            self._authors[*write.target, Priority.RELATED_CHANGE] = self._authors[*write.target, Priority.EDIT] = streak
        if now >= self._sweep_at:
            self._sweep_at, oldest = now + _FORGET_AFTER, now - _FORGET_AFTER
            self._streaks = {key: each for key, each in self._streaks.items() if each.failure or each.ended_at > oldest}
            self._authors = {key: each for key, each in self._authors.items() if each.ended_at > oldest}


def is_among(change: Change, sources: frozenset[Source]) -> bool:
    """Whether `change` is one of those that a `Brake` names."""
    return change.source in sources or (change.store, _ANY_KEY, change.priority) in sources


def _descends(change: Change, written: set[Target]) -> bool:
    """Whether a controller made the changed object for one of `written`, as it makes the pods of a Deployment.

    The owners between the two are not cached, but each names what it makes after itself.
    """
    (namespace, name), entry = change.key, change.store.entries.get(change.key)
    return (entry is None or entry.parent is not None) and any(
        store is not change.store and key[0] == namespace and name.startswith(f"{key[1]}-") for store, key in written
    )


def _undoes_itself(writes: Sequence[Write]) -> bool:
    applied = [write.target for write in writes if write.is_apply and write.sent]
    return len(set(applied)) < len(applied)


def _content(writes: Sequence[Write]) -> int:
    return hash(tuple((write.target, write.repairs, _masked(write.sent)) for write in writes))


def _masked(sent: object) -> str:
    return _RANDOM_TEXT.sub("*", mask_volatile(repr(sent)))


def _difference(one: object, other: object, path: str = "") -> str | None:
    """Return the path of the first field in which two bodies differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        parts = ((one.get(name), other.get(name), f"{path}.{name}") for name in one | other if name not in _BOOKKEEPING)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        parts = ((*pair, f"{path}[{index}]") for index, pair in enumerate(zip(one, other, strict=True)))
    else:
        return None if one == other else path.removeprefix(".")
    return next(filter(None, (_difference(*part) for part in parts)), None)
