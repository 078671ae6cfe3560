"""Decoding a JSON List in little memory.

Decoded JSON takes several times the room of its text, but a cluster repeats itself: replicas have the same labels,
owners and tolerations. So each field of an item's `metadata`, `spec` or `status` is looked up by its bytes first, and
equal ones are one value. Nothing may change such a value.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from upwell.documents.json_values import check_depth
from upwell.documents.limits import MAX_DEPTH
from upwell.objects.fields import Object

MAX_LIST_BYTES = 2**31

_RECENT_VALUES = 4096  # Lists are sorted by namespace and name, so what is equal is near.

_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items_of = msgspec.json.Decoder(list[msgspec.Raw]).decode


def decode_list(data: bytes, file: str) -> Object | None:
    """Return the List in `data`, or None if that is anything but a valid one. Raises `LimitError` if it is too deep."""
    shared = lru_cache(_RECENT_VALUES)(msgspec.json.decode)

    def decode(raw: msgspec.Raw) -> Any:
        text = bytes(raw)
        if text.count(b"{") + text.count(b"[") > MAX_DEPTH:
            check_depth(text, source=file)
        return _decode(text, 2, shared)

    try:
        fields = _fields_of(data)
        if "items" not in fields:
            return None
        return {key: [*map(decode, _items_of(raw))] if key == "items" else decode(raw) for key, raw in fields.items()}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _decode(text: bytes, levels: int, shared: Callable[[bytes], Any]) -> Any:
    """Return a value whose maps are its own for so many `levels`, and shared below them."""
    if not (levels and text.startswith(b"{")):
        return shared(text)
    return {key: _decode(bytes(raw), levels - 1, shared) for key, raw in _fields_of(text).items()}
