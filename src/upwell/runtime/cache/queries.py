"""Who has read what, so that a change wakes its readers and nothing else is kept in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from upwell.runtime.cache.entry import Header, Key

R = TypeVar("R")


class Selector(NamedTuple):
    """A list by label. An empty namespace means every one."""

    namespace: str
    labels: tuple[tuple[str, str], ...]
    wakes: bool = True
    """False only keeps the objects, for an indexed read among them."""

    @staticmethod
    def of(namespace: str, labels: Mapping[str, str], *, wakes: bool = True) -> "Selector":
        if not hasattr(labels, "items") or not all(isinstance(value, str) for value in labels.values()):
            raise TypeError(f"labels= takes a dict of text, not {labels!r}; for a selector, use matches_selector")
        return Selector(namespace, tuple(sorted(labels.items())), wakes)

    def matches(self, header: Header) -> bool:
        return self.namespace in ("", header.namespace) and header.has_labels(dict(self.labels))


Query = Key | Selector


@dataclass(slots=True, eq=False)
class Interest(Generic[R]):
    """One name or selector that someone has read."""

    wakes: bool = True
    readers: set[R] = field(default_factory=set)
    members: set[Key] = field(default_factory=set)
    loaded: bool = False
    """Whether the server was asked. From then on the watch keeps `members` right."""
    loads: int = 0
    """How many readers are asking now. Until one has its answer no change wakes them: they have seen nothing yet."""


class Interests(Generic[R]):
    """The queries of one kind, indexed so that the cost of a change does not grow with their number."""

    def __init__(self) -> None:
        self._by_query: dict[Query, Interest[R]] = {}
        self._by_first_label: dict[tuple[tuple[str, str], ...], dict[Selector, Interest[R]]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_query)

    def add(self, query: Query, reader: R) -> Interest[R]:
        interest = self._by_query.get(query)
        if interest is None:
            interest = self._by_query[query] = Interest(not isinstance(query, Selector) or query.wakes)
            if isinstance(query, Selector):
                self._by_first_label.setdefault(_bucket(query), {})[query] = interest
        interest.readers.add(reader)
        return interest

    def remove(self, query: Query, reader: R) -> set[Key]:
        """Take `reader` off `query`. Return the keys that it matched, if that was its last reader."""
        interest = self._by_query[query]
        interest.readers.discard(reader)
        if interest.readers:
            return set()
        del self._by_query[query]
        if isinstance(query, Selector):
            bucket = self._by_first_label[_bucket(query)]
            del bucket[query]
            if not bucket:
                del self._by_first_label[_bucket(query)]
        return interest.members

    def readers(self) -> set[R]:
        return {reader for interest in self._by_query.values() for reader in interest.readers}

    def matching(self, header: Header) -> Iterator[Interest[R]]:
        if named := self._by_query.get(header.key):
            yield named
        if not self._by_first_label:
            return
        for namespace in {"", header.namespace}:
            scope = ("", namespace)
            for bucket in ((scope,), *((scope, label) for label in (header.labels or {}).items())):
                for selector, interest in self._by_first_label.get(bucket, {}).items():
                    if selector.matches(header):
                        yield interest


def _bucket(selector: Selector) -> tuple[tuple[str, str], ...]:
    return (("", selector.namespace), *selector.labels[:1])
