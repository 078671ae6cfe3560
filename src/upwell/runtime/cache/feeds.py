"""One feed for each kind, shared by every handler in the process."""

import re
from collections.abc import Callable, Coroutine
from typing import Any

from upwell.kube import ApiResource, Client, KindNotServed
from upwell.runtime.cache.entry import Entry, Parent
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.store import Owners, Store
from upwell.status.cause import ObjectRef

_SELECTOR_KEY = re.compile(r"(?:^|,)\s*!?\s*([\w./-]+)(?![^(]*\))")


class Cache:
    """Starts a kind's watch when it is first needed."""

    def __init__(
        self,
        client: Client,
        owners: Owners,
        namespace: str | None,
        selector: str | None,
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self.client = client
        self.feeds: dict[tuple[str, str | None, str | None], Feed] = {}
        """By kind, namespace and label selector."""
        self._owners = owners
        self._namespace = namespace
        self._selector = selector
        self._shard_keys = _SELECTOR_KEY.findall(selector or "")
        self._spawn = spawn
        self._resources: dict[str, ApiResource] = {}
        self._reconciled: dict[tuple[str, str], Feed] = {}

    async def resolve(self, kind: str) -> ApiResource:
        """Return what discovery says of `kind`."""
        if kind not in self._resources:
            self._resources[kind] = await self.client.resolve(kind)
        return self._resources[kind]

    async def feed(self, kind: str, namespace: str = "") -> Feed:
        """Return the feed of the objects of `kind` in `namespace`. It may not be ready yet."""
        await self.resolve(kind)
        return self._start(kind, namespace, None)

    def reconciled_feed(self, kind: str) -> Feed:
        """Return the feed of this shard's objects of a resolved kind: without a selector, the kind's only one."""
        feed = self._start(kind, "", self._selector)
        self._reconciled[feed.resource.group_kind] = feed
        return feed

    async def is_served(self, kind: str) -> bool:
        """Whether the server has `kind`. An operator may declare kinds that only some clusters have."""
        try:
            return (await self.feed(kind)).is_served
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
        found = await self.client.get(self._reconciled[parent.kind].resource, name, namespace=namespace or None)
        return found is None or found["metadata"]["uid"] != parent.uid

    def join_shard(self, manifest: dict[str, Any], parent: ObjectRef) -> None:
        """Give `manifest` the labels that put `parent` in this shard, if its kind is reconciled here too."""
        if self._shard_keys and ObjectRef.of(manifest).group_kind in self._reconciled:
            entry = self._reconciled[parent.group_kind].store.entries.get((parent.namespace or "", parent.name))
            labels = (entry.header.labels if entry else None) or {}
            inherited = {key: labels[key] for key in self._shard_keys if key in labels}
            manifest["metadata"]["labels"] = inherited | (manifest["metadata"].get("labels") or {})

    def _start(self, kind: str, namespace: str, selector: str | None) -> Feed:
        resource = self._resources[kind]
        scope = self._scope(resource, namespace)
        feed = self.feeds.get((kind, scope, selector))
        if feed is None:
            store = Store(resource, self._owners)
            feed = self.feeds[kind, scope, selector] = Feed(self.client, store, scope, selector, self._server_is_up)
            self._spawn(feed.run())
        return feed

    def _server_is_up(self) -> bool:
        return any(feed.error is None for feed in self._reconciled.values())

    def _scope(self, resource: ApiResource, namespace: str) -> str | None:
        # An operator that is confined to a namespace may have no right to watch the others all at once.
        return (namespace or self._namespace) if self._namespace and resource.namespaced else None
