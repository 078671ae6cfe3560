"""What a walk asks of the place where objects are: a live cluster, or a dump of one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

import msgspec

from upwell.diagnose.sources.events import EventIndex
from upwell.healthcheck.verdict import Container
from upwell.objects.fields import Object


class Kind(NamedTuple):
    """A kind that a source knows."""

    api_version: str
    name: str
    namespaced: bool = True
    has_status: bool = True
    """False if an object of this kind can say nothing by its status, so that only its absence is of interest."""

    @property
    def group(self) -> str:
        """The API group; empty for the core one."""
        return self.api_version.rpartition("/")[0]


POD = Kind("v1", "Pod")
CLAIM = Kind("v1", "PersistentVolumeClaim")
NODE = Kind("v1", "Node", namespaced=False)
EVENT = Kind("v1", "Event", has_status=False)

Catalog = Mapping[str, Sequence[Kind]]
"""Kinds by their name in lower case. Several groups may use one name."""


def catalog_of(kinds: Iterable[Kind]) -> Catalog:
    """Return the catalog of `kinds`."""
    catalog: dict[str, list[Kind]] = {}
    for kind in sorted(kinds):
        catalog.setdefault(kind.name.lower(), []).append(kind)
    return catalog


class Address(NamedTuple):
    """Where one object would be. `namespace` is None for a cluster-scoped kind."""

    kind: Kind
    namespace: str | None
    name: str


class Unseen(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that a walk wanted to look at and could not."""

    kind: str
    namespace: str | None = None
    reason: str
    message: str = ""


class Reader(Protocol):
    """One walk's view of a source. What cannot be read goes to `unseen`, and the walk goes on.

    Most methods take a whole level of the walk at once, so that a cluster is asked once for what many objects share.
    """

    @property
    def unseen(self) -> Collection[Unseen]:
        """What could not be read so far."""

    @property
    def absent(self) -> Collection[Unseen]:
        """What a dump lacks, and a better one would hold. A cluster lacks nothing."""

    @property
    def now(self) -> datetime | None:
        """The time from which the age of an Event counts."""

    @property
    def is_dump(self) -> bool:
        """Whether the objects were saved, so that kubectl may have no cluster to ask about them."""

    async def catalog(self) -> Catalog:
        """Return the kinds that a reference can name."""

    async def owned(self, owners: Sequence[Object]) -> list[list[Object]]:
        """Return, for each of `owners`, the objects that name it as an owner."""

    async def fetch(self, addresses: Collection[Address]) -> Mapping[Address, Object | None]:
        """Return the objects found. None means proven not to exist; where nothing is known, there is no entry."""

    async def events(self, namespace: str, fields: str) -> EventIndex:
        """Return the Events in `namespace` that match a field selector, and maybe others."""

    async def pods(self, namespace: str, selector: str) -> list[Object] | None:
        """Return the pods that match a label selector, or None if that cannot be known."""

    async def contents(self, namespace: str) -> list[Object]:
        """Return everything in a namespace, apart from Events."""

    async def select(self, kind: Kind, namespace: str | None, *, labels: str = "") -> list[Object] | None:
        """Return the objects that match a label selector, or None if that cannot be known.

        This serves a search for more evidence, so what cannot be read is not reported. Of a Secret it gives only the
        metadata. With no `namespace` it looks in all.
        """

    async def log(self, pod: Object, container: Container, restarts: int) -> list[str]:
        """Return the lines that tell in the log of a container that has had so many `restarts`, if it can be read."""

    async def definition(self, obj: Object) -> Object | None:
        """Return the CustomResourceDefinition of the kind of `obj`, or at least its schema, if that can be read."""

    async def sees_status_written(self, obj: Object) -> bool:
        """Whether something shows that the kind of `obj` gets a status: a printer column, a default, or another one."""

    async def serves_status(self, obj: Object) -> bool | None:
        """Return whether the kind of `obj` has the subresource `status`, or None if that cannot be known."""


class Source(Protocol):
    """A place where objects are."""

    def reader(self) -> Reader:
        """Return a view for one walk."""
