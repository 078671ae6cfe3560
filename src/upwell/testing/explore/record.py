"""What the API server holds, by watches of our own that no fault reaches."""

import asyncio
import contextvars
import re
from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import NamedTuple, Self

from upwell.diagnose.lint.live import decode_version
from upwell.kube import ApiResource, Client
from upwell.kube.watch import Changed, Deleted, Interrupted, Listed, Listing, Synced, follow
from upwell.objects.fields import Object, count_at, entries_at, maps_at, text_at
from upwell.testing.request import Request

_RECORD = re.compile(r"upwell\.dev/orphaning|.+\.upwell\.dev/record")  # What the runtime notes on a parent is no edit.


class Key(NamedTuple):
    """Names an object at any API version. With no name, it stands for those of a kind in a namespace, or in all."""

    group: str
    kind: str
    namespace: str
    name: str = ""

    def covers(self, other: "Key") -> bool:
        return self[:2] == other[:2] and self.namespace in ("", other.namespace)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Record:
    """Every version of the objects of the kinds that it was asked about.

    One etcd numbers the versions of all kinds, so here a resourceVersion is a number that can be compared.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self.objects: dict[Key, Object] = {}
        self.versions: dict[int, Object] = {}
        self.edited_at: dict[Key, int] = {}
        """The last version that changed more than status and finalizers."""
        self.on_version: Callable[[Key, Object | None, Object], None] = lambda key, before, after: None
        self._revisions: dict[Key, int] = {}
        self._resources: dict[tuple[str, str], ApiResource] = {}
        self._watches: dict[Key, asyncio.Task[None]] = {}
        self._listed: set[Key] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        for task in self._watches.values():
            task.cancel()
        for outcome in await asyncio.gather(*self._watches.values(), return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    @property
    def is_synced(self) -> bool:
        return len(self._listed) == len(self._watches)

    async def follow(self, kind: str, namespace: str, name: str = "") -> Key:
        """Return a key, and watch its kind in its namespace from now on. Raises `KindNotServed`."""
        resource = await self._client.resolve(kind)
        scope = Key(resource.group, resource.kind, namespace if resource.namespaced else "")
        if scope not in self._watches:
            self._resources.setdefault(scope[:2], resource)
            self._watches[scope] = asyncio.create_task(self._watch(scope), context=contextvars.Context())
        return scope._replace(name=name)

    def resource(self, key: Key) -> ApiResource:
        return self._resources[key[:2]]

    def key_of(self, request: Request) -> Key:
        """Return the key of what `request` went to. A kind that is not followed goes by its plural."""
        kinds = (
            each.kind
            for each in self._resources.values()
            if (each.group, each.plural) == (request.group, request.resource)
        )
        return Key(request.group, next(kinds, request.resource), request.namespace, request.name)

    def within(self, scope: Key) -> Iterator[tuple[Key, Object]]:
        return ((key, obj) for key, obj in self.objects.items() if scope.covers(key))

    async def fetch(self, key: Key) -> Object | None:
        """Return an object as the API server has it now."""
        return await self._client.get(self.resource(key), key.name, namespace=key.namespace)

    async def has_caught_up(self, key: Key) -> bool:
        live = await self.fetch(key)
        return self._revisions.get(key, 0) >= revision(live) if live else key not in self.objects

    async def _watch(self, scope: Key) -> None:
        resource, listed = self.resource(scope), set[Key]()
        async with aclosing(follow(self._client, resource, namespace=scope.namespace or None)) as events:
            async for event in events:
                if isinstance(event, Listing):
                    listed.clear()
                elif isinstance(event, Listed | Changed | Deleted):
                    obj = decode_version(resource, event.raw)
                    key = Key(*scope[:2], text_at(obj, "metadata", "namespace"), text_at(obj, "metadata", "name"))
                    listed.add(key)
                    self._take(key, None if isinstance(event, Deleted) else obj, revision(obj))
                elif isinstance(event, Synced):
                    for key in dict(self.within(scope)).keys() - listed:
                        self._take(key, None, int(event.resource_version))
                if isinstance(event, Synced | Interrupted):
                    self._listed.add(scope)

    def _take(self, key: Key, obj: Object | None, version: int) -> None:
        if version <= self._revisions.get(key, 0):  # Two watches can overlap.
            return
        self._revisions[key] = version
        before = self.objects.pop(key, None)
        if obj is not None:
            self.objects[key] = self.versions[version] = obj
            before = before if uid(before) == uid(obj) else None
            if before is None or _editable(before) != _editable(obj):
                self.edited_at[key] = version
            self.on_version(key, before, obj)


def revision(obj: Object | None) -> int:
    """Return the resourceVersion of `obj`; 0 if it is absent."""
    return int(text_at(obj, "metadata", "resourceVersion") or 0)


def uid(obj: Object | None) -> str:
    return text_at(obj, "metadata", "uid")


def owners_of(obj: Object | None) -> set[str]:
    """Return the uids in the owner references of `obj`."""
    return {text_at(owner, "uid") for owner in maps_at(obj, "metadata", "ownerReferences")}


def is_terminating(obj: Object | None) -> bool:
    return bool(text_at(obj, "metadata", "deletionTimestamp"))


def is_same_generation(one: Object, other: Object | None) -> bool:
    """Whether two versions are of one object and one spec. For a kind that counts no generations, only the first."""
    return len({(uid(each), count_at(each, "metadata", "generation")) for each in (one, other)}) == 1


def content_of(obj: Object) -> Object:
    """Return the labels, and all that is neither metadata nor status."""
    parts = {name: part for name, part in obj.items() if name not in ("apiVersion", "kind", "metadata", "status")}
    labels = obj["metadata"].get("labels")
    return parts | ({"metadata": {"labels": labels}} if labels else {})


def _editable(obj: Object) -> tuple[object, ...]:
    annotations = {name: value for name, value in entries_at(obj, "metadata", "annotations") if not _RECORD.match(name)}
    return content_of(obj), annotations, is_terminating(obj)
