"""Letting go of the objects that leave a handler's selection, so that none keeps a finalizer for ever."""

import asyncio
import contextvars
from collections.abc import Container
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec

from upwell.kube import ApiError
from upwell.kube.watch import Listed, Synced, follow
from upwell.runtime.cache.entry import Entry, Header, Key, header_of
from upwell.runtime.cache.feed import explain
from upwell.runtime.declare.rights import ALL_VERBS, JOB_KIND
from upwell.runtime.handler.children.apply import JOB
from upwell.runtime.handler.decoding import whole
from upwell.runtime.publish.patcher import CONFLICT_RETRIES
from upwell.runtime.reconcile import released_jobs
from upwell.runtime.reconcile.shared import Shared
from upwell.runtime.schedule.backoff import backoff_delay
from upwell.runtime.telemetry import logs
from upwell.status.cause import ObjectRef
from upwell.status.redaction import Redactor

DESELECTED = "Deselected"

_ATTEMPT_POLL = 0.5


def is_selected(shared: Shared, header: Header, entry: Entry) -> bool:
    """Whether the handler is for this object. One that `when` cannot judge is, so that its attempt reports why."""
    selection, kind = shared.reconciler.selection, shared.reconciler.kind
    if not selection.has_labels(header.labels):
        return False
    if selection.when is None:
        return True
    try:
        return selection.accepts(whole(shared.feed.store, entry, dict if isinstance(kind, str) else kind))
    except (Exception, SystemExit):
        return True


@dataclass(slots=True)
class _Departure:
    """An object that may have left."""

    ref: ObjectRef
    uid: str
    was_reconciled: bool
    failures: int = 0
    gone: bool = False
    redactor: Redactor = field(default_factory=Redactor)

    def __str__(self) -> str:
        return logs.name_of(self.ref)


