"""The requests that keep one `Store` up to date: its watch, and the loads of what the watch did not keep."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress

import msgspec

from upwell.kube import ApiError, ApiResource, Client, KindNotServed
from upwell.kube.watch import Changed, Deleted, Event, Interrupted, Listed, Listing, Synced, follow
from upwell.runtime.cache.entry import Entry, Key, version_of
from upwell.runtime.cache.queries import Query, Selector
from upwell.runtime.cache.store import NO_VERSION, Observer, Store

log = logging.getLogger("upwell")

# How many tries in a row must fail before a watch is lost. A server that has just started can refuse one.
_REFUSALS_TO_LOSE = 2
_ERRORS_TO_LOSE = 4


class Feed:
    """Lists and watches one kind, in `namespace` or in all, and only objects that match `labels` if that is given."""

    def __init__(
        self, client: Client, store: Store, namespace: str | None, labels: str | None, server_is_up: Callable[[], bool]
    ) -> None:
        self.store = store
        self.resource = store.resource
        self.error: ApiError | None = None
        """Why the watch is down, while it is."""
        self.is_lost = False
        """Whether the watch stays down while the API server is up, so that the store proves nothing."""
        self._server_is_up = server_is_up
        self._failed_tries = 0
        self._client = client
        self.namespace = namespace
        self._labels = labels
        self._settled = asyncio.Event()
        self._refused: set[Observer] = set()
        self._interruption: asyncio.Timeout | None = None

    async def run(self) -> None:
        """Keep the store up to date until cancelled."""
        while True:
            events = follow(self._client, self.resource, namespace=self.namespace, labels=self._labels)
            with suppress(TimeoutError):
                async with aclosing(events), asyncio.timeout(None) as self._interruption:
                    async for event in events:
                        if self._interruption is None:  # This came in before `list_again` could take effect.
                            break
                        self._take(event)
            self.store.begin_list()  # So that it is not trusted if the list fails.

    def list_again(self) -> None:
        """Start over with a list, since the store lacks objects that it now wants. Readers wait for it."""
        if self._interruption:
            self._interruption.reschedule(asyncio.get_running_loop().time())
            self._interruption = None
            self._settled.clear()

    def _take(self, event: Event) -> None:
        store = self.store
        if isinstance(event, Changed | Deleted):
            store.watched(event.raw, deleted=isinstance(event, Deleted))
            if store.passed_over and store.passed_over.is_overgrown:
                self.list_again()
        elif isinstance(event, Listed):
            store.listed(event.raw)
        elif isinstance(event, Listing):
            store.begin_list()
            self._settled.clear()
        elif isinstance(event, Interrupted):
            self._interrupted(event.error)
        else:
            if isinstance(event, Synced):
                store.end_list(version_of(event.resource_version))
            self._recovered()

    async def ready(self, observer: Observer | None = None) -> None:
        """Wait until the store can be trusted, or raise why not. `observer` is then notified once it can."""
        while not self._settled.is_set():
            await self._settled.wait()
        if self.error and (self.is_lost or not self.store.is_synced or self.error.code in (403, 404)):
            if observer:
                self._refused.add(observer)
            raise self.failure(self.error)

    @property
    def is_served(self) -> bool:
        """False while the kind is uninstalled. The feed keeps trying, and so notices its return."""
        return self.error is None or self.error.code != 404

    def failure(self, error: ApiError) -> ApiError:
        """Return what to raise at a reader, for an `error` of the watch."""
        if error.code == 404:
            return KindNotServed(f"the API server no longer serves {self.resource}; install its CRD again")
        return ApiError(error.code, error.reason, explain(error, self.resource), error.details)

    async def load(self, query: Query) -> list[Key]:
        """Ask the server for what `query` matches, merge that with what the watch says meanwhile, and return it."""
        while True:
            await self.ready()
            with self.store.loading() as load:
                found = await self._fetch(query)
            if (keys := self.store.loaded(load, found)) is not None:
                return keys

    async def refresh(self, key: Key) -> Entry | None:
        """Return the object as the server has it now, after a write found the cache to be behind."""
        known = self.store.entries.get(key)
        if not await self.load(key) and known:
            self.store.discard(key, known)
        return self.store.entries.get(key)

    async def _fetch(self, query: Query) -> Iterable[bytes]:
        if isinstance(query, Selector):
            namespace = query.namespace or self.namespace
            listed = await self._client.list(self.resource, namespace=namespace, labels=dict(query.labels))
        elif self._labels:  # A get would bring back an object that has left this shard.
            fields = {"metadata.name": query[1]}
            listed = await self._client.list(
                self.resource, namespace=query[0] or None, labels=self._labels, fields=fields
            )
        else:
            found = await self._client.get(self.resource, query[1], namespace=query[0] or None)
            listed = [found] if found else []
        return map(msgspec.json.encode, listed)

    def _interrupted(self, error: ApiError) -> None:
        if self.error is None or self.error.reason != error.reason:
            log.warning("cannot watch %s, and will keep trying: %s", self.resource.kind, self.failure(error).message)
        self.error = error
        self._settled.set()
        # While the API server is down no status can be written, and afterwards every Ready would flap for nothing.
        self._failed_tries = self._failed_tries + 1 if self._server_is_up() else 0
        enough = _REFUSALS_TO_LOSE if error.code in (403, 404) else _ERRORS_TO_LOSE
        if self._failed_tries >= enough and not self.is_lost:
            self.is_lost = True
            self._notify_all()

    def _recovered(self) -> None:
        if self.error:
            log.info("watching %s again", self.resource.kind)
        was_lost, self.error, self.is_lost, self._failed_tries = self.is_lost, None, False, 0
        self._settled.set()
        if was_lost:
            self._notify_all()
        while self._refused:
            self._refused.pop().related_changed(self.store, ("", ""), "", NO_VERSION)

    def _notify_all(self) -> None:
        for key in list(self.store.entries):
            self.store.notify(key)
        for reader in self.store.readers():  # Also those whose queries match nothing.
            reader.related_changed(self.store, ("", ""), "", NO_VERSION)


def explain(error: ApiError, resource: ApiResource, *, verbs: str = "get, list, watch", subresource: str = "") -> str:
    """Return the server's message and, for a refusal by RBAC, the rule that would fix it."""
    if error.code != 403 or " cannot " not in error.message:
        return error.message
    name = f"{resource.plural}/{subresource}" if subresource else resource.plural
    rule = f'{{apiGroups: ["{resource.group}"], resources: [{name}], verbs: [{verbs}]}}'
    return f"{error.message}; grant the operator the RBAC rule {rule}"
