"""The cache of one kind, with no I/O and no clock: objects go in, and notifications come out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from upwell.kube.depth import at_any_depth
from upwell.kube.resources import ApiResource
from upwell.runtime.cache.entry import Entry, Header, Key, Parent, header_of, version_of
from upwell.runtime.cache.field_index import FieldIndex, Where
from upwell.runtime.cache.queries import Interest, Interests, Query, Selector
from upwell.runtime.cache.shard import PassedOver
from upwell.status.cause import ObjectRef

_decode = at_any_depth(msgspec.json.decode)

NO_VERSION = -1
"""The version of a change that no write of ours can account for, such as a deletion."""


class Observer(Protocol):
    """An object whose next attempt is due when something that it controls or has read changes."""

    def related_changed(self, store: Store, key: Key, uid: str, version: int) -> None: ...


class Owners(Protocol):
    """The objects that this process reconciles, seen as parents."""

    def reconciles(self, parent: Parent) -> bool: ...

    def find(self, parent: Parent) -> Sequence[Observer]:
        """Return the object once for each handler that selects it."""


@dataclass(slots=True, eq=False)
class Load:
    """A get or a list that is in flight beside the watch."""

    lists: int
    dropped: dict[Key, int] = field(default_factory=dict)
    """The version at which each object has left the store since the request was sent."""


@dataclass(slots=True)
class _Overtaken:
    """An object to which an unguarded write of ours may have carried someone else's change, ahead of the watch."""

    seen: int
    """The version that was cached before."""
    ours: set[int]


