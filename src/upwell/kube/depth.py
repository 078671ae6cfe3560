"""Reading JSON that is nested more deeply than Python can recurse.

The API server accepts 10,000 levels. One such object must not keep a whole list or watch from being read, so its deep
part is replaced by a placeholder. No JSON library can skip a value without recursing into it.
"""

import re
from collections.abc import Callable
from typing import TypeVar

MAX_DEPTH = 500
PLACEHOLDER = b'"(upwell: nested too deeply to read)"'

_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|([\[{])|([\]}])')

T = TypeVar("T")


def at_any_depth(decode: Callable[[bytes], T]) -> Callable[[bytes], T]:
    """Return a decoder that, where `decode` runs out of stack, has it read the text without its deep parts."""

    def decoding(data: bytes) -> T:
        try:
            return decode(data)
        except RecursionError:
            return decode(without_deep_parts(data))

    return decoding


def is_too_deep(data: bytes) -> bool:
    """Whether anything in `data` is below `MAX_DEPTH` maps and lists, or was before it got the placeholder."""
    return PLACEHOLDER in (without_deep_parts(data) if data.count(b"{") + data.count(b"[") > MAX_DEPTH else data)


def without_deep_parts(data: bytes) -> bytes:
    """Return `data` with `PLACEHOLDER` for each map or list that is below `MAX_DEPTH` others."""
    pieces, kept_from, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[1]:
            depth += 1
            if depth == MAX_DEPTH + 1:
                pieces += [data[kept_from : token.start()], PLACEHOLDER]
                kept_from = len(data)
        elif token[2]:
            if depth == MAX_DEPTH + 1:
                kept_from = token.end()
            depth -= 1
    return b"".join(pieces) + data[kept_from:]
