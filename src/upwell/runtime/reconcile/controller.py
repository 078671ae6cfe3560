"""The loop of one kind: changes come in from its store, and workers take turns at its objects."""

import asyncio
from typing import Any

import msgspec

from upwell.runtime.cache.entry import Entry, Header, Key
from upwell.runtime.reconcile.attempt import Attempt, Shared
from upwell.runtime.schedule.queue import Priority, Queue
from upwell.runtime.schedule.subject import Subject, backoff_delay
from upwell.runtime.telemetry import logs
from upwell.status.cause import ObjectRef

_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_LAST_WRITE_SECONDS = 3
_NOT_CONTENT = frozenset({"apiVersion", "kind", "metadata", "status"})


class Controller:
    """Level-triggered: a change only makes an attempt due, and the attempt sees the latest state."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.subjects: dict[Key, Subject] = {}
        self._queue: Queue[Key] = Queue(shared.metrics.queue)
        self._attempts: dict[Key, Attempt] = {}
        self._stragglers: dict[Key, asyncio.Future[Any]] = {}
        self._idle: set[asyncio.Task[Any]] = set()
        self._workers: list[asyncio.Task[None]] = []
        self._stopping = False
        shared.store.on_change = self._object_changed

    def start(self) -> None:
        """Start the workers. What the store holds by now is the backlog, which any later edit overtakes."""
        self._workers = [asyncio.create_task(self._work()) for _ in range(self.shared.reconciler.concurrency)]

    async def stop(self, grace: float) -> None:
        """Start nothing more, give running attempts `grace` seconds, then cancel them."""
        self._stopping = True
        try:
            for worker in self._idle:
                worker.cancel()
            if self._workers and (await asyncio.wait(self._workers, timeout=grace))[1]:
                for attempt in self._attempts.values():
                    attempt.interrupt()
                await asyncio.wait(self._workers, timeout=_LAST_WRITE_SECONDS)
        finally:
            for worker in self._workers:
                worker.cancel()
            for subject in self.subjects.values():
                self._close(subject)

    def _object_changed(self, header: Header, entry: Entry | None) -> None:
        key, subject = header.key, self.subjects.get(header.key)
        if subject and (entry is None or entry.uid != subject.uid):
            self._forget(subject)
            subject = None
        if entry is None:
            return
        trigger = _trigger(header, entry, self.shared.reconciler.finalizer)
        if subject is None:
            resource = self.shared.store.resource
            ref = ObjectRef(api_version=resource.api_version, kind=resource.kind, namespace=key[0] or None, name=key[1])
            subject = self.subjects[key] = Subject(ref, entry.uid, self._queue)
            subject.wake(Priority.EDIT if self._workers else Priority.ROUTINE)
            if predecessor := self._attempts.get(key):
                predecessor.interrupt()
        elif trigger != subject.trigger:
            # A new generation is news even in the reply to our own write: nobody has made an attempt at it yet.
            subject.edited(self.shared.store, entry.version if trigger[0] == subject.trigger[0] else -1)
        subject.trigger = trigger

    def _forget(self, subject: Subject) -> None:
        del self.subjects[subject.key]
        self._close(subject)
        if subject.key not in self._attempts:
            subject.keep_reads(set())

    def _close(self, subject: Subject) -> None:
        subject.close()
        subject.counted_as = self.shared.metrics.failing(subject.counted_as, None)

    async def _work(self) -> None:
        worker = asyncio.current_task()
        assert worker is not None
        while not self._stopping:
            self._idle.add(worker)
            key = await self._queue.get()
            self._idle.discard(worker)
            try:
                if subject := self.subjects.get(key):
                    await self._take_turn(subject)
            finally:
                self._queue.done(key)

    async def _take_turn(self, subject: Subject) -> None:
        token = logs.current_subject.set(subject)
        subject.begin_turn()
        try:
            if subject.due and subject.key not in self._stragglers:
                await self._attempt(subject)
            elif subject.unwritten:
                await self.shared.writer.publish(subject, subject.unwritten)
        except Exception as error:
            logs.error(subject, "the runtime failed, and will try again; please report this", error)
            subject.failures += 1
            subject.wake_after(backoff_delay(subject.failures, *self.shared.reconciler.backoff))
        finally:
            subject.end_turn()
            logs.current_subject.reset(token)

    async def _attempt(self, subject: Subject) -> None:
        subject.begin_attempt()
        entry = self.shared.store.entries[subject.key]
        header = entry.header
        if header.deletion_timestamp and self.shared.reconciler.finalizer not in (header.finalizers or ()):
            return
        attempt = self._attempts[subject.key] = Attempt(self.shared, subject, entry)
        try:
            await attempt.run()
        finally:
            del self._attempts[subject.key]
            if subject.gone:
                subject.keep_reads(set())
            if stragglers := attempt.stragglers():
                self._hold(subject.key, stragglers)

    def _hold(self, key: Key, stragglers: list[asyncio.Future[Any]]) -> None:
        """Start no attempt at `key`, not even at a successor, until work that outlived the last one has ended."""

        def release(_: object) -> None:
            del self._stragglers[key]
            self._queue.add(key, Priority.RELATED_CHANGE)

        self._stragglers[key] = asyncio.gather(*stragglers, return_exceptions=True)
        self._stragglers[key].add_done_callback(release)


def _trigger(header: Header, entry: Entry, finalizer: str | None) -> tuple[int, int]:
    content: tuple[object, ...] = ()
    if not header.generation:  # Kinds such as ConfigMap do not count their edits.
        content = tuple(
            (name, bytes(part)) for name, part in _decode_parts(entry.raw).items() if name not in _NOT_CONTENT
        )
    labels, annotations = (frozenset((pairs or {}).items()) for pairs in (header.labels, header.annotations))
    is_claimed = finalizer in (header.finalizers or ())  # `kubectl replace` drops finalizers, and changes nothing else.
    return header.generation, hash((labels, annotations, header.deletion_timestamp, is_claimed, content))
