"""A source over objects that are already in memory, as those of a dump are."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from upwell.diagnose.logs.excerpt import telling_lines
from upwell.diagnose.sources.dump.logs import LogKey, SavedLogs
from upwell.diagnose.sources.events import EventIndex, last_seen
from upwell.diagnose.sources.owners import OwnerIndex, child_kind, may_own_anything
from upwell.diagnose.sources.schemas import has_readable_status, shows_status
from upwell.diagnose.sources.source import EVENT, NODE, POD, Address, Catalog, Kind, Reader, Unseen, catalog_of
from upwell.healthcheck.builtin.kinds import has_no_status
from upwell.healthcheck.verdict import Container
from upwell.objects.fields import Object, entries_at, group_kind, map_at, maps_at, text_at, time_at
from upwell.objects.selectors import parse_selector
from upwell.status.redaction import Redactor

_Key = tuple[str, str, str, str]
_EVENT_KINDS = (("", "Event"), ("events.k8s.io", "Event"))


class Snapshot:
    """Indexes `objects` once, so that each walk costs only what it visits. Absence from it proves nothing."""

    def __init__(self, objects: Iterable[Object], logs: SavedLogs | None = None) -> None:
        self.logs = logs or SavedLogs()
        self._by_key: dict[_Key, Object] = {}
        self._events: list[Object] = []
        kinds: dict[tuple[str, str], Kind] = {}
        self._held: set[tuple[str, str]] = set()
        self._has_statuses: dict[tuple[str, str], bool] = {}
        self._label_indexes: dict[tuple[str, str, str | None], dict[tuple[str, str], list[Object]]] = {}
        for obj in objects:
            group, kind = named = group_kind(obj)
            metadata = map_at(obj, "metadata")
            namespace = text_at(metadata, "namespace")
            self._held.add((kind, namespace))
            if named in _EVENT_KINDS:
                self._events.append(obj)
                continue
            self._by_key[group, kind, namespace, text_at(metadata, "name")] = obj
            if named not in kinds or (namespace and not kinds[named].namespaced):
                kinds[named] = Kind(text_at(obj, "apiVersion"), kind, bool(namespace))
        self.kinds = list(kinds.values())
        self.catalog = catalog_of(self.kinds)

    @property
    def objects(self) -> Collection[Object]:
        """Everything but the Events."""
        return self._by_key.values()

    def reader(self) -> Reader:
        """Return a view for one walk."""
        return _SnapshotReader(self)

    def get(self, address: Address) -> Object | None:
        """Return the object at `address`."""
        return self._by_key.get((address.kind.group, address.kind.name, address.namespace or "", address.name))

    def holds(self, kind: Kind, namespace: str) -> bool:
        """Whether there is any object of `kind` in `namespace`."""
        return (kind.name, namespace) in self._held

    def holds_any(self, kind: Kind, namespace: str | None) -> bool:
        """Like `holds`, for exactly this group, and in any namespace if that is None."""
        return (kind.group, kind.name, namespace) in self._by_kind

    def has_statuses(self, kind: tuple[str, str]) -> bool:
        """Whether any object of `kind` has a status that can be read."""
        if kind not in self._has_statuses:
            self._has_statuses[kind] = any(map(has_readable_status, self._by_kind.get((*kind, None), ())))
        return self._has_statuses[kind]

    def owned_by(self, owner: Object) -> list[Object]:
        """Return the children of `owner` that a walk follows."""
        if kind := child_kind(owner):
            return [child for child in self.owners.owned_by(owner) if child.get("kind") == kind.name]
        return self.owners.owned_by(owner) if may_own_anything(owner) else []

    def pods(self, namespace: str, selector: str) -> list[Object]:
        """Return the pods in `namespace` that match `selector`."""
        return self.select(POD, namespace, selector)

    def select(self, kind: Kind, namespace: str | None, selector: str) -> list[Object]:
        """Return the objects of `kind` that match `selector`, in `namespace` or in all."""
        by_label, requirements = self._by_label(kind, namespace), parse_selector(selector)
        narrowed = [
            [by_label.get((each.key, value), []) for value in each.values]
            for each in requirements
            if each.wanted and each.values
        ]
        fewest = min(narrowed, key=lambda lists: sum(map(len, lists)), default=[by_label.get(("", ""), [])])
        found = (obj for objects in fewest for obj in objects)
        return [obj for obj in found if all(each.holds(map_at(obj, "metadata", "labels")) for each in requirements)]

    @cached_property
    def owners(self) -> OwnerIndex:
        """The objects, by their owners."""
        return OwnerIndex(self.objects)

    @cached_property
    def events(self) -> EventIndex:
        """The Events, by their objects."""
        return EventIndex(self._events)

    @cached_property
    def now(self) -> datetime | None:
        """When the dump was made, as far as its Events, Leases and nodes' heartbeats tell."""
        times = [*map(last_seen, self._events)]
        for lease in self._by_kind.get(("coordination.k8s.io", "Lease", None), ()):
            times += filter(None, [time_at(lease, "spec", "renewTime")])
        for node in self._by_kind.get(("", "Node", None), ()):
            times += filter(
                None, (time_at(each, "lastHeartbeatTime") for each in maps_at(node, "status", "conditions"))
            )
        return max(times, default=None)

    @cached_property
    def by_namespace(self) -> Mapping[str, list[Object]]:
        """The objects, by their namespaces."""
        found: dict[str, list[Object]] = {}
        for (_, _, namespace, _), obj in self._by_key.items():
            found.setdefault(namespace, []).append(obj)
        return found

    @cached_property
    def definitions(self) -> Mapping[tuple[str, str], Object]:
        """The CustomResourceDefinitions, by the group and kind that they define."""
        return {
            (text_at(obj, "spec", "group"), text_at(obj, "spec", "names", "kind")): obj
            for (_, kind, _, _), obj in self._by_key.items()
            if kind == "CustomResourceDefinition"
        }

    @cached_property
    def _by_kind(self) -> Mapping[tuple[str, str, str | None], list[Object]]:
        found: dict[tuple[str, str, str | None], list[Object]] = {}
        for (group, kind, namespace, _), obj in self._by_key.items():
            for place in (namespace, None):
                found.setdefault((group, kind, place), []).append(obj)
        return found

    def _by_label(self, kind: Kind, namespace: str | None) -> Mapping[tuple[str, str], list[Object]]:
        place = kind.group, kind.name, namespace
        if place not in self._label_indexes:
            index = self._label_indexes[place] = {}
            for obj in self._by_kind.get(place, ()):
                for key, value in [("", ""), *entries_at(obj, "metadata", "labels")]:
                    index.setdefault((key, str(value)), []).append(obj)
        return self._label_indexes[place]


