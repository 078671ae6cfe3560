"""A source for surveying a cluster: it lists every kind once, and asks again only about what lies outside."""

import asyncio
import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Self

from upwell.diagnose.sources.live import LiveReader, LiveSource
from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.sources.source import POD, Address, Kind, Reader, Unseen
from upwell.objects.fields import Object, text_at

if TYPE_CHECKING:
    from upwell.kube import Client


class Census(LiveSource):
    """Everything with a status in `namespace`, or in the cluster if that is None. Nothing in it is read twice."""

    snapshot: Snapshot
    unseen: Collection[Unseen]
    listed: Collection[tuple[str, str]]
    """The kinds of which `snapshot` holds every object."""

    def __init__(self, client: "Client", namespace: str | None) -> None:
        super().__init__(client, max_age=math.inf)
        self.namespace = namespace

    @classmethod
    async def take(cls, client: "Client", namespace: str | None) -> Self:
        """Return the census. A kind that cannot be listed is in `unseen`."""
        census = cls(client, namespace)
        reader = LiveReader(census)
        kinds = await reader.listable(namespaced_only=namespace is not None, status_only=True)
        lists = await asyncio.gather(*(reader.listed(kind, namespace) for kind in kinds))
        census.snapshot = Snapshot(obj for objects in lists for obj in objects or ())
        census.unseen = reader.unseen
        census.listed = {(kind.group, kind.name) for kind, each in zip(kinds, lists, strict=True) if each is not None}
        return census

    def reader(self) -> Reader:
        """Return a view for one walk."""
        return _CensusReader(self)


class _CensusReader(LiveReader):
    def __init__(self, census: Census) -> None:
        super().__init__(census)
        self._census = census

    async def owned(self, owners: Sequence[Object]) -> list[list[Object]]:
        ask = super().owned
        return [
            self._census.snapshot.owned_by(owner)
            if self._covers(text_at(owner, "metadata", "namespace"))
            else (await ask([owner]))[0]
            for owner in owners
        ]

    async def fetch(self, addresses: Collection[Address]) -> Mapping[Address, Object | None]:
        known = {address: obj for address in addresses if (obj := self._census.snapshot.get(address))}
        return {**known, **await super().fetch([address for address in addresses if address not in known])}

    async def pods(self, namespace: str, selector: str) -> list[Object] | None:
        if self._covers(namespace) and not any(each.kind == POD.name for each in self._census.unseen):
            return self._census.snapshot.pods(namespace, selector)
        return await super().pods(namespace, selector)

    async def select(self, kind: Kind, namespace: str | None, *, labels: str = "") -> list[Object] | None:
        listed = (kind.group, kind.name) in self._census.listed
        if listed and (self._covers(namespace) if kind.namespaced else self._census.namespace is None):
            return self._census.snapshot.select(kind, namespace, labels)
        return await super().select(kind, namespace, labels=labels)

    def _covers(self, namespace: str | None) -> bool:
        return self._census.namespace in (None, namespace)
