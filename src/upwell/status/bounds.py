"""Fitting any failure tree into a status, with its root causes (guarantee 5)."""

import json
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from upwell.status.cause import Cause, ObjectRef, merge_equal
from upwell.status.text import clip, legal_reason

MAX_BYTES = 32 * 1024
MAX_LEVELS = 8
MAX_CAUSES = 20
MAX_MESSAGE_BYTES = 2 * 1024

_MESSAGE_SIZES = (MAX_MESSAGE_BYTES, 1536, 1024, 768, 512, 384, 256, 160)
_LOWER_LEVELS = MAX_LEVELS // 2
_MAX_NAME_BYTES = 317  # The longest name Kubernetes has: an apiVersion.


def bound(failure: Cause) -> Cause:
    """Return `failure` with legal reasons, equal siblings merged, and within every bound.

    Too deep, it loses middle levels. Too big, its messages shrink, and then trailing siblings go. Whatever goes is
    counted in `omitted`, and the first root cause always stays.
    """
    shallow = _drop_middle_levels(failure, MAX_LEVELS, _heights(failure))
    trimmed = _trim(shallow, width=MAX_CAUSES, message_bytes=MAX_MESSAGE_BYTES)
    if json_size(trimmed) <= MAX_BYTES:
        return trimmed
    return next(smaller for smaller in _ever_smaller(trimmed) if json_size(smaller) <= MAX_BYTES)


def json_size(failure: Cause) -> int:
    """Return the size of `failure` as the most wasteful encoder would write it, so that the bound holds for all."""
    text = json.dumps(msgspec.to_builtins(failure))
    return len(text) + 5 * sum(map(text.count, "<>&"))  # Go writes these as \u003c and so on.


def _ever_smaller(failure: Cause) -> Iterator[Cause]:
    for size in _MESSAGE_SIZES[1:]:
        yield _trim(failure, width=MAX_CAUSES, message_bytes=size)
    for width in range(MAX_CAUSES - 1, 0, -1):
        yield _trim(failure, width=width, message_bytes=_MESSAGE_SIZES[-1])
    # One path is left. Only names that no real object has can make that too big.
    yield _trim(failure, width=1, message_bytes=_MESSAGE_SIZES[-1], name_bytes=63)


def _heights(failure: Cause) -> dict[int, int]:
    heights: dict[int, int] = {}
    for node in reversed(list(failure.walk())):
        heights[id(node)] = 1 + max((heights[id(cause)] for cause in node.causes), default=0)
    return heights


def _drop_middle_levels(node: Cause, levels: int, heights: dict[int, int]) -> Cause:
    if heights[id(node)] <= levels:
        return node
    if levels - 1 > _LOWER_LEVELS:
        return replace(node, causes=tuple(_drop_middle_levels(cause, levels - 1, heights) for cause in node.causes))
    kept, omitted = [], node.omitted
    stack = [(cause, cause.object) for cause in reversed(node.causes)]
    while stack:
        cause, where = stack.pop()
        if heights[id(cause)] <= _LOWER_LEVELS:
            kept.append(replace(cause, object=where))
        else:
            omitted += cause.count + cause.omitted
            stack.extend((below, below.object or where) for below in reversed(cause.causes))
    return replace(node, causes=tuple(kept), omitted=omitted)


def _trim(node: Cause, *, width: int, message_bytes: int, name_bytes: int = _MAX_NAME_BYTES) -> Cause:
    causes = merge_equal(
        _trim(cause, width=width, message_bytes=message_bytes, name_bytes=name_bytes) for cause in node.causes
    )
    return replace(
        node,
        object=node.object and _clip_ref(node.object, name_bytes),
        reason=legal_reason(node.reason),
        message=clip(node.message, max_bytes=message_bytes),
        step=node.step and clip(node.step, max_bytes=name_bytes),
        causes=causes[:width],
        omitted=node.omitted + sum(map(_errors_in, causes[width:])),
    )


def _errors_in(node: Cause) -> int:
    """A node that only groups the failures of several objects stands for all of those."""
    groups = node.object is None and node.causes and all(cause.object for cause in node.causes)
    return node.count * (node.omitted + sum(map(_errors_in, node.causes)) if groups else 1)


def _clip_ref(ref: ObjectRef, max_bytes: int) -> ObjectRef:
    return ObjectRef(
        api_version=clip(ref.api_version, max_bytes=max_bytes),
        kind=clip(ref.kind, max_bytes=max_bytes),
        namespace=ref.namespace and clip(ref.namespace, max_bytes=max_bytes),
        name=clip(ref.name, max_bytes=max_bytes),
    )
