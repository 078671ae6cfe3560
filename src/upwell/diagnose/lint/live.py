"""Checking the objects of any operator on a live cluster, with reads alone."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import msgspec

from upwell.diagnose.lint.checker import Checker
from upwell.diagnose.lint.rules import Breach
from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.sources.source import Unseen
from upwell.diagnose.walk.walker import diagnose
from upwell.healthcheck import health
from upwell.kube import ApiError, ApiResource, Client
from upwell.kube.watch import Changed, Deleted, Event, Interrupted, Listed, Listing, Resumed, Synced, follow
from upwell.objects.fields import Object, count_at, text_at
from upwell.status.cause import Cause, ObjectRef

_MIN_SECONDS_BETWEEN_WALKS = 5
_PARALLEL_WALKS = 16

_Hidden = tuple[str, int, ObjectRef | None]
"""The uid and generation of a ready object, and what fails below it."""


@dataclass(frozen=True, kw_only=True)
class LintResult:
    """What was seen of one kind."""

    kind: str
    seconds: float
    objects: int
    changes: int
    breaches: Sequence[Breach]
    unseen: Sequence[Unseen]
    """What could not be read, and so may hide a breach."""

    def to_dict(self) -> dict[str, Any]:
        """Return what `-o json` prints."""
        return {
            "kind": self.kind,
            "seconds": round(self.seconds, 1),
            "objects": self.objects,
            "changes": self.changes,
            "breaches": [breach.to_dict() for breach in self.breaches],
            "unseen": msgspec.to_builtins(list(self.unseen)),
        }


class Linter:
    """Watches the objects of one kind, in `namespace` or in all. See `Checker` for `grace`."""

    def __init__(
        self, client: Client, resource: ApiResource, *, namespace: str | None, labels: str | None, grace: float
    ) -> None:
        self._client = client
        self._resource = resource
        self._namespace = namespace if resource.namespaced else None
        self._labels = labels
        self._grace = grace
        self._checker = Checker(grace=grace)
        self._synced = asyncio.Event()
        self._live = False
        self._uids: set[str] = set()
        self._listed: set[str] = set()
        self._changes = 0
        self._unseen: dict[Unseen, None] = {}
        self._hidden_since: dict[_Hidden, float] = {}

    async def run(self, seconds: float, *, stop: asyncio.Event, started: Callable[[int], object]) -> LintResult:
        """Watch for `seconds`, or until `stop`. `started` gets the number of objects, once they are listed.

        Raises `ApiError` if the kind cannot be listed, or may not be watched.
        """
        try:
            async with asyncio.TaskGroup() as tasks:
                watch = tasks.create_task(self._watch())
                await self._synced.wait()
                began = time.monotonic()
                started(len(self._uids))
                await self._look_for(seconds, stop)
                watch.cancel()
        except* ApiError as errors:
            raise errors.exceptions[0] from None
        return LintResult(
            kind=self._resource.kind,
            seconds=time.monotonic() - began,
            objects=len(self._uids),
            changes=self._changes,
            breaches=self._checker.breaches,
            unseen=list(self._unseen),
        )

    async def _look_for(self, seconds: float, stop: asyncio.Event) -> None:
        now = time.monotonic()
        end = now + seconds
        while True:
            if self._live:  # Otherwise the operator may have caught up unseen.
                self._checker.look(at=now)
                await self._look_below(now)
            if now >= end or stop.is_set():
                return
            pause = min(max(self._grace, _MIN_SECONDS_BETWEEN_WALKS), end - time.monotonic())
            stopped = asyncio.create_task(stop.wait())
            await asyncio.wait([stopped], timeout=max(pause, 0))
            stopped.cancel()
            now = time.monotonic()

    async def _look_below(self, now: float) -> None:
        source, slots = LiveSource(self._client, max_age=60), asyncio.Semaphore(_PARALLEL_WALKS)

        async def hidden_below(obj: Object) -> Sequence[Cause]:
            async with slots:
                diagnosis = await diagnose(obj, source)
            self._unseen |= dict.fromkeys(diagnosis.unseen)
            return diagnosis.hidden

        ready = [obj for obj in self._checker.objects if health(obj).verdict == "ready"]
        before, self._hidden_since = self._hidden_since, {}
        for obj, causes in zip(ready, await asyncio.gather(*map(hidden_below, ready)), strict=True):
            for cause in causes:
                key = text_at(obj, "metadata", "uid"), count_at(obj, "metadata", "generation"), cause.object
                if now - self._hidden_since.setdefault(key, before.get(key, now)) >= self._grace:
                    self._checker.see_below(obj, cause)

    async def _watch(self) -> None:
        async with aclosing(
            follow(self._client, self._resource, namespace=self._namespace, labels=self._labels)
        ) as events:
            async for event in events:
                self._take(event)

    def _take(self, event: Event) -> None:
        match event:
            case Listing():
                self._listed.clear()
            case Listed(raw) | Changed(raw):
                obj = decode_version(self._resource, raw)
                self._uids.add(text_at(obj, "metadata", "uid"))
                self._listed.add(text_at(obj, "metadata", "uid"))
                self._changes += isinstance(event, Changed)
                self._checker.see(obj, at=time.monotonic(), listed=isinstance(event, Listed))
            case Deleted(raw):
                self._checker.forget(text_at(decode_version(self._resource, raw), "metadata", "uid"))
            case Synced() | Resumed():
                for uid in self._uids - self._listed:
                    self._checker.forget(uid)
                self._live = True
                self._synced.set()
            case Interrupted(error):
                if not self._synced.is_set() or error.code in (403, 405):
                    raise error
                self._live = False
                self._checker.interrupt()
                gap = Unseen(
                    kind=self._resource.kind, namespace=self._namespace, reason=error.reason, message=error.message
                )
                self._unseen[gap] = None


def decode_version(resource: ApiResource, raw: bytes) -> Object:
    """Return an object from a list or a watch, with the kind that items of built-in lists lack."""
    return {"apiVersion": resource.api_version, "kind": resource.kind} | msgspec.json.decode(raw, type=Object)