class Store:
    """Holds only the objects that someone reconciles, controls or has read.

    Objects come from the watch, from replies to our writes and from loads, in any order. The newest version wins, so
    the store is never older than our own last write.
    """

    def __init__(self, resource: ApiResource, owners: Owners, *, is_sharded: bool = False) -> None:
        self.resource = resource
        self.passed_over = PassedOver() if is_sharded else None
        """Set if the store keeps only the children of objects that this shard reconciles."""
        self.entries: dict[Key, Entry] = {}
        self.is_synced = False
        """Whether the latest list is complete."""
        self._owners = owners
        self._on_change: Callable[[Header, Entry | None], None] | None = None
        self._interests: Interests[Observer] = Interests()
        self._index: FieldIndex[Observer] = FieldIndex(self.entries)
        self._children: dict[str, set[Key]] = {}
        self._incomplete_applies: dict[Key, int] = {}
        self._watched_to = self._listed_at = 0
        self._lists = 0
        self._before_list: dict[Key, Entry] = {}
        self._listed: set[Key] = set()
        self._loads: list[Load] = []
        self._overtaken: dict[Key, _Overtaken] = {}

    def keep_all(self, on_change: Callable[[Header, Entry | None], None]) -> None:
        """Keep every object, for a kind that is reconciled. After a deletion `on_change` gets no entry."""
        self._on_change = on_change

    def begin_list(self) -> None:
        """Start a list, in place of any unfinished one."""
        self._before_list, self._listed = dict(self.entries), set()
        self.is_synced, self._lists = False, self._lists + 1
        if self.passed_over:
            self.passed_over.begin_list()

    def listed(self, raw: bytes) -> None:
        """Take in one item of the list."""
        header = header_of(raw)
        old = self.entries.get(header.key)
        # The list is newer than all that came before it, even if a restore of etcd has turned the versions back.
        outdated = old is not None and old is self._before_list.get(header.key)
        self._take(header, raw, force=outdated and old is not None and str(old.version) != header.resource_version)
        if header.key in self.entries:
            self._listed.add(header.key)

    def end_list(self, version: int) -> None:
        """Drop what the list at `version` did not have, unless it was written since."""
        for key in self.entries.keys() - self._listed:
            entry = self.entries.get(key)
            if entry and (entry is self._before_list.get(key) or entry.version <= version):
                self._take(entry.header, None)
        self._before_list, self._listed = {}, set()
        self._watched_to, self._listed_at, self.is_synced = version, version, True
        if self.passed_over:
            self.passed_over.end_list()
        while self._overtaken:  # The watch will never report what those writes covered.
            self.notify(self._overtaken.popitem()[0])

    def watched(self, raw: bytes, *, deleted: bool = False) -> None:
        """Take in one event of the watch."""
        header = header_of(raw)
        version = self._watched_to = self._take(header, None if deleted else raw)
        if self._overtaken and (overtaken := self._overtaken.get(header.key)):
            if version >= max(overtaken.ours):
                del self._overtaken[header.key]
            elif version > overtaken.seen and version not in overtaken.ours:
                self.notify(header.key)

    def absorb(self, raw: bytes, *, guarded: bool = True, writer: Observer | None = None) -> Entry:
        """Take in the server's reply to a write, and return it as an entry. Its `writer` is not notified.

        A write that was not `guarded` by the cached version may hide another's change, which must still notify.
        """
        header = header_of(raw)
        key, entry = header.key, _entry(header, raw)
        if entry.version > self._watched_to:  # Otherwise the watch has reported this, and perhaps a deletion since.
            old = self.entries.get(key)
            self._take(header, raw, entry, unnotified=writer)
            if key in self._overtaken:
                self._overtaken[key].ours.add(entry.version)
            elif not guarded and key in self.entries:
                self._overtaken[key] = _Overtaken(old.version if old else self._watched_to, {entry.version})
        elif not guarded and entry.version <= self._listed_at:  # A list has overtaken it, and shows no steps between.
            self.notify(key)
        return entry

    @contextmanager
    def loading(self) -> Iterator[Load]:
        """Record deletions for the length of a request, so that its older answer cannot bring an object back."""
        load = Load(self._lists)
        self._loads.append(load)
        try:
            yield load
        finally:
            self._loads.remove(load)

    def loaded(self, load: Load, found: Iterable[bytes]) -> list[Key] | None:
        """Take in the answer to `load`, and return the keys that still exist. None means that it must be repeated."""
        if load.lists != self._lists:  # A list reports no deletions, so `dropped` is incomplete.
            return None
        keys = []
        for raw in found:
            header = header_of(raw)
            if version_of(header.resource_version) > load.dropped.get(header.key, NO_VERSION):
                self._take(header, raw)
                if entry := self.entries.get(header.key):  # It may have been here before the query was.
                    self._reindex(entry.header, None, present=True)
                keys.append(header.key)
        return keys

    def discard(self, key: Key, entry: Entry) -> None:
        """Drop `entry`, which the server no longer has, unless something newer has replaced it."""
        if self.entries.get(key) is entry:
            self._take(entry.header, None)

    def watch(self, query: Query, reader: Observer) -> Interest[Observer]:
        """Keep what `query` matches, and notify `reader` when that changes, until `release`."""
        interest = self._interests.add(query, reader)
        if not interest.loaded and not isinstance(query, Selector) and (self._on_change or query in self.entries):
            interest.loaded = True  # The watch has kept it all along.
            interest.members = {query} if query in self.entries else set()
        return interest

    @contextmanager
    def first_read(self, interest: Interest[Observer]) -> Iterator[None]:
        """Surround the load of `interest`. If that succeeds, the watch keeps it up to date from then on."""
        interest.loads += 1
        try:
            yield
            interest.loaded = True
        finally:
            interest.loads -= 1

    def watch_fields(self, query: Where, reader: Observer) -> set[Key]:
        """Return what `query` matches, and notify `reader` when that changes. It must watch `query.among` too."""
        return self._index.add(query, reader)

    def release(self, query: Query | Where, reader: Observer) -> None:
        """Undo `watch` or `watch_fields`."""
        if isinstance(query, Where):
            self._index.remove(query, reader)
            return
        self.drop_unwanted(self._interests.remove(query, reader))

    def drop_unwanted(self, keys: Iterable[Key]) -> None:
        """Drop those of `keys` that nobody here reconciles, controls or reads any more."""
        for key in keys:
            entry = self.entries.get(key)
            if entry and not self._wanted(entry.parent) and not any(self._interests.matching(entry.header)):
                self._put(key, None)

    def notify(self, key: Key) -> None:
        """Have everyone who depends on a cached object look again: its readers, its parent, and itself."""
        if entry := self.entries.get(key):
            itself = Parent(self.resource.group_kind, key, entry.uid)
            owners = (self._owners.find(each) for each in (entry.parent, itself) if each)
            readers = (interest.readers for interest in self._interests.matching(entry.header) if interest.wakes)
            for observer in self._index.readers_of(entry).union(*owners, *readers):
                observer.related_changed(self, key, entry.uid, NO_VERSION)

    def readers(self) -> set[Observer]:
        """Return all who follow a query."""
        return self._interests.readers()

    def decode(self, entry: Entry) -> dict[str, Any]:
        """Return a private copy of a cached object, but for any part that is too deep to read."""
        return self.identified(_decode(entry.raw))

    def identified(self, obj: dict[str, Any]) -> dict[str, Any]:
        """Return `obj` with its `apiVersion` and `kind`, which built-in objects lack in a list."""
        obj["apiVersion"], obj["kind"] = self.resource.api_version, self.resource.kind
        return obj

    def ref(self, key: Key) -> ObjectRef:
        resource = self.resource
        return ObjectRef(api_version=resource.api_version, kind=resource.kind, namespace=key[0] or None, name=key[1])

    def children_of(self, uid: str) -> list[Key]:
        """Return the keys of the objects that name `uid` as their controller."""
        return sorted(self._children.get(uid, ()))

    def incomplete_apply(self, key: Key) -> int | None:
        """Return what `note_incomplete_apply` was last told of `key`."""
        return self._incomplete_applies.get(key)

    def note_incomplete_apply(self, key: Key, result: int) -> None:
        """Remember, while the object is cached, a hash of an apply of which the server kept only a part."""
        if key in self.entries:
            self._incomplete_applies[key] = result

    def _take(
        self,
        header: Header,
        raw: bytes | None,
        entry: Entry | None = None,
        *,
        force: bool = False,
        unnotified: Observer | None = None,
    ) -> int:
        """Take in one version of an object, or its deletion, unless a newer one is here. Return the version."""
        key, version = header.key, entry.version if entry else version_of(header.resource_version)
        old = self.entries.get(key)
        if old and not force and 0 < version < old.version + (raw is not None):
            return version
        new = None if raw is None else entry or _entry(header, raw)
        is_read, observers = self._reindex(header, old, present=new is not None)
        if new and not is_read and not self._wanted(new.parent):
            new = None
        if new is None:
            for load in self._loads:
                load.dropped[key] = version
        if old is None and new is None:
            return version
        if indexed := self._put(key, new):
            observers |= indexed
        if self._on_change:
            self._on_change(header, new)
        # The first list wakes no owner: one that needs this kind is still waiting for it.
        for side in (old, new) if self.is_synced or self._lists > 1 else ():
            if side and side.parent:
                observers.update(self._owners.find(side.parent))
        for observer in observers:
            if observer is not unnotified:
                observer.related_changed(self, key, header.uid, version if new else NO_VERSION)
        return version

    def _reindex(self, header: Header, old: Entry | None, *, present: bool) -> tuple[bool, set[Observer]]:
        """Move an object between the queries that matched it and those that do now.

        Return whether any does now, and the readers to notify.
        """
        readers: set[Observer] = set()
        if not self._interests:
            return False, readers
        left = list(self._interests.matching(old.header)) if old else []
        joined = list(self._interests.matching(header)) if present else []
        for interest in left:
            interest.members.discard(header.key)
        for interest in joined:
            interest.members.add(header.key)
        waking = (each for each in left + joined if each.wakes and (each.loaded or not each.loads))
        return bool(joined), readers.union(*(each.readers for each in waking))

    def _wanted(self, parent: Parent | None) -> bool:
        if self._on_change is not None:
            return True
        if parent is None or not self._owners.reconciles(parent):
            return False
        if self.passed_over and not self._owners.find(parent):
            self.passed_over.add(parent.uid)
            return False
        return True

    def _put(self, key: Key, new: Entry | None) -> set[Observer] | None:
        """Store `new`, and return the readers of the indexed queries that this concerns."""
        old = self.entries.get(key)
        if old and old.parent and (new is None or new.parent != old.parent):
            siblings = self._children[old.parent.uid]
            siblings.remove(key)
            if not siblings:
                del self._children[old.parent.uid]
        if new is None:
            del self.entries[key]
            self._incomplete_applies.pop(key, None)
        else:
            self.entries[key] = new
            if new.parent:
                self._children.setdefault(new.parent.uid, set()).add(key)
        return self._index.update(key, old, new) if self._index.fields else None


def _entry(header: Header, raw: bytes) -> Entry:
    return Entry(raw, header.uid, version_of(header.resource_version), header.parent)
