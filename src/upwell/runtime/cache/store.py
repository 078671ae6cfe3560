"""The cache of one kind: one watch, and only the objects that someone reconciles, controls or has read."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import msgspec

from upwell.kube import ApiError, ApiResource, Client
from upwell.kube.watch import Changed, Deleted, Interrupted, Listed, Listing, Synced, follow
from upwell.runtime.cache.entry import Entry, Header, Key, Parent, header_of, version_of
from upwell.runtime.cache.queries import Interest, Interests, Query, Selector

log = logging.getLogger("upwell")


class Observer(Protocol):
    """An object whose next attempt is due when something that it controls or has read changes."""

    def related_changed(self, store: Store, key: Key, uid: str, version: int) -> None: ...


class Owners(Protocol):
    """The objects that this process reconciles, seen as parents."""

    def reconciles(self, parent: Parent) -> bool: ...

    def find(self, parent: Parent) -> Observer | None: ...


class Store:
    """Never older than our own last write: the replies to writes are taken in too, in the order of their versions."""

    def __init__(
        self, client: Client, resource: ApiResource, namespace: str | None, labels: str | None, owners: Owners
    ) -> None:
        self.resource = resource
        self.entries: dict[Key, Entry] = {}
        self.on_change: Callable[[Header, Entry | None], None] | None = None
        """Set for a kind that is reconciled, all of whose objects are kept. The entry is None after a deletion."""
        self.error: ApiError | None = None
        """Why the watch is down, while it is."""
        self.incomplete_applies: dict[Key, int] = {}
        """For children of whose manifest the server keeps only a part: what the last apply left."""
        self._client = client
        self._namespace = namespace
        self._labels = labels
        self._owners = owners
        self._interests: Interests[Observer] = Interests()
        self._children: dict[str, set[Key]] = {}
        self._watched_to = 0
        self._synced = False
        self._settled = asyncio.Event()
        self._lists = 0
        self._turned_away: set[Observer] = set()
        self._left_during_loads: list[dict[Key, int]] = []

    async def run(self) -> None:
        """Keep the entries up to date until cancelled."""
        before: dict[Key, Entry] = {}
        listed: set[Key] = set()
        async for event in follow(self._client, self.resource, namespace=self._namespace, labels=self._labels):
            if isinstance(event, Changed | Deleted):
                header = header_of(event.raw)
                self._take(header, event.raw if isinstance(event, Changed) else None)
                self._watched_to = version_of(header.resource_version)
            elif isinstance(event, Listed):
                self._take_listed(event.raw, before, listed)
            elif isinstance(event, Listing):
                before, listed = dict(self.entries), set()
                self._synced, self._lists = False, self._lists + 1
                self._settled.clear()
            elif isinstance(event, Interrupted):
                self._interrupted(event.error)
            else:
                if isinstance(event, Synced):
                    self._sweep(before, listed, version_of(event.resource_version))
                    before, listed = {}, set()
                self._recovered()

    async def ready(self, observer: Observer | None = None) -> None:
        """Wait until the entries can be trusted, or raise why not. `observer` is then woken once they can."""
        while not self._settled.is_set():
            await self._settled.wait()
        if self.error and (not self._synced or self.error.code in (403, 404)):
            if observer:
                self._turned_away.add(observer)
            error = self.error
            raise ApiError(error.code, error.reason, explain(error, self.resource), error.details)

    def decode(self, entry: Entry) -> dict[str, Any]:
        """Return a private copy of a cached object."""
        obj: dict[str, Any] = msgspec.json.decode(entry.raw)
        obj["apiVersion"], obj["kind"] = self.resource.api_version, self.resource.kind  # Listed built-ins lack both.
        return obj

    def children_of(self, uid: str) -> list[Key]:
        """Return the keys of the objects that `uid` controls."""
        return sorted(self._children.get(uid, ()))

    def absorb(self, raw: bytes) -> Entry:
        """Take in the server's reply to a write, and return it as an entry."""
        header = header_of(raw)
        entry = _entry(header, raw)
        if entry.version > self._watched_to:  # Otherwise the watch has told of this, and perhaps of a deletion since.
            self._take(header, raw, entry)
        return entry

    def watch(self, query: Query, reader: Observer) -> Interest[Observer]:
        """Keep what `query` matches, and wake `reader` when that changes, until `release`."""
        interest = self._interests.add(query, reader)
        if not interest.loaded and not isinstance(query, Selector) and (self.on_change or query in self.entries):
            interest.loaded = True  # The watch has kept it all along.
            interest.members = {query} if query in self.entries else set()
        return interest

    def release(self, query: Query, reader: Observer) -> None:
        """Undo `watch`."""
        for key in self._interests.remove(query, reader):
            entry = self.entries.get(key)
            if entry and not self._wanted(entry.parent) and not any(self._interests.matching(entry.header)):
                self._put(key, None)

    async def load(self, query: Query) -> list[Key]:
        """Ask the server for what `query` matches, merge that with what the watch says meanwhile, and return it."""
        while True:
            await self.ready()
            lists, left = self._lists, dict[Key, int]()
            self._left_during_loads.append(left)
            try:
                found = await self._fetch(query)
            finally:
                self._left_during_loads[:] = [other for other in self._left_during_loads if other is not left]
            if lists == self._lists:  # A new list reports no deletions, so it would leave `left` incomplete.
                break
        keys = []
        for raw in found:
            header = header_of(raw)
            if version_of(header.resource_version) > left.get(header.key, -1):
                self._take(header, raw)
                if entry := self.entries.get(header.key):  # It may have been here before the query was.
                    self._reindex(entry.header, None, present=True)
                keys.append(header.key)
        return keys

    async def refresh(self, key: Key) -> Entry | None:
        """Return the object as the server has it now, after a write found the cache to be behind."""
        known = self.entries.get(key)
        if not await self.load(key) and known and self.entries.get(key) is known:
            self._take(known.header, None)
        return self.entries.get(key)

    async def _fetch(self, query: Query) -> Iterable[bytes]:
        if isinstance(query, Selector):
            namespace = query.namespace or self._namespace
            return map(
                msgspec.json.encode,
                await self._client.list(self.resource, namespace=namespace, labels=dict(query.labels)),
            )
        if self._labels:  # A get would bring back an object that has left this shard.
            fields = {"metadata.name": query[1]}
            listed = await self._client.list(
                self.resource, namespace=query[0] or None, labels=self._labels, fields=fields
            )
            return map(msgspec.json.encode, listed)
        found = await self._client.get(self.resource, query[1], namespace=query[0] or None)
        return [msgspec.json.encode(found)] if found else []

    def _take(self, header: Header, raw: bytes | None, entry: Entry | None = None, *, force: bool = False) -> None:
        key, version = header.key, version_of(header.resource_version)
        old = self.entries.get(key)
        if old and not force and 0 < version < old.version + (raw is not None):
            return
        new = None if raw is None else entry or _entry(header, raw)
        observers = self._reindex(header, old, present=new is not None)
        if new and not observers and not self._wanted(new.parent):
            new = None
        if new is None:
            for left in self._left_during_loads:
                left[key] = version
        if old is None and new is None:
            return
        self._put(key, new)
        if self.on_change:
            self.on_change(header, new)
        # The first list is news to no owner: one that needs this kind is still waiting for it.
        for side in (old, new) if self._synced or self._lists > 1 else ():
            if side and side.parent and (owner := self._owners.find(side.parent)):
                observers.add(owner)
        for observer in observers:
            observer.related_changed(self, key, header.uid, version if new else -1)

    def _reindex(self, header: Header, old: Entry | None, *, present: bool) -> set[Observer]:
        """Move an object between the queries that matched it and those that do now. Return the readers of both."""
        readers: set[Observer] = set()
        if self._interests:
            for interest in self._interests.matching(old.header) if old else ():
                interest.members.discard(header.key)
                readers |= interest.readers
            for interest in self._interests.matching(header) if present else ():
                interest.members.add(header.key)
                readers |= interest.readers
        return readers

    def _wanted(self, parent: Parent | None) -> bool:
        return self.on_change is not None or (parent is not None and self._owners.reconciles(parent))

    def _put(self, key: Key, new: Entry | None) -> None:
        old = self.entries.get(key)
        if old and old.parent and (new is None or new.parent != old.parent):
            siblings = self._children[old.parent.uid]
            siblings.remove(key)
            if not siblings:
                del self._children[old.parent.uid]
        if new is None:
            del self.entries[key]
            self.incomplete_applies.pop(key, None)
            return
        self.entries[key] = new
        if new.parent:
            self._children.setdefault(new.parent.uid, set()).add(key)

    def _take_listed(self, raw: bytes, before: dict[Key, Entry], listed: set[Key]) -> None:
        header = header_of(raw)
        old = self.entries.get(header.key)
        # The list is newer than all that came before it, even if a restore of etcd has turned the versions back.
        outdated = old is not None and old is before.get(header.key)
        self._take(header, raw, force=outdated and old is not None and str(old.version) != header.resource_version)
        if header.key in self.entries:
            listed.add(header.key)

    def _sweep(self, before: dict[Key, Entry], listed: set[Key], version: int) -> None:
        for key in self.entries.keys() - listed:
            entry = self.entries.get(key)
            if entry and (entry is before.get(key) or entry.version <= version):
                self._take(entry.header, None)
        self._watched_to, self._synced = version, True

    def _interrupted(self, error: ApiError) -> None:
        if self.error is None or self.error.reason != error.reason:
            log.warning("cannot watch %s, and will keep trying: %s", self.resource.kind, explain(error, self.resource))
        self.error = error
        self._settled.set()

    def _recovered(self) -> None:
        if self.error:
            log.info("watching %s again", self.resource.kind)
        self.error = None
        self._settled.set()
        while self._turned_away:
            self._turned_away.pop().related_changed(self, ("", ""), "", -1)


def explain(error: ApiError, resource: ApiResource, *, verbs: str = "get, list, watch", subresource: str = "") -> str:
    """Return the server's message and, for a refusal by RBAC, the rule that would mend it."""
    if error.code != 403 or " cannot " not in error.message:
        return error.message
    name = f"{resource.plural}/{subresource}" if subresource else resource.plural
    rule = f'{{apiGroups: ["{resource.group}"], resources: [{name}], verbs: [{verbs}]}}'
    return f"{error.message}; grant the operator the RBAC rule {rule}"


def _entry(header: Header, raw: bytes) -> Entry:
    return Entry(raw, header.uid, version_of(header.resource_version), header.parent)
