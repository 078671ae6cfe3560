"""The loop of one kind: changes come in from its store, and workers run the attempts that are due."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from upwell.runtime.cache.entry import Entry, Header, Key
from upwell.runtime.handler.children.orphaning import says_orphaning
from upwell.runtime.reconcile.attempt import Attempt
from upwell.runtime.reconcile.departures import Departures, is_selected
from upwell.runtime.reconcile.leftovers import Leftovers
from upwell.runtime.reconcile.shared import Shared
from upwell.runtime.reconcile.watchdog import Watchdog
from upwell.runtime.schedule.queue import Priority, Queue
from upwell.runtime.schedule.schedule import Schedule
from upwell.runtime.schedule.triggers import Inputs, Trigger
from upwell.runtime.state.publication import Publication
from upwell.runtime.state.subject import Doubt, Subject
from upwell.runtime.telemetry import logs
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome

_LAST_WRITE_SECONDS = 3
_DELETING = Outcome(waiting=Cause(reason="Deleting", message="the object is being deleted", terminal=False))


class Controller:
    """Level-triggered: a change only makes an attempt due, and the attempt sees the latest state."""

    def __init__(self, parts: Sequence[Shared], trigger: Trigger) -> None:
        """`parts` has one for each watched namespace. They differ only in their feed, and in what rests on that."""
        self.parts = parts
        self.shared = shared = parts[0]
        self.subjects: dict[Key, Subject] = {}
        self._trigger = trigger
        self._by_namespace = {part.feed.namespace: part for part in parts}
        self._queue: Queue[Key] = Queue(shared.metrics.queue, asyncio.get_running_loop())
        self._attempts: dict[Key, Attempt] = {}
        self._leftovers: dict[Key, Leftovers] = {}
        self._idle: set[asyncio.Task[Any]] = set()
        self._workers: list[asyncio.Task[None]] = []
        self._watchdog = Watchdog(self._check)
        self._stopping = False
        self._departures: list[Departures] = []
        for part in parts:
            departures = Departures(part, self.subjects, self._attempts) if shared.reconciler.selection else None
            self._departures += filter(None, [departures])
            part.feed.store.keep_all(partial(self._object_changed, part, departures))
        shared.subjects.register(shared.feed.resource.group_kind, self.subjects)

    def start(self) -> None:
        """Start the workers. What the store holds by now is the backlog, which any later edit overtakes."""
        self._watchdog.start()
        for departures in self._departures:
            departures.start()
        self._workers = [asyncio.create_task(self._work()) for _ in range(self.shared.reconciler.concurrency)]

    async def stop(self, grace: float) -> None:
        """Start nothing more, give running attempts `grace` seconds, then cancel them."""
        self._stopping = True
        for departures in self._departures:
            departures.stop()
        try:
            for worker in self._idle:
                worker.cancel()
            if self._workers and (await asyncio.wait(self._workers, timeout=grace))[1]:
                for attempt in self._attempts.values():
                    attempt.supervisor.interrupt()
                await asyncio.wait(self._workers, timeout=_LAST_WRITE_SECONDS)
        finally:
            self._watchdog.stop()
            for worker in self._workers:
                worker.cancel()
            for subject in self.subjects.values():
                self._close(subject)
        await asyncio.gather(*(part.daemons.close(_LAST_WRITE_SECONDS) for part in self.parts if part.daemons))

    def _part(self, key: Key) -> Shared:
        return self._by_namespace.get(key[0], self.shared)

    def _object_changed(self, part: Shared, departures: Departures | None, header: Header, entry: Entry | None) -> None:
        key, subject = header.key, self.subjects.get(header.key)
        if departures and not (entry and is_selected(part, header, entry)):
            if entry or part.reconciler.selection.requirements:
                departures.note(header, was_reconciled=subject is not None and subject.uid == header.uid)
            entry = None
        if subject and (entry is None or entry.uid != subject.uid):
            self._forget(subject)
            subject = None
        if entry is None:
            return
        inputs = self._trigger.inputs(header, entry)
        if subject:
            subject.schedule.object_changed(part.feed.store, entry.version, inputs)
            if part.daemons:
                part.daemons.object_changed(header, entry)
        else:
            subject = self._admit(key, entry.uid, inputs)
        if header.deletion_timestamp:
            subject.doubt()
        if says_orphaning(header):
            subject.begin_orphaning()

    def _admit(self, key: Key, uid: str, inputs: Inputs) -> Subject:
        schedule, publication = Schedule(key, inputs, self._queue), Publication(self._queue.clock.time())
        ref = self._part(key).feed.store.ref(key)
        subject = self.subjects[key] = Subject(ref, uid, schedule, publication, self._watchdog)
        self.shared.cache.parent_came(uid)
        schedule.wake(Priority.EDIT if self._workers else Priority.ROUTINE)
        if predecessor := self._attempts.get(key):
            predecessor.supervisor.interrupt()
        return subject

    def _forget(self, subject: Subject) -> None:
        del self.subjects[subject.key]
        self.shared.cache.parent_left(subject.uid)
        self._close(subject)
        if subject.key not in self._attempts:
            subject.subscriptions.replace(subject, set())

    def _close(self, subject: Subject) -> None:
        subject.close()
        part = self._part(subject.key)
        part.loops.forget((part.feed.store, subject.key))
        part.fights.forget((part.feed.store, subject.key))
        if part.daemons:
            part.daemons.stop(subject.key)
        self.shared.metrics.failing(subject.uid, None)

    async def _work(self) -> None:
        worker = asyncio.current_task()
        assert worker is not None
        while not self._stopping:
            self._idle.add(worker)
            key = await self._queue.get()
            self._idle.discard(worker)
            try:
                if check := self._watchdog.running_check(key):
                    await asyncio.wait([check])
                if subject := self.subjects.get(key):
                    await self._work_on(subject)
            finally:
                self._queue.done(key)

    async def _work_on(self, subject: Subject) -> None:
        token, schedule = logs.current_subject.set(subject), subject.schedule
        schedule.begin_work()
        try:
            if schedule.due and subject.key not in self._leftovers:
                await self._attempt(subject)
            else:
                if schedule.due:
                    subject.doubt()
                await self._part(subject.key).writer.catch_up(subject)
        except Exception as error:
            logs.error(subject, "the runtime failed, and will try again; please report this", error)
            schedule.failed(self.shared.reconciler.backoff)
        finally:
            schedule.end_work()
            logs.current_subject.reset(token)

    async def _attempt(self, subject: Subject) -> None:
        causes = subject.begin_attempt()
        part = self._part(subject.key)
        entry = part.feed.store.entries[subject.key]
        header = entry.header
        if header.deletion_timestamp and self.shared.reconciler.finalizers.isdisjoint(header.finalizers or ()):
            await Attempt(part, subject, entry).withdraw_ready(_DELETING)
            return
        attempt = self._attempts[subject.key] = Attempt(part, subject, entry, header, causes)
        try:
            await attempt.run()
        finally:
            del self._attempts[subject.key]
            if subject.gone:
                subject.subscriptions.replace(subject, set())
            if leftovers := attempt.supervisor.leftover_work():
                self._leftovers[subject.key] = Leftovers(leftovers, partial(self._release, subject.key))

    async def _check(self, subject: Subject, doubts: set[Doubt]) -> bool:
        """Correct the status of an object whose attempt is slow or has not begun. Return False to be run again."""
        running = self._attempts.get(subject.key)
        if running.is_concluding if running else subject.schedule.own_writes:  # A worker is writing its status.
            return False
        part = self._part(subject.key)
        entry = part.feed.store.entries[subject.key]
        attempt = running or Attempt(part, subject, entry)
        leftovers = self._leftovers.get(subject.key)
        if leftovers and subject.schedule.due and not await attempt.report_held_up(leftovers, doubts):
            await attempt.recheck_children(doubts)
            return False
        if entry.header.deletion_timestamp:
            await attempt.withdraw_ready(_DELETING)
        await attempt.recheck_children(doubts)
        return True

    def _release(self, key: Key) -> None:
        del self._leftovers[key]
        self._queue.add(key, Priority.RELATED_CHANGE)
