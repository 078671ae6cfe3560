"""Patches of the reconciled object itself, each guarded by the resourceVersion that it was worked out from.

On `/status` the server ignores a uid, so nothing else keeps a write off a new object of the same name.
"""

from collections.abc import Callable, Collection
from typing import Any

import msgspec

from upwell.kube import ApiError
from upwell.kube.client import transport_of
from upwell.kube.depth import at_any_depth
from upwell.kube.encoding import JSON_PATCH, MERGE_PATCH, STRICT
from upwell.runtime.cache.entry import Entry, Header
from upwell.runtime.cache.feed import Feed, explain
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.state.subject import Subject
from upwell.status.raised import Failure

CONFLICT_RETRIES = 8

Patch = dict[str, Any] | list[dict[str, Any]]


class Stored(msgspec.Struct):
    """The parts of an object that a write is worked out from."""

    metadata: Header
    status: dict[str, Any] | None = None


decode_stored = at_any_depth(msgspec.json.Decoder(Stored).decode)


class Patcher:
    """Patches the objects of one reconciled kind."""

    def __init__(self, cache: Cache, feed: Feed, *, manager: str) -> None:
        self.resource = feed.resource
        self._transport = transport_of(cache.client)
        self._cache = None if feed in cache.feeds.values() else cache
        self._feed = feed
        self._manager = manager

    async def patch(
        self,
        subject: Subject,
        build: Callable[[Stored], Patch | None],
        *,
        subresource: str | None = None,
        strict: bool = False,
    ) -> Entry | None:
        """Send what `build` makes of the object, again after a conflict. Return the object, or None if it is gone."""
        namespace, name = subject.key
        store, path = self._feed.store, self.resource.path(namespace or None, name, subresource)
        params = {"fieldManager": self._manager} | (STRICT if strict else {})
        entry, conflicts = store.entries.get(subject.key), 0
        while entry and entry.uid == subject.uid and not subject.gone:
            patch = build(decode_stored(entry.raw))
            if not patch:
                return entry
            content_type = JSON_PATCH if isinstance(patch, list) else MERGE_PATCH
            try:
                body = msgspec.json.encode(patch)
                reply = await self._transport.request(
                    "PATCH", path, params=params, body=body, content_type=content_type, guarded=True
                )
            except ApiError as error:
                conflicts += 1
                if error.code not in (404, 409) or conflicts > CONFLICT_RETRIES:
                    raise
                entry = await self._feed.refresh(subject.key)
                if error.code == 404 and entry and entry.uid == subject.uid:
                    raise
            else:
                before, entry = entry.version, store.absorb(reply)
                if entry.version == before:  # The server dropped all that was new, so this version is someone else's.
                    return entry
                subject.schedule.wrote(store, entry.version)
                if self._cache and (shared := self._cache.started(subject.ref)):  # The handler may read its own kind.
                    subject.schedule.wrote(shared.store, shared.store.absorb(reply).version)
                return entry
        return None

    async def annotate(self, subject: Subject, name: str, value: str) -> None:
        """Set one annotation."""

        def patch(stored: Stored) -> Patch:
            return {"metadata": {"resourceVersion": stored.metadata.resource_version, "annotations": {name: value}}}

        await self.patch(subject, patch)

    async def swap_finalizers(
        self, subject: Subject, *, add: str | None = None, remove: Collection[str]
    ) -> Header | None:
        """Change finalizers in one write. Return the object's metadata, or None if the object is gone.

        If a deletion comes before `add`, nothing is removed either.
        """

        def patch(stored: Stored) -> Patch | None:
            metadata = stored.metadata
            finalizers = metadata.finalizers or []
            wanted = [each for each in finalizers if each not in remove] + (
                [add] if add and add not in finalizers else []
            )
            if wanted == finalizers or (add and metadata.deletion_timestamp):
                return None
            return {"metadata": {"resourceVersion": metadata.resource_version, "finalizers": wanted}}

        try:
            entry = await self.patch(subject, patch)
        except ApiError as error:
            cause = explain(error, self.resource, verbs="patch")
            what = f"add {add}" if add else f"remove {', '.join(remove)}"
            raise Failure(error.reason, f"cannot {what}: {cause}") from None
        return entry.header if entry else None
