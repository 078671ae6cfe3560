"""The health of all that one attempt has applied, required or inspected (guarantees 2 and 4)."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from upwell.healthcheck.verdict import Health
from upwell.runtime.cache.entry import version_of
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.cache.store import Store
from upwell.runtime.handler.child_health import ChildHealth
from upwell.runtime.handler.conclusion import Judged, in_cycle, unready_since
from upwell.runtime.handler.reads import Reads
from upwell.runtime.schedule.queue import Priority
from upwell.runtime.state.subject import OwnReason, Subject, Subjects
from upwell.status.cause import Cause, ObjectRef
from upwell.status.outcome import fingerprint

SHORTEST_POLL = 1.0
_LONGEST_POLL = 30.0
_DELETED = Health("progressing", "ChildDeleted", "it was deleted")
_TURNED_READY = Health("progressing", "ChildChanged", "it became ready after the handler had read it")


@dataclass(slots=True)
class _Seen:
    judged: Judged
    version: int
    uid: str
    """Empty if it was not in the cache."""
    counts: bool
    polled: dict[str, Any] | None
    """The object, if something below it could fail, or recover, with no change to it that a watch would see."""


class Judge:
    """Keeps the latest verdict on each object, and polls below those that a watch cannot vouch for."""

    def __init__(
        self, subject: Subject, subjects: Subjects, cache: Cache, reads: Reads, health: ChildHealth, *, manager: str
    ) -> None:
        self._manager = manager
        self._subject = subject
        self._subjects = subjects
        self._cache = cache
        self._reads = reads
        self._health = health
        self._inspected: set[ObjectRef] = set()
        self._seen: dict[ObjectRef, _Seen] = {}
        self._reasons: dict[ObjectRef, OwnReason] = {}

    @property
    def counted(self) -> list[Judged]:
        """The objects whose health counts toward the outcome, in the order in which they were first judged."""
        return [_with_reason(seen.judged, self._reasons) for seen in self._seen.values() if seen.counts]

    def set_reason(self, ref: ObjectRef, reason: OwnReason) -> None:
        """Put `reason` above a failure of `ref`, also above one that comes after the handler has looked."""
        self._reasons[ref] = reason

    async def judge(self, obj: dict[str, Any], *, counts: bool, step: str | None) -> Judged:
        """Judge `obj`, or the cache's copy of it if that is newer.

        It is ready only if it also was in the version that the handler first saw, and may have copied from.
        """
        ref, version = ObjectRef.of(obj), version_of(obj["metadata"].get("resourceVersion", ""))
        cached = self._cache.peek(ref)
        if cached and cached[1].version > version:
            obj, version = cached[0].decode(cached[1]), cached[1].version
        judged = Judged(ref, await self._health.of(obj), step)
        if judged.is_awaited:
            judged = replace(judged, unready_since=unready_since(obj, manager=self._manager, now=datetime.now(UTC)))
        if not judged.is_ready and (cycle := self._subjects.cycle(self._subject, ref)):
            judged = in_cycle(judged, cycle)
        polled = obj if self._health.needs_polling(obj, judged.health) else None
        if not (judged.is_ready and cached and await self._was_unready(cached[0], ref, version)):
            return self._keep(_Seen(judged, version, cached[1].uid if cached else "", counts, polled))
        self._subject.schedule.wake(Priority.RELATED_CHANGE)
        behind = self._keep(_Seen(_just_now(judged, _TURNED_READY), version, cached[1].uid, counts, None))
        # A handler that inspects an object again is polling it, and would never end.
        is_polling = not counts and ref in self._inspected
        self._inspected.add(ref)
        return judged if is_polling else behind

    def missing(self, ref: ObjectRef, *, counts: bool, step: str | None) -> Judged:
        """Judge an object that does not exist."""
        judged = Judged(ref, Health("progressing", "NotFound", "it does not exist"), step)
        return self._keep(_Seen(judged, version=0, uid="", counts=counts, polled=None))

    async def current(self, ref: ObjectRef, step: str | None) -> Judged:
        """Return the health of `ref` as it is cached now, and remember nothing."""
        cached = self._cache.peek(ref)
        unseen = _why_lost(self._cache.started(ref), ref)
        if cached and not unseen:
            judged = Judged(ref, await self._health.of(cached[0].decode(cached[1])), step)
            return _with_reason(judged, {**(self._subject.own_reasons or {}), **self._reasons})
        return Judged(ref, unseen or _DELETED, step)

    async def catch_up(self) -> None:
        """Judge again whatever has changed since it was judged, so that a long attempt does not end falsely ready."""
        self._subject.keep_reasons(self._reasons)
        self._subject.concluding(tuple(seen.uid for seen in self._seen.values() if seen.counts))
        for ref, seen in list(self._seen.items()):
            if not seen.counts:
                continue
            feed = self._cache.started(ref)
            entry = feed.store.entries.get((ref.namespace or "", ref.name)) if feed else None
            if unseen := _why_lost(feed, ref) or (_DELETED if seen.uid and not entry else None):
                seen.judged = _just_now(seen.judged, unseen)
            elif feed and entry and entry.version > seen.version:
                await self.judge(feed.store.decode(entry), counts=True, step=seen.judged.step)

    def start_polling(self, standing: Cause | None) -> asyncio.Task[None] | None:
        """Start the task that wakes the object when the root cause below a child changes, if any needs it."""
        self._health.stands(standing)
        return asyncio.create_task(self._poll()) if self._polled() else None

    async def _was_unready(self, store: Store, ref: ObjectRef, version: int) -> bool:
        first = self._reads.first_seen(store, (ref.namespace or "", ref.name))
        if first is None or first.version >= version:
            return False
        return not Judged(ref, await self._health.of(store.decode(first))).is_ready

    def _keep(self, seen: _Seen) -> Judged:
        ref = seen.judged.ref
        seen.counts = seen.counts or (ref in self._seen and self._seen[ref].counts)
        self._seen[ref] = seen
        if seen.counts and not seen.judged.is_ready:
            self._subject.doubt()
        return seen.judged

    def _polled(self) -> list[tuple[dict[str, Any], Health]]:
        # A list, since a task that the handler left behind may add to `_seen` during a poll.
        return [(seen.polled, seen.judged.health) for seen in self._seen.values() if seen.polled]

    async def _poll(self) -> None:
        # Polled, because to watch every pod in the cluster would cost a healthy operator far more.
        began = time.monotonic()
        while polled := self._polled():
            pause = min(max((time.monotonic() - began) / 4, SHORTEST_POLL), _LONGEST_POLL)
            await asyncio.sleep(_LONGEST_POLL if all(before.verdict == "ready" for _, before in polled) else pause)
            for obj, before in polled:
                now = await self._health.of(obj)
                if (now.verdict, fingerprint(now.failure)) != (before.verdict, fingerprint(before.failure)):
                    self._subject.schedule.wake(Priority.RELATED_CHANGE)
                    return


def _with_reason(judged: Judged, reasons: Mapping[ObjectRef, OwnReason]) -> Judged:
    if not judged.health.failure or (reason := reasons.get(judged.ref)) is None:
        return judged
    return replace(judged, own_reason=reason if isinstance(reason, str) else reason(judged.health.failure))


def _why_lost(feed: Feed | None, ref: ObjectRef) -> Health | None:
    if not (feed and feed.is_lost and feed.error):
        return None
    error = feed.failure(feed.error)
    cause = Cause(object=ref, reason=error.reason, message=f"cannot watch it: {error.message}", terminal=False)
    return Health("failing", cause.reason, cause.message, cause)


def _just_now(judged: Judged, health: Health) -> Judged:
    return replace(judged, health=health, unready_since=datetime.now(UTC))
