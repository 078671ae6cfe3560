"""What an object's latest attempt has read, and so what wakes it."""

from upwell.runtime.cache.field_index import Where
from upwell.runtime.cache.queries import Query
from upwell.runtime.cache.store import Observer, Store

Subscription = tuple[Store, Query | Where]
_NONE: frozenset[Subscription] = frozenset()


class Subscriptions:
    """An attempt subscribes as it reads. When it ends, all that it did not read is released."""

    __slots__ = ("_current",)

    def __init__(self) -> None:
        self._current = _NONE

    def replace(self, reader: Observer, read: set[Subscription]) -> None:
        """Keep `read`, and release the rest."""
        if read or self._current:
            for store, query in self._current - read:
                store.release(query, reader)
            self._current = frozenset(read) or _NONE
