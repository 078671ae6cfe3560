"""Which changes of a reconciled object make an attempt due."""

from typing import NamedTuple, Protocol

import msgspec

from upwell.kube.depth import at_any_depth
from upwell.runtime.cache.entry import Entry, Header

_decode_parts = at_any_depth(msgspec.json.Decoder(dict[str, msgspec.Raw]).decode)
_decode = at_any_depth(msgspec.json.decode)
_NOT_CONTENT = frozenset({"apiVersion", "kind", "metadata", "status"})


class Inputs(NamedTuple):
    """What an attempt depends on in the object itself. Another is due whenever this changes."""

    generation: int
    rest: int
    """A hash of everything else that counts as an edit."""
    status: int = 0
    """A hash of a status that someone else writes."""


class Trigger(Protocol):
    """Picks the parts of an object whose change wakes it."""

    def inputs(self, header: Header, entry: Entry) -> Inputs: ...


class EditTrigger:
    """Wakes on a change of spec, labels, annotations or `deletionTimestamp`, and on the loss of the finalizer."""

    def __init__(self, finalizer: str | None) -> None:
        self._finalizer = finalizer

    def inputs(self, header: Header, entry: Entry) -> Inputs:
        content = 0 if header.generation else content_of(entry)
        labels, annotations = (frozenset((pairs or {}).items()) for pairs in (header.labels, header.annotations))
        has_finalizer = self._finalizer in (header.finalizers or ())  # `kubectl replace` drops it, and nothing else.
        return Inputs(header.generation, hash((labels, annotations, header.deletion_timestamp, has_finalizer, content)))


class StatusTrigger:
    """For someone else's kind: wakes as `edits` does, and on a change of status, since that is not upwell's own."""

    def __init__(self, edits: Trigger) -> None:
        self._edits = edits

    def inputs(self, header: Header, entry: Entry) -> Inputs:
        status = hash(_normalized(_decode_parts(entry.raw).get("status")))
        return self._edits.inputs(header, entry)._replace(status=status)


def content_of(entry: Entry) -> int:
    """Return a hash of all but metadata and status, for kinds such as ConfigMap that do not count their edits."""
    parts = _decode_parts(entry.raw).items()
    return hash(tuple((name, _normalized(part)) for name, part in parts if name not in _NOT_CONTENT))


def _normalized(part: msgspec.Raw | None) -> bytes:
    # The server escapes <, > and &. A reply that was decoded, and encoded again for the cache, has them as they are.
    raw = bytes(part or b"")
    return msgspec.json.encode(_decode(raw)) if b"\\" in raw else raw
