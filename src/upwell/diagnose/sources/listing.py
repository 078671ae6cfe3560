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


class Listing(LiveSource):
    """Everything with a status in `namespace`, or in the cluster if that is None. Nothing in it is read twice."""

    snapshot: Snapshot
    unseen: Collection[Unseen]
    listed: Collection[tuple[str, str]]
    """The kinds of which `snapshot` holds every object."""

    def __init__(self, client: "Client", namespace: str | None) -> None:
        super().__init__(client, max_age=math.inf)
        self.namespace = namespace

    @classmethod
    async def read(cls, client: "Client", namespace: str | None) -> Self:
        """Return the listing. A kind that cannot be listed is in `unseen`."""
        listing = cls(client, namespace)
        reader = LiveReader(listing)
        kinds = await reader.listable(namespaced_only=namespace is not None, status_only=True)
        lists = await asyncio.gather(*(reader.listed(kind, namespace) for kind in kinds))
        listing.snapshot = Snapshot(obj for objects in lists for obj in objects or ())
        listing.unseen = reader.unseen
        listing.listed = {(kind.group, kind.name) for kind, each in zip(kinds, lists, strict=True) if each is not None}
        return listing

    def reader(self) -> Reader:
        """Return a view for one walk."""
        return _ListingReader(self)


class _ListingReader(LiveReader):
    def __init__(self, listing: Listing) -> None:
        super().__init__(listing)
        self._listing = listing

    async def owned(self, owners: Sequence[Object]) -> list[list[Object]]:
        ask = super().owned
        return [
            self._listing.snapshot.owned_by(owner)
            if self._covers(text_at(owner, "metadata", "namespace"))
            else (await ask([owner]))[0]
            for owner in owners
        ]

    async def fetch(self, addresses: Collection[Address]) -> Mapping[Address, Object | None]:
        known = {address: obj for address in addresses if (obj := self._listing.snapshot.get(address))}
        return {**known, **await super().fetch([address for address in addresses if address not in known])}

    async def pods(self, namespace: str, selector: str) -> list[Object] | None:
        if self._covers(namespace) and not any(each.kind == POD.name for each in self._listing.unseen):
            return self._listing.snapshot.pods(namespace, selector)
        return await super().pods(namespace, selector)

    async def select(self, kind: Kind, namespace: str | None, *, labels: str = "") -> list[Object] | None:
        listed = (kind.group, kind.name) in self._listing.listed
        if listed and (self._covers(namespace) if kind.namespaced else self._listing.namespace is None):
            return self._listing.snapshot.select(kind, namespace, labels)
        return await super().select(kind, namespace, labels=labels)

    def _covers(self, namespace: str | None) -> bool:
        return self._listing.namespace in (None, namespace)
