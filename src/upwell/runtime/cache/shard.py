"""Which children a label shard keeps. They carry no label of the shard, so its watch receives those of every shard."""

_SLACK = 10_000


class PassedOver:
    """The parents whose children a store has not kept since its last list began, because they are not in this shard.

    Only a hash of each uid is held. A collision costs one list.
    """

    def __init__(self) -> None:
        self._hashes: set[int] = set()
        self._limit: int | None = None

    def __contains__(self, uid: str) -> bool:
        return hash(uid) in self._hashes

    def add(self, uid: str) -> None:
        self._hashes.add(hash(uid))

    def begin_list(self) -> None:
        self._hashes, self._limit = set(), None

    def end_list(self) -> None:
        self._limit = 2 * len(self._hashes) + _SLACK

    @property
    def is_overgrown(self) -> bool:
        """Whether it is time to start again. Nothing else tells which of these parents have been deleted."""
        return self._limit is not None and len(self._hashes) > self._limit
