"""The index behind `ctx.list(where=)`: which cached objects have a value in a field, and who has asked for it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from upwell.kube.depth import at_any_depth
from upwell.model import to_wire
from upwell.runtime.cache.entry import Entry, Key
from upwell.runtime.cache.queries import Selector

R = TypeVar("R")

Value = bytes
"""A scalar as JSON, in which `true` is not `1`."""
Values = Mapping[str, frozenset[Value]]

_ABSENT = frozenset({b"null"})
_decode = at_any_depth(msgspec.json.decode)


class Where(NamedTuple):
    """Those of the objects `among` that have each of these values."""

    among: Selector
    fields: tuple[tuple[str, Value], ...]

    @staticmethod
    def of(among: Selector, fields: Mapping[str, object]) -> "Where":
        """Return the query that a handler wrote, or raise `TypeError`."""
        if not isinstance(fields, Mapping):
            raise TypeError(f'where= takes a dict such as {{"spec.nodeName": name}}, not {fields!r}')
        encoded = []
        for path, value in fields.items():
            if not isinstance(path, str) or not all(path.split(".")):
                raise TypeError(f'{path!r} is not the path of a field; write one such as "spec.nodeName"')
            if not isinstance(wire := to_wire(value), str | int | float | None):
                raise TypeError(f"where= compares {path} with one string, number, bool or None, not with {value!r}")
            encoded.append((path, msgspec.json.encode(wire)))
        return Where(among, tuple(sorted(encoded)))


class _Field(Generic[R]):
    """One indexed path."""

    def __init__(self) -> None:
        self.keys: dict[Value, set[Key]] = {}
        self.readers: dict[Value, dict[Where, set[R]]] = {}
        """Each query is under its first field alone."""
        self.uses = 0

    def move(self, key: Key, old: frozenset[Value], new: frozenset[Value]) -> None:
        for value in old - new:
            self.keys[value].remove(key)
            if not self.keys[value]:
                del self.keys[value]
        for value in new - old:
            self.keys.setdefault(value, set()).add(key)


class FieldIndex(Generic[R]):
    """Indexes a path for as long as a query uses it. A change costs nothing for the readers of other values."""

    def __init__(self, entries: Mapping[Key, Entry]) -> None:
        self.fields: dict[str, _Field[R]] = {}
        self._entries = entries

    def add(self, query: Where, reader: R) -> set[Key]:
        """Register `reader`, and return what `query` matches now."""
        fields = [self._field(path) for path, _ in query.fields]
        readers = fields[0].readers.setdefault(query.fields[0][1], {}).setdefault(query, set())
        for field in () if readers else fields:
            field.uses += 1
        readers.add(reader)
        having = (field.keys.get(value, set()) for field, (_, value) in zip(fields, query.fields, strict=True))
        keys = set.intersection(*sorted(having, key=len))
        return {key for key in keys if query.among.matches(self._entries[key].header)}

    def remove(self, query: Where, reader: R) -> None:
        """Undo `add`."""
        path, value = query.fields[0]
        by_value = self.fields[path].readers
        by_value[value][query].discard(reader)
        if by_value[value][query]:
            return
        del by_value[value][query]
        if not by_value[value]:
            del by_value[value]
        for path, _ in query.fields:
            self.fields[path].uses -= 1
            if not self.fields[path].uses:
                del self.fields[path]

    def update(self, key: Key, old: Entry | None, new: Entry | None) -> set[R]:
        """Take in a change of the store. Return the readers of the queries that matched before it, or do now."""
        before, after = (self._values(entry) if entry else {} for entry in (old, new))
        for path, field in self.fields.items():
            field.move(key, before.get(path, frozenset()), after.get(path, frozenset()))
        return {*self._readers(old, before), *self._readers(new, after)}

    def readers_of(self, entry: Entry) -> set[R]:
        """Return the readers of the queries that match `entry`."""
        return set(self._readers(entry, self._values(entry))) if self.fields else set()

    def _field(self, path: str) -> _Field[R]:
        if path not in self.fields:
            field = self.fields[path] = _Field()
            for key, entry in self._entries.items():
                field.move(key, frozenset(), values_at(_decode(entry.raw), path))
        return self.fields[path]

    def _values(self, entry: Entry) -> Values:
        obj = _decode(entry.raw)
        return {path: values_at(obj, path) for path in self.fields}

    def _readers(self, entry: Entry | None, values: Values) -> Iterator[R]:
        if entry is None:
            return
        header = entry.header
        for path, field in self.fields.items():
            for value in values[path]:
                for query, readers in field.readers.get(value, {}).items():
                    if all(wanted in values[each] for each, wanted in query.fields) and query.among.matches(header):
                        yield from readers


def values_at(obj: object, path: str) -> frozenset[Value]:
    """Return what is at a dotted path, through every item of a list. Null if nothing is. A key may have dots too."""
    found: set[Value] = set()
    pending: list[tuple[object, Sequence[str]]] = [(obj, path.split("."))]
    while pending:
        node, rest = pending.pop()
        if isinstance(node, list):
            pending += [(item, rest) for item in node]
        elif not rest:
            found.add(b"{}" if isinstance(node, dict) else msgspec.json.encode(node))
        elif isinstance(node, dict):
            keys = ((".".join(rest[:end]), rest[end:]) for end in range(1, len(rest) + 1))
            pending += [(node[key], below) for key, below in keys if key in node]
    return frozenset(found) or _ABSENT