class _SnapshotReader:
    unseen: Collection[Unseen] = ()
    is_dump = True

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.absent: dict[Unseen, None] = {}

    @property
    def now(self) -> datetime | None:
        return self._snapshot.now

    async def catalog(self) -> Catalog:
        return self._snapshot.catalog

    async def owned(self, owners: Sequence[Object]) -> list[list[Object]]:
        found = [self._snapshot.owned_by(owner) for owner in owners]
        for owner, children in zip(owners, found, strict=True):
            if not children and (kind := child_kind(owner)):
                self._expect(kind, text_at(owner, "metadata", "namespace"))
        return found

    async def fetch(self, addresses: Collection[Address]) -> Mapping[Address, Object | None]:
        found = {}
        for address in addresses:
            if obj := self._snapshot.get(address):
                found[address] = obj
            # Few dumps hold nodes, and few faults lie there.
            elif address.kind != NODE and not has_no_status((address.kind.group, address.kind.name)):
                self._expect(address.kind, address.namespace or "")
        return found

    async def events(self, namespace: str, fields: str) -> EventIndex:
        self._expect(EVENT, namespace)
        return self._snapshot.events

    async def pods(self, namespace: str, selector: str) -> list[Object] | None:
        return self._snapshot.pods(namespace, selector) if self._expect(POD, namespace) else None

    async def contents(self, namespace: str) -> list[Object]:
        return self._snapshot.by_namespace.get(namespace, [])

    async def select(self, kind: Kind, namespace: str | None, *, labels: str = "") -> list[Object] | None:
        return self._snapshot.select(kind, namespace, labels) if self._snapshot.holds_any(kind, namespace) else None

    async def log(self, pod: Object, container: Container, restarts: int) -> list[str]:
        namespace, name = text_at(pod, "metadata", "namespace"), text_at(pod, "metadata", "name")
        if not (log := self._snapshot.logs.get(LogKey(namespace, name, *container))):
            return []
        redactor, spec = Redactor(), repr(pod.get("spec"))
        for secret in self._snapshot.select(Kind("v1", "Secret"), namespace, ""):
            if repr(text_at(secret, "metadata", "name")) in spec:
                redactor.add_secret({part: map_at(secret, part) for part in ("data", "stringData")})
        return [*map(redactor.text, telling_lines(log))]

    async def definition(self, obj: Object) -> Object | None:
        return self._snapshot.definitions.get(group_kind(obj))

    async def sees_status_written(self, obj: Object) -> bool:
        return shows_status(await self.definition(obj) or {}, obj) or self._snapshot.has_statuses(group_kind(obj))

    async def serves_status(self, obj: Object) -> bool | None:
        return None

    def _expect(self, kind: Kind, namespace: str) -> bool:
        """Return whether the dump has any object of `kind` there, and record it as absent if not."""
        if not (held := self._snapshot.holds(kind, namespace)):
            name = f"{kind.name}.{kind.group}" if "." in kind.group else kind.name
            self.absent[Unseen(kind=name, namespace=namespace or None, reason="NotInDump")] = None
        return held
