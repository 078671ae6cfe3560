"""A source that asks a cluster, with as few requests as it can."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

import msgspec

from upwell.diagnose.sources.answers import Answers
from upwell.diagnose.sources.events import EventIndex
from upwell.diagnose.sources.live_kinds import read_definition, sees_status_written
from upwell.diagnose.sources.live_logs import LiveLogs
from upwell.diagnose.sources.owners import OwnerIndex, child_kind, may_own_anything
from upwell.diagnose.sources.source import CLAIM, EVENT, NODE, POD, Address, Catalog, Kind, Reader, Unseen, catalog_of
from upwell.healthcheck.builtin.kinds import has_no_status
from upwell.healthcheck.verdict import Container
from upwell.kube.errors import ApiError, KindNotServed, unreadable
from upwell.kube.resources import ApiResource
from upwell.objects.fields import Object, text_at, value_at
from upwell.objects.selectors import selector_of

if TYPE_CHECKING:
    from upwell.kube import Client

_T = TypeVar("_T")

REQUEST_SECONDS = 60.0
SWEEP_REQUEST_SECONDS = 15.0  # One slow aggregated API must not hold up a look at every kind.
REFUSAL_SECONDS = 30.0
SWEEP_REFUSAL_SECONDS = 300.0
DISCOVERY_SECONDS = 30.0

_PARALLEL_REQUESTS = 16
_MAX_GETS = 8  # For more objects of one kind, a list is cheaper.
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_NEVER_LISTED = {("", "Secret"), ("", "Event"), ("events.k8s.io", "Event"), ("", "ComponentStatus")}


class LiveSource:
    """Reads through `client`. One source can serve many walks, also at once.

    A walk asks nothing twice. Walks share an answer for `max_age` seconds, and the look at every kind that finds a
    custom resource's children for `sweep_age`, by default three times as long. A refusal is remembered for a while.
    """

    def __init__(self, client: "Client", *, max_age: float = 0, sweep_age: float | None = None) -> None:
        self.client = client
        self.logs = LiveLogs(client)
        self._max_age = max_age
        self._sweep_age = 3 * max_age if sweep_age is None else sweep_age
        self._answers = Answers()
        self._slots = asyncio.Semaphore(_PARALLEL_REQUESTS)
        self._discovered_at: float | None = None

    def reader(self) -> Reader:
        """Return a view for one walk."""
        return LiveReader(self)

    async def ask(self, question: Hashable, ask: Callable[[], Awaitable[_T]], *, sweep: bool = False) -> _T | ApiError:
        """Return the answer to a request, which may be one that another walk got."""
        seconds = SWEEP_REQUEST_SECONDS if sweep else REQUEST_SECONDS

        async def request() -> _T:
            try:
                async with self._slots, asyncio.timeout(seconds):
                    return await ask()
            except TimeoutError:
                raise ApiError(0, "Timeout", f"no answer within {seconds:g} s") from None

        def keep(answer: _T | ApiError) -> float:
            if isinstance(answer, ApiError) and answer.code == 403:
                return SWEEP_REFUSAL_SECONDS if sweep else REFUSAL_SECONDS
            return self._sweep_age if sweep else self._max_age

        return await self._answers.get(question, request, keep)

    async def remember(self, question: Hashable, ask: Callable[[], Awaitable[_T]]) -> _T | ApiError:
        """Like `ask`, for what changes as seldom as the cluster's kinds do."""
        return await self._answers.get(
            ("remembered", question),
            lambda: self.ask(question, ask),
            lambda answer: 0 if isinstance(answer, ApiError) else DISCOVERY_SECONDS,
        )

    async def served(self) -> list[ApiResource]:
        """Return the cluster's kinds, discovered again once in a while."""
        now = time.monotonic()
        stale = self._discovered_at is not None and now - self._discovered_at > DISCOVERY_SECONDS
        if stale or self._discovered_at is None:
            self._discovered_at = now
        return await self.client.resources(refresh=stale)


def kind_of(resource: ApiResource) -> Kind:
    """Return `resource` as a walk sees it."""
    has_status = not has_no_status((resource.group, resource.kind))
    return Kind(resource.api_version, resource.kind, resource.namespaced, has_status)


