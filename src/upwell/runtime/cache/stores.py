"""One store for each kind, shared by every handler in the process."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from upwell.kube import ApiResource, Client, KindNotServed
from upwell.objects.kinds import GroupKind
from upwell.runtime.cache.entry import Entry, Key, Parent
from upwell.runtime.cache.store import Store
from upwell.status.cause import ObjectRef

if TYPE_CHECKING:
    from upwell.runtime.schedule.subject import Subject

_SELECTOR_KEY = re.compile(r"(?:^|,)\s*!?\s*([\w./-]+)(?![^(]*\))")


class Cache:
    """Starts a kind's watch when it is first needed, and knows which reconciled object a child belongs to."""

    def __init__(
        self,
        client: Client,
        namespace: str | None,
        selector: str | None,
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self.client = client
        self.stores: dict[tuple[str, str | None, str | None], Store] = {}
        self.subjects: dict[GroupKind, Mapping[Key, Subject]] = {}
        self._namespace = namespace
        self._selector = selector
        self._shard_keys = _SELECTOR_KEY.findall(selector or "")
        self._spawn = spawn
        self._resources: dict[str, ApiResource] = {}
        self._reconciled: dict[GroupKind, Store] = {}

    async def resolve(self, kind: str) -> ApiResource:
        """Return what discovery says of `kind`."""
        if kind not in self._resources:
            self._resources[kind] = await self.client.resolve(kind)
        return self._resources[kind]

    async def store(self, kind: str, namespace: str = "") -> Store:
        """Return the store that holds the objects of `kind` in `namespace`. It may not be ready yet."""
        await self.resolve(kind)
        return self._start(kind, namespace, None)

    def reconciled_store(self, kind: str) -> Store:
        """Return the store of this shard's objects of a resolved kind: without a selector, the kind's only one."""
        store = self._start(kind, "", self._selector)
        self._reconciled[GroupKind(store.resource.group, store.resource.kind)] = store
        return store

    async def is_served(self, kind: str) -> bool:
        """Whether the server has `kind`. An operator may declare kinds that only some clusters have."""
        try:
            await self.store(kind)
        except KindNotServed:
            return False
        return True

    def started(self, ref: ObjectRef) -> Store | None:
        """Return the store in which `ref` would be, if its kind is being watched."""
        kind = ref.qualified_kind
        resource = self._resources.get(kind)
        return self.stores.get((kind, self._scope(resource, ref.namespace or ""), None)) if resource else None

    def peek(self, ref: ObjectRef) -> tuple[Store, Entry] | None:
        """Return the cached object, if there is one."""
        store = self.started(ref)
        entry = store and store.entries.get((ref.namespace or "", ref.name))
        return (store, entry) if store and entry else None

    def reconciles(self, parent: Parent) -> bool:
        """Whether objects of the parent's kind are reconciled here."""
        return parent.kind in self.subjects

    def find(self, parent: Parent) -> Subject | None:
        """Return the reconciled object that `parent` names."""
        subjects = self.subjects.get(parent.kind)
        subject = subjects and (subjects.get(parent.key) or subjects.get(("", parent.key[1])))
        return subject if subject and subject.uid == parent.uid else None

    async def is_gone(self, parent: Parent) -> bool:
        """Whether `parent` is known not to exist. It may be another shard's, so the server is asked."""
        if self.find(parent) or not self.reconciles(parent):
            return False
        namespace, name = parent.key
        found = await self.client.get(self._reconciled[parent.kind].resource, name, namespace=namespace or None)
        return found is None or found["metadata"]["uid"] != parent.uid

    def join_shard(self, manifest: dict[str, Any], parent: Subject) -> None:
        """Give `manifest` the labels that put `parent` in this shard, if its kind is reconciled here too."""
        ref = ObjectRef.of(manifest) if self._shard_keys else None
        if ref and GroupKind(ref.group, ref.kind) in self._reconciled:
            entry = self._reconciled[GroupKind(parent.ref.group, parent.ref.kind)].entries.get(parent.key)
            labels = (entry.header.labels if entry else None) or {}
            inherited = {key: labels[key] for key in self._shard_keys if key in labels}
            manifest["metadata"]["labels"] = inherited | (manifest["metadata"].get("labels") or {})

    def _start(self, kind: str, namespace: str, selector: str | None) -> Store:
        resource = self._resources[kind]
        scope = self._scope(resource, namespace)
        store = self.stores.get((kind, scope, selector))
        if store is None:
            store = self.stores[kind, scope, selector] = Store(self.client, resource, scope, selector, self)
            self._spawn(store.run())
        return store

    def _scope(self, resource: ApiResource, namespace: str) -> str | None:
        # An operator that is confined to a namespace may have no right to watch the others all at once.
        return (namespace or self._namespace) if self._namespace and resource.namespaced else None
