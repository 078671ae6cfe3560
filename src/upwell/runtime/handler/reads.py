"""The cached reads of one attempt. Each is remembered, so that a change of it wakes the reader."""

import builtins
from collections.abc import Mapping
from typing import Any

from upwell.runtime.cache.entry import Entry, Key, version_of
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.cache.field_index import Where
from upwell.runtime.cache.queries import Query, Selector
from upwell.runtime.cache.store import Observer, Store
from upwell.runtime.declare.rights import READ_VERBS, Kind, Rights, kind_name, kind_of
from upwell.runtime.handler.decoding import check_path, those_that_decode, typed, whole
from upwell.runtime.state.subject import Subject
from upwell.status.cause import ObjectRef
from upwell.status.raised import Stalled


class Reads:
    """Serves `ctx.get` and `ctx.list`."""

    def __init__(self, subject: Subject, cache: Cache, rights: Rights) -> None:
        self.queries: set[tuple[Store, Query | Where]] = set()
        self._subject = subject
        self._reader: Observer = subject
        self._cache = cache
        self._rights = rights
        self._first_seen: dict[tuple[Store, Key], Entry] = {}
        self._listed: list[tuple[Store, set[Key]]] = []

    async def locate(self, kind: str, namespace: str | None, verbs: frozenset[str]) -> tuple[Feed, str]:
        """Return the ready feed of `kind`, and the namespace that is meant: by default the reader's own."""
        self._rights.check(kind, verbs)
        namespace = self._subject.key[0] if namespace is None else namespace
        feed = await self._cache.feed(kind, namespace)
        await feed.ready(self._reader)
        if not namespace and feed.namespace:
            for each in await self._cache.feeds_in(kind):
                await each.ready(self._reader)
        return feed, namespace if feed.resource.namespaced else ""

    async def get(self, kind: str, name: str, namespace: str | None) -> dict[str, Any] | None:
        feed, namespace = await self.locate(kind, namespace, READ_VERBS)
        if feed.resource.namespaced and not namespace:
            raise Stalled("NamespaceRequired", f"a {feed.resource.kind} is in a namespace; pass namespace= to ctx.get")
        key = (namespace, name)
        await self.follow(feed, key)
        entry = feed.store.entries.get(key)
        return self.decode(feed.store, self.saw(feed.store, key, entry)) if entry else None

    async def list(
        self, kind: Kind, labels: Mapping[str, str], namespace: str | None, where: Mapping[str, object] | None = None
    ) -> builtins.list[Any]:
        _, namespace = await self.locate(kind_name(kind), namespace, READ_VERBS)
        among = Selector.of(namespace, labels, wakes=not where)
        indexed = Where.of(among, where) if where else None
        if where and not isinstance(kind, str):
            for path in where:
                check_path(kind, path)
        feeds = await self._cache.feeds_in(kind_name(kind), namespace)
        return [obj for feed in feeds for obj in await self._list(kind, feed, among, indexed)]

    async def _list(self, kind: Kind, feed: Feed, among: Selector, indexed: Where | None) -> builtins.list[Any]:
        store, keys = feed.store, await self.follow(feed, among)
        if indexed:
            keys = store.watch_fields(indexed, self._reader)
            self._subscribe(store, indexed)
        self._listed.append((store, keys))
        entries = [self.saw(store, key, store.entries[key]) for key in sorted(keys)]
        return those_that_decode(entries, lambda entry: typed(kind, self.decode(store, entry)), self._subject)

    async def watched(self, obj: dict[str, Any]) -> dict[str, Any] | None:
        """See to it that a change of `obj`, wherever that came from, wakes the reader. None if it does not exist."""
        ref = ObjectRef.of(obj)
        if self._is_watched(ref):
            return obj
        found = await self.get(kind_of(obj), ref.name, ref.namespace)
        return found and max(found, obj, key=lambda each: version_of(each["metadata"].get("resourceVersion", "")))

    async def follow(self, feed: Feed, query: Query) -> set[Key]:
        """Have the store keep what `query` matches, asking the server only the first time. Return the keys."""
        store = feed.store
        interest = store.watch(query, self._reader)
        self._subscribe(store, query)
        if not interest.loaded:
            with store.first_read(interest):
                await feed.load(query)
        return interest.members

    def saw(self, store: Store, key: Key, entry: Entry) -> Entry:
        """Note that the handler is given `entry`, and return it."""
        self._first_seen.setdefault((store, key), entry)
        return entry

    def first_seen(self, store: Store, key: Key) -> Entry | None:
        """Return the oldest version of an object that the handler was given, and so may have copied from."""
        return self._first_seen.get((store, key))

    def decode(self, store: Store, entry: Entry) -> dict[str, Any]:
        """Return a private copy of a cached object. A Secret's values are hidden in all messages from then on."""
        obj: dict[str, Any] = whole(store, entry)
        self._subject.learn_secrets(obj)
        return obj

    def _subscribe(self, store: Store, query: Query | Where) -> None:
        self.queries.add((store, query))

    def _is_watched(self, ref: ObjectRef) -> bool:
        cached = self._cache.peek(ref)
        if cached is None:
            return False
        (store, entry), key = cached, (ref.namespace or "", ref.name)
        return (
            (entry.parent is not None and entry.parent.uid == self._subject.uid)
            or (store, key) in self.queries
            or any(listed is store and key in keys for listed, keys in self._listed)
        )