class Departures:
    """Asks the server about each such object, since a watch by label reports a departure as a deletion."""

    def __init__(self, shared: Shared, reconciled: Container[Key], attempted: Container[Key]) -> None:
        self._shared = shared
        self._reconciled = reconciled
        self._attempted = attempted
        self._pending: dict[tuple[Key, str], _Departure] = {}
        self._queue: asyncio.Queue[tuple[Key, str]] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        """Begin, on the leader, with those that left while no replica led."""
        reconciler = self._shared.reconciler
        work = [self._work(), self._sweep()] if reconciler.finalizer or reconciler.keeps_records else [self._work()]
        self._tasks = [asyncio.create_task(each, context=contextvars.Context()) for each in work]

    def stop(self) -> None:
        while self._tasks:
            self._tasks.pop().cancel()

    def note(self, header: Header, *, was_reconciled: bool = False) -> None:
        """Note an object that is not selected, or that the watch no longer shows."""
        if not self._tasks or not (self._held(header) or (was_reconciled and not header.deletion_timestamp)):
            return
        if (identity := (header.key, header.uid)) not in self._pending:
            self._pending[identity] = _Departure(self._shared.feed.store.ref(header.key), header.uid, was_reconciled)
            self._queue.put_nowait(identity)

    def _held(self, header: Header) -> list[str]:
        reconciler = self._shared.reconciler
        # A Job with no record has the cleanup finalizer as a child, and its parent removes that.
        is_job = self._shared.feed.resource.group_kind == JOB
        is_child = is_job and reconciler.record_annotation not in (header.annotations or ())
        ours = (reconciler.finalizer, None if is_child else reconciler.cleanup_finalizer)
        return [name for name in header.finalizers or () if name in ours]

    async def _sweep(self) -> None:
        """Look for the finalizer on all objects of the kind, in every shard: a page of their metadata at a time."""
        feed, reconciler = self._shared.feed, self._shared.reconciler
        while True:
            listing = follow(self._shared.cache.client, feed.resource, namespace=feed.namespace, metadata_only=True)
            async with aclosing(listing) as events:
                while not isinstance(event := await anext(events), Synced):
                    if isinstance(event, Listed) and (header := header_of(event.raw)).key not in self._reconciled:
                        is_another_shards = header.key not in feed.store.entries
                        if not (is_another_shards and reconciler.selection.has_labels(header.labels)):
                            self.note(header)
            if reconciler.resync is None:
                return
            await asyncio.sleep(reconciler.resync)

    async def _work(self) -> None:
        while True:
            identity = await self._queue.get()
            if (departure := self._pending.pop(identity, None)) is None:  # It was noted again before its retry.
                continue
            # Its last attempt may be creating a Job just now.
            if identity[0] in self._attempted and self._shared.reconciler.rights.allows(JOB_KIND, ALL_VERBS):
                self._retry(identity, departure, _ATTEMPT_POLL)
                continue
            try:
                await self._release(departure)
            except Exception as error:
                departure.failures += 1
                self._retry(identity, departure, backoff_delay(departure.failures, *self._shared.reconciler.backoff))
                if departure.failures == 1:
                    await self._report(departure, error)

    def _retry(self, identity: tuple[Key, str], departure: _Departure, delay: float) -> None:
        self._pending[identity] = departure
        asyncio.get_running_loop().call_later(delay, self._queue.put_nowait, identity)

    async def _release(self, departure: _Departure) -> None:
        shared, ref, removed = self._shared, departure.ref, []
        client, resource = shared.cache.client, shared.feed.resource
        for conflicts in range(CONFLICT_RETRIES + 1):
            live = await client.get(resource, ref.name, namespace=ref.namespace)
            if live is None or live["metadata"]["uid"] != departure.uid:
                return
            entry = Entry(msgspec.json.encode(live), departure.uid, 0, None)
            if is_selected(shared, header := entry.header, entry):  # It is back, or has only moved to another shard.
                return
            if not (removed := self._held(header)):
                break
            try:
                version = await self._release_jobs(ref, header)
                await self._patch(
                    ref, version, finalizers=[each for each in header.finalizers or () if each not in removed]
                )
                break
            except ApiError as error:
                if error.code not in (404, 409) or conflicts == CONFLICT_RETRIES:
                    raise
        if removed or departure.was_reconciled:
            message = f"{shared.reconciler.operator} no longer selects it"
            message += f", and has removed {' and '.join(removed)} without cleaning up" if removed else ""
            logs.info(departure, message)
            await shared.recorder.record(departure, DESELECTED, message)

    async def _release_jobs(self, ref: ObjectRef, header: Header) -> str:
        """Record how the object's held Jobs have ended, and then release them. Return its resourceVersion."""
        client, reconciler, version = self._shared.cache.client, self._shared.reconciler, header.resource_version
        jobs = await released_jobs.held_jobs(client, reconciler, header)
        if annotations := released_jobs.with_results(reconciler, header, jobs):
            version = await self._patch(ref, version, annotations=annotations)
        for job in jobs:
            await released_jobs.release(client, reconciler, job)
        return version

    async def _patch(self, ref: ObjectRef, version: str, **metadata: object) -> str:
        shared, patch = self._shared, {"metadata": {"resourceVersion": version, **metadata}}
        patched = await shared.cache.client.patch(
            shared.feed.resource, ref.name, patch, namespace=ref.namespace, manager=shared.reconciler.operator
        )
        return str(patched["metadata"]["resourceVersion"])

    async def _report(self, departure: _Departure, error: Exception) -> None:
        if not isinstance(error, ApiError):
            logs.error(departure, "the runtime failed to let go of it, and will try again; please report this", error)
            return
        why = explain(error, self._shared.feed.resource, verbs="get, patch")
        message = f"cannot let go of an object that is no longer selected, and will keep trying: {why}"
        logs.warning(departure, message)
        await self._shared.recorder.record(departure, error.reason, message, warning=True)