class LiveReader:
    """One walk's view of a cluster."""

    absent: Collection[Unseen] = ()
    is_dump = False

    def __init__(self, source: LiveSource) -> None:
        self._source = source
        self._client = source.client
        self._answers = Answers()
        self._catalog: Catalog | None = None
        self._unseen: dict[tuple[str, str], Unseen] = {}

    @property
    def unseen(self) -> Collection[Unseen]:
        return [self._unseen[key] for key in sorted(self._unseen)]

    @property
    def now(self) -> datetime | None:
        return datetime.now(UTC)

    async def catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = catalog_of(map(kind_of, await self._served()))
        return self._catalog

    async def owned(self, owners: Sequence[Object]) -> list[list[Object]]:
        found = await asyncio.gather(*map(self._children, owners))
        # What a sweep found is only metadata. Fetched together, many children of one kind cost one list.
        addresses = {child for children in found for child in children if isinstance(child, Address)}
        whole = await self.fetch(addresses)
        filled = ([whole.get(each) if isinstance(each, Address) else each for each in children] for children in found)
        return [[child for child in children if child] for children in filled]

    async def fetch(self, addresses: Collection[Address]) -> Mapping[Address, Object | None]:
        wanted: dict[tuple[Kind, str | None], list[Address]] = {}
        for address in addresses:
            if address.namespace or not address.kind.namespaced:
                wanted.setdefault((address.kind, address.namespace), []).append(address)
        parts = await asyncio.gather(*(self._fetch_kind(*place, names) for place, names in wanted.items()))
        return {address: obj for part in parts for address, obj in part.items()}

    async def events(self, namespace: str, fields: str) -> EventIndex:
        async def index() -> EventIndex:
            # Core v1, since the stock `view` role is refused events.k8s.io.
            return EventIndex(await self._client.list(_name(EVENT), namespace=namespace, fields=fields))

        return await self._read(EVENT, namespace, ("events", namespace, fields), index) or EventIndex(())

    async def pods(self, namespace: str, selector: str) -> list[Object] | None:
        return await self.listed(POD, namespace, labels=selector)

    async def contents(self, namespace: str) -> list[Object]:
        kinds = await self.listable(namespaced_only=True, status_only=False)
        lists = await asyncio.gather(
            *(self.listed(kind, namespace, metadata_only=not kind.has_status) for kind in kinds)
        )
        return [obj for objects in lists for obj in objects or ()]

    async def select(self, kind: Kind, namespace: str | None, *, labels: str = "") -> list[Object] | None:
        bare = (kind.group, kind.name) in _NEVER_LISTED
        found = await self._ask(
            ("list", kind, namespace, labels, bare),
            lambda: self._list(kind, namespace, labels=labels, metadata_only=bare),
        )
        return None if isinstance(found, ApiError) else found

    async def log(self, pod: Object, container: Container, restarts: int) -> list[str]:
        lines = await self._source.logs.lines(pod, container, restarts)
        if not isinstance(lines, ApiError):
            return lines
        # Not worth a mention: the run has left no log, or its node is simulated and has no address.
        if lines.code not in (400, 404) and "no preferred addresses" not in lines.message:
            namespace = text_at(pod, "metadata", "namespace")
            unseen = Unseen(kind="pods/log", namespace=namespace, reason=lines.reason, message=lines.message)
            self._unseen.setdefault((unseen.kind, namespace), unseen)
        return []

    async def definition(self, obj: Object) -> Object | None:
        if not (resource := await self._resource_of(obj)):
            return None
        found = await self._source.remember(
            ("definition", resource.api_version, resource.kind), lambda: read_definition(self._client, resource)
        )
        return found if isinstance(found, dict) and found else None

    async def sees_status_written(self, obj: Object) -> bool:
        if not (resource := await self._resource_of(obj)):
            return True
        definition = await self.definition(obj) or {}
        question = "status written", resource.api_version, resource.kind, bool(obj.get("status"))
        found = await self._ask(
            question, lambda: sees_status_written(self._client, resource, definition, obj), sweep=True
        )
        return found is not False  # A look that failed is no ground for an assumption.

    async def serves_status(self, obj: Object) -> bool | None:
        resource = await self._resource_of(obj)
        return "status" in resource.subresources if resource else None

    async def listable(self, *, namespaced_only: bool, status_only: bool) -> list[Kind]:
        """Return the kinds that a look at everything covers. Secrets are never among them."""
        resources = await self._served()
        for api_version, why in self._client.unavailable.items():
            self._unseen[api_version, ""] = Unseen(kind=api_version, reason="Unavailable", message=why)
        kinds = (
            kind_of(each)
            for each in resources
            if "list" in each.verbs and each.group != "metrics.k8s.io" and (each.group, each.kind) not in _NEVER_LISTED
        )
        return [
            each for each in kinds if (each.namespaced or not namespaced_only) and (each.has_status or not status_only)
        ]

    async def listed(
        self, kind: Kind, namespace: str | None, *, labels: str = "", metadata_only: bool = False
    ) -> list[Object] | None:
        """Return a list, or None if it cannot be had."""
        return await self._read(
            kind,
            namespace,
            ("list", kind, namespace, labels, metadata_only),
            lambda: self._list(kind, namespace, labels=labels, metadata_only=metadata_only),
        )

    async def _resource_of(self, obj: Object) -> ApiResource | None:
        kind = Kind(text_at(obj, "apiVersion"), text_at(obj, "kind"))
        return await self._read(kind, None, ("kind", kind), lambda: self._client.resolve(_name(kind)))

    async def _children(self, owner: Object) -> Sequence[Object | Address]:
        namespace = text_at(owner, "metadata", "namespace") or None
        if kind := child_kind(owner):
            # Without the hash, all the ReplicaSets of a Deployment share one list of pods.
            labels = selector_of(owner, ignoring="pod-template-hash")

            async def index() -> OwnerIndex:
                return OwnerIndex(await self._list(kind, namespace, labels=labels))

            owners = await self._read(kind, namespace, ("children", kind, namespace, labels), index)
            return owners.owned_by(owner) if owners else []
        if not may_own_anything(owner):
            return []
        terminating = bool(value_at(owner, "metadata", "deletionTimestamp"))
        swept = await self._answers.get(("sweep", namespace, terminating), lambda: self._sweep(namespace, terminating))
        assert not isinstance(swept, ApiError)  # Each of its requests has gone to `unseen`.
        return [
            Address(kind, text_at(child, "metadata", "namespace") or None, text_at(child, "metadata", "name"))
            for kind, index in swept
            for child in index.owned_by(owner)
        ]

    async def _sweep(self, namespace: str | None, terminating: bool) -> list[tuple[Kind, OwnerIndex]]:
        async def owners_of(kind: Kind) -> OwnerIndex | None:
            async def index() -> OwnerIndex:
                return OwnerIndex(await self._list(kind, namespace, metadata_only=True))

            return await self._read(kind, namespace, ("owners", kind, namespace), index, sweep=True)

        # A child without a status is ready by existing, so it matters only to an owner that waits for it to go.
        kinds = await self.listable(namespaced_only=namespace is not None, status_only=not terminating)
        indexes = await asyncio.gather(*map(owners_of, kinds))
        return [(kind, index) for kind, index in zip(kinds, indexes, strict=True) if index]

    async def _fetch_kind(
        self, kind: Kind, namespace: str | None, addresses: list[Address]
    ) -> dict[Address, Object | None]:
        most = 1 if kind in (CLAIM, NODE, POD) else _MAX_GETS  # These come one to a pod.
        if len(addresses) > most and (kind.group, kind.name) not in _NEVER_LISTED:
            if (objects := await self.listed(kind, namespace, metadata_only=not kind.has_status)) is None:
                return {}
            by_name = {text_at(obj, "metadata", "name"): obj for obj in objects}
            return {address: by_name.get(address.name) for address in addresses}
        found = await asyncio.gather(*map(self._get, addresses))
        return {address: obj or None for address, obj in zip(addresses, found, strict=True) if obj is not None}

    async def _get(self, address: Address) -> Object | None:
        """Return the object, an empty one if it does not exist, or None if that is not known."""
        kind, namespace, name = address

        async def get() -> Object | None:
            resource = await self._client.resolve(_name(kind))
            if resource.namespaced != kind.namespaced:
                return None  # The scope was a guess, and an operator's walk must not leave its namespace on one.
            if kind_of(resource).has_status:
                return await self._client.get(resource, name, namespace=namespace) or {}
            return await self._get_metadata(resource, namespace, name)

        return await self._read(kind, namespace, address, get)

    async def _get_metadata(self, resource: ApiResource, namespace: str | None, name: str) -> Object:
        """Return only what shows that an object exists. A Secret's data never leaves the server."""
        try:
            body = await self._client.request("GET", resource.path(namespace, name), accept=_METADATA)
            metadata = value_at(msgspec.json.decode(body), "metadata")
        except msgspec.DecodeError as error:
            raise unreadable(self._client.server, error) from None
        except ApiError as error:
            if error.code != 404:
                raise
            return {}
        return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}

    async def _list(
        self, kind: Kind, namespace: str | None, *, labels: str = "", metadata_only: bool = False
    ) -> list[Object]:
        objects = await self._client.list(
            _name(kind), namespace=namespace, labels=labels or None, metadata_only=metadata_only
        )
        for obj in objects:
            obj.get("metadata", {}).pop("managedFields", None)  # Half of the memory, and these may be kept a while.
        return objects

    async def _served(self) -> list[ApiResource]:
        served = await self._answers.get("served", self._source.served)
        if isinstance(served, ApiError):
            self._unseen["*", ""] = Unseen(kind="*", reason=served.reason, message=served.message)
            return []
        return served

    async def _ask(self, question: Hashable, ask: Callable[[], Awaitable[_T]], *, sweep: bool = False) -> _T | ApiError:
        return await self._answers.get(question, lambda: self._source.ask(question, ask, sweep=sweep))

    async def _read(
        self,
        kind: Kind,
        namespace: str | None,
        question: Hashable,
        ask: Callable[[], Awaitable[_T]],
        *,
        sweep: bool = False,
    ) -> _T | None:
        """Return the answer, or None with an entry in `unseen`."""
        answer = await self._ask(question, ask, sweep=sweep)
        if not isinstance(answer, ApiError):
            return answer
        if not isinstance(answer, KindNotServed):
            unseen = Unseen(kind=kind.name, namespace=namespace, reason=answer.reason, message=answer.message)
            self._unseen.setdefault((kind.name, namespace or ""), unseen)
        return None


def _name(kind: Kind) -> str:
    return f"{kind.api_version}/{kind.name}"
