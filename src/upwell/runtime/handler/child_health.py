"""Judging children with the code of `upwell why`, and looking again below those that are not ready (guarantee 2)."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.walk.scope import OPERATOR
from upwell.diagnose.walk.walker import diagnose
from upwell.healthcheck import follows_contract, health, is_built_in
from upwell.healthcheck.verdict import Health
from upwell.runtime.cache.entry import version_of
from upwell.runtime.cache.stores import Cache
from upwell.runtime.reconcile.conclusion import Judged, without_echo
from upwell.runtime.schedule.queue import Priority
from upwell.runtime.schedule.subject import Subject
from upwell.status.cause import Cause, ObjectRef
from upwell.status.outcome import fingerprint

SOONEST_LOOK = 1.0
_LATEST_LOOK = 30.0
_LASTING_BLIND_SPOTS = frozenset({"Forbidden", "KindNotServed", "LimitReached", "NotFound", "Unavailable"})


@dataclass(slots=True)
class _Seen:
    judged: Judged
    version: int
    cached: bool
    counts: bool
    hiding: dict[str, Any] | None
    """The object, if something below it could fail, or recover, with no change to it that a watch would see."""


class Judge:
    """The health of all that one attempt has applied, required or inspected."""

    def __init__(self, subject: Subject, cache: Cache, source: LiveSource, standing: Cause | None) -> None:
        self._subject = subject
        self._cache = cache
        self._source = source
        self._standing = standing
        self._seen: dict[ObjectRef, _Seen] = {}

    @property
    def counted(self) -> list[Judged]:
        """The objects whose health counts toward the outcome, in the order in which they were first judged."""
        return [seen.judged for seen in self._seen.values() if seen.counts]

    async def judge(self, obj: dict[str, Any], *, counts: bool, step: str | None) -> Judged:
        """Judge `obj`, or the cache's copy of it if that is newer."""
        ref, version = ObjectRef.of(obj), version_of(obj["metadata"].get("resourceVersion", ""))
        cached = self._cache.peek(ref)
        if cached and cached[1].version > version:
            obj, version = cached[0].decode(cached[1]), cached[1].version
        judged = Judged(ref, await self._health(obj), step)
        tells_all = judged.is_ready or follows_contract(obj)
        return self._keep(_Seen(judged, version, cached is not None, counts, None if tells_all else obj))

    def missing(self, ref: ObjectRef, *, counts: bool, step: str | None) -> Judged:
        """Judge an object that does not exist."""
        judged = Judged(ref, Health("progressing", "NotFound", "it does not exist"), step)
        return self._keep(_Seen(judged, version=0, cached=False, counts=counts, hiding=None))

    async def catch_up(self) -> None:
        """Judge again whatever has changed since it was judged, so that a long attempt does not end falsely ready."""
        for ref, seen in list(self._seen.items()):
            cached = self._cache.peek(ref) if seen.counts else None
            if cached and cached[1].version > seen.version:
                await self.judge(cached[0].decode(cached[1]), counts=True, step=seen.judged.step)
            elif seen.counts and seen.cached and not cached:
                seen.judged = replace(seen.judged, health=Health("progressing", "ChildDeleted", "it was deleted"))

    def keep_looking(self, standing: Cause | None) -> asyncio.Task[None] | None:
        """Start the task that wakes the object when the root cause below an unready child changes."""
        self._standing = standing
        return asyncio.create_task(self._look_out()) if self._hiding() else None

    def _keep(self, seen: _Seen) -> Judged:
        ref = seen.judged.ref
        seen.counts = seen.counts or (ref in self._seen and self._seen[ref].counts)
        self._seen[ref] = seen
        return seen.judged

    def _hiding(self) -> list[tuple[dict[str, Any], Health]]:
        # A list, since a task that the handler left behind may add to `_seen` while the lookout is at work.
        return [(seen.hiding, seen.judged.health) for seen in self._seen.values() if seen.hiding]

    async def _look_out(self) -> None:
        # Polled, because to watch every pod in the cluster would cost a healthy operator far more.
        began = time.monotonic()
        while True:
            await asyncio.sleep(min(max((time.monotonic() - began) / 4, SOONEST_LOOK), _LATEST_LOOK))
            for obj, before in self._hiding():
                now = await self._health(obj)
                if (now.verdict, fingerprint(now.failure)) != (before.verdict, fingerprint(before.failure)):
                    self._subject.wake(Priority.RELATED_CHANGE)
                    return

    async def _health(self, obj: dict[str, Any]) -> Health:
        own = health(obj, steady=True)
        if own.verdict == "ready":
            return own
        diagnosis = await diagnose(obj, self._source, scope=OPERATOR)
        # Below a custom kind the walk tries every kind, and refusals are to be expected.
        refusals = [unseen.message for unseen in diagnosis.unseen if unseen.reason == "Forbidden" and is_built_in(obj)]
        for refusal in refusals:
            _warn_once(f"a root cause may be missed: {refusal}")
        if diagnosis.failure is None:
            # A look that failed for a passing reason is no evidence that a failure has gone.
            blind = any(unseen.reason not in _LASTING_BLIND_SPOTS for unseen in diagnosis.unseen)
            nodes = self._standing.walk() if blind and self._standing and diagnosis.verdict == "progressing" else ()
            failure = next((node for node in nodes if node.object == diagnosis.object), None)
        else:
            failure = without_echo(diagnosis.failure, self._subject.ref)
        if failure:
            root = failure.root_cause
            return Health("failing", root.reason, root.message, failure)
        if diagnosis.failure:
            return Health("progressing", "DependencyCycle", f"it waits for {self._subject.ref}")
        note = f" (a failure below it would not be seen: {refusals[0]})" if refusals else ""
        return replace(own, verdict=diagnosis.verdict, message=own.message + note, failure=None)


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logging.getLogger("upwell").warning("%s", message)
