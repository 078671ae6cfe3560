"""One feed for each kind, shared by every handler in the process."""

import re
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from upwell.kube import ApiResource, Client, KindNotServed
from upwell.objects.kinds import GroupKind
from upwell.runtime.cache.entry import Entry, Parent
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.store import Observer, Owners, Store
from upwell.status.cause import ObjectRef

_SELECTOR_KEY = re.compile(r"(?:^|,)\s*!?\s*([\w./-]+)(?![^(]*\))")


class Cache:
    """Starts a kind's watch when it is first needed."""

    def __init__(
        self,
        client: Client,
        owners: Owners,
        namespaces: Sequence[str],
        selector: str | None,
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self.client = client
        self.feeds: dict[tuple[str, str | None, str | None], Feed] = {}
        """By kind, namespace and label selector: those that all handlers read from."""
        self._owners = owners
        self._namespaces = namespaces
        self._selector = selector
        self._shard_keys = _SELECTOR_KEY.findall(selector or "")
        self._spawn = spawn
        self._resources: dict[str, ApiResource] = {}
        self._reconciled: dict[tuple[str, str], list[Feed]] = {}
        self._private: dict[str, list[Feed]] = {}

    async def resolve(self, kind: str) -> ApiResource:
        """Return what discovery says of `kind`."""
        if kind not in self._resources:
            self._resources[kind] = await self.client.resolve(kind)
        return self._resources[kind]

    async def feed(self, kind: str, namespace: str = "") -> Feed:
        """Return the feed of the objects of `kind` in `namespace`. It may not be ready yet."""
        await self.resolve(kind)
        return self._start(kind, namespace)

    async def feeds_in(self, kind: str, namespace: str = "") -> list[Feed]:
        """Return the feeds that cover `namespace`, or else every namespace that is watched."""
        resource = await self.resolve(kind)
        return [self._start(kind, each) for each in ([namespace] if namespace else self.watched(resource))]

    def reconciled_feeds(self, kind: str, selector: str) -> list[Feed]:
        """Return a feed for each watched namespace, of this shard's objects of a resolved kind that match `selector`.

        They are the kind's shared ones, unless there are labels to select by or another handler has taken those.
        """
        resource, labels = self._resources[kind], ",".join(filter(None, (self._selector, selector)))
        reconciled, feeds = self._reconciled.setdefault(resource.group_kind, []), []
        for namespace in self.watched(resource):
            if labels or (feed := self._start(kind, namespace)) in reconciled:
                store = Store(resource, _SameKind(self._owners, resource.group_kind))
                feed = self._run(store, namespace or None, labels or None)
                self._private.setdefault(kind, []).append(feed)
            feeds.append(feed)
        reconciled += feeds
        return feeds

    def watched(self, resource: ApiResource) -> Sequence[str]:
        """Return the namespaces in which this process may list `resource`. "" stands for all of them."""
        return self._namespaces if self._namespaces and resource.namespaced else ("",)

    def all_feeds(self) -> list[Feed]:
        """Return every feed that runs."""
        return [*self.feeds.values(), *(feed for feeds in self._private.values() for feed in feeds)]

    def written_to(self, ref: ObjectRef) -> list[Feed]:
        """Return the feeds that are to see a write of `ref`: the shared one, and each handler's own that has it."""
        shared, key = self.started(ref), (ref.namespace or "", ref.name)
        private = [feed for feed in self._private.get(ref.qualified_kind, ()) if key in feed.store.entries]
        return [shared, *private] if shared else private

    async def is_served(self, kind: str) -> bool:
        """Whether the server has `kind`. An operator may declare kinds that only some clusters have."""
        try:
            return all(feed.is_served for feed in await self.feeds_in(kind))
        except KindNotServed:
            return False

    def started(self, ref: ObjectRef) -> Feed | None:
        """Return the feed that would have `ref`, if its kind is being watched."""
        kind = ref.qualified_kind
        resource = self._resources.get(kind)
        return self.feeds.get((kind, self._scope(resource, ref.namespace or ""), None)) if resource else None

    def peek(self, ref: ObjectRef) -> tuple[Store, Entry] | None:
        """Return the cached object, if there is one."""
        feed = self.started(ref)
        entry = feed and feed.store.entries.get((ref.namespace or "", ref.name))
        return (feed.store, entry) if feed and entry else None

    async def is_gone(self, parent: Parent) -> bool:
        """Whether `parent` is known not to exist. It may be another shard's, so the server is asked."""
        if self._owners.find(parent) or not self._owners.reconciles(parent):
            return False
        namespace, name = parent.key
        found = await self.client.get(self._reconciled[parent.kind][0].resource, name, namespace=namespace or None)
        return found is None or found["metadata"]["uid"] != parent.uid

    def parent_came(self, uid: str) -> None:
        """Get the children of an object that has moved into this shard. A new object has none, and costs nothing."""
        for feed in self.feeds.values() if self._selector else ():
            if feed.store.passed_over and uid in feed.store.passed_over:
                feed.list_again()

    def parent_left(self, uid: str) -> None:
        """Let go of the children of an object that is no longer in this shard."""
        for feed in self.feeds.values() if self._selector else ():
            feed.store.drop_unwanted(feed.store.children_of(uid))

    def join_shard(self, manifest: dict[str, Any], parent: ObjectRef) -> None:
        """Give `manifest` the labels that put `parent` in this shard, if its kind is reconciled here too."""
        if self._shard_keys and ObjectRef.of(manifest).group_kind in self._reconciled:
            key = (parent.namespace or "", parent.name)
            entry = next(
                filter(None, (feed.store.entries.get(key) for feed in self._reconciled[parent.group_kind])), None
            )
            labels = (entry.header.labels if entry else None) or {}
            inherited = {key: labels[key] for key in self._shard_keys if key in labels}
            manifest["metadata"]["labels"] = inherited | (manifest["metadata"].get("labels") or {})

    def _start(self, kind: str, namespace: str) -> Feed:
        resource = self._resources[kind]
        scope = self._scope(resource, namespace)
        feed = self.feeds.get((kind, scope, None))
        if feed is None:
            store = Store(resource, self._owners, is_sharded=bool(self._selector))
            feed = self.feeds[kind, scope, None] = self._run(store, scope, None)
        return feed

    def _run(self, store: Store, namespace: str | None, labels: str | None) -> Feed:
        feed = Feed(self.client, store, namespace, labels, self._server_is_up)
        self._spawn(feed.run())
        return feed

    def _server_is_up(self) -> bool:
        return any(feed.error is None for feeds in self._reconciled.values() for feed in feeds)

    def _scope(self, resource: ApiResource, namespace: str) -> str | None:
        # An operator that is confined to a namespace may have no right to watch the others all at once.
        return (namespace or self._namespaces[0]) if self._namespaces and resource.namespaced else None


class _SameKind:
    """The owners that a handler's own store notifies. Parents of other kinds hear from the shared one."""

    def __init__(self, owners: Owners, kind: GroupKind) -> None:
        self._owners = owners
        self._kind = kind

    def reconciles(self, parent: Parent) -> bool:
        return parent.kind == self._kind

    def find(self, parent: Parent) -> Sequence[Observer]:
        return self._owners.find(parent) if parent.kind == self._kind else ()
