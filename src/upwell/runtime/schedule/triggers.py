"""Which changes of a reconciled object make an attempt due."""

from typing import NamedTuple, Protocol

import msgspec

from upwell.kube.depth import at_any_depth
from upwell.runtime.cache.entry import Entry, Header

_decode_parts = at_any_depth(msgspec.json.Decoder(dict[str, msgspec.Raw]).decode)
_NOT_CONTENT = frozenset({"apiVersion", "kind", "metadata", "status"})


class Inputs(NamedTuple):
    """What an attempt depends on in the object itself. Another is due whenever this changes."""

    generation: int
    rest: int
    """A hash of everything else that counts."""


class Trigger(Protocol):
    """Picks the parts of an object whose change wakes it."""

    def inputs(self, header: Header, entry: Entry) -> Inputs: ...


class EditTrigger:
    """Wakes on a change of spec, labels, annotations or `deletionTimestamp`, and on the loss of the finalizer."""

    def __init__(self, finalizer: str | None) -> None:
        self._finalizer = finalizer

    def inputs(self, header: Header, entry: Entry) -> Inputs:
        content: tuple[object, ...] = ()
        if not header.generation:  # Kinds such as ConfigMap do not count their edits.
            parts = _decode_parts(entry.raw).items()
            content = tuple((name, bytes(part)) for name, part in parts if name not in _NOT_CONTENT)
        labels, annotations = (frozenset((pairs or {}).items()) for pairs in (header.labels, header.annotations))
        has_finalizer = self._finalizer in (header.finalizers or ())  # `kubectl replace` drops it, and nothing else.
        return Inputs(header.generation, hash((labels, annotations, header.deletion_timestamp, has_finalizer, content)))
