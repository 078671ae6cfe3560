"""Decoding an object for a handler. One that does not decode is a failure that names it (guarantee 1)."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from upwell.kube.depth import MAX_DEPTH, PLACEHOLDER, is_too_deep
from upwell.runtime.cache.entry import Entry
from upwell.runtime.cache.store import Store
from upwell.runtime.declare.rights import Kind
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.capture import cause_of
from upwell.status.cause import ObjectRef
from upwell.status.raised import Failure

T = TypeVar("T")


def whole(store: Store, entry: Entry, kind: type[Any] = dict) -> Any:
    """Return all of a cached object as `kind`. A handler is never shown one that has lost a part for its depth."""
    with suppress(RecursionError):
        # Since Python 3.12 the decoder can go deeper than the code that writes a model's status back.
        if PLACEHOLDER not in entry.raw if kind is dict else not is_too_deep(entry.raw):
            obj = msgspec.json.decode(entry.raw, type=kind)
            return store.identified(obj) if kind is dict else obj
    ref = ObjectRef.of(store.decode(entry))
    raise Failure("TooDeep", f"{ref} is nested more than {MAX_DEPTH} levels deep; flatten or delete it", object=ref)


def typed(kind: Kind, obj: dict[str, Any]) -> Any:
    """Return `obj` as a `Resource` if `kind` is a class."""
    if isinstance(kind, str):
        return obj
    try:
        return msgspec.convert(obj, kind)
    except msgspec.ValidationError as error:
        ref = ObjectRef.of(obj)
        raise Failure("SpecInvalid", f"{ref} does not decode: {error}", object=ref) from None


def those_that_decode(items: Iterable[T], decode: Callable[[T], Any], subject: Subject | None) -> list[Any]:
    """Return each of `items` decoded, leaving out any that does not: one bad object must not fail all who list it."""
    decoded = []
    for item in items:
        try:
            decoded.append(decode(item))
        except Exception as error:  # A model's `__post_init__` can raise anything.
            if subject:
                logs.debug(subject, f"a list leaves an object out: {cause_of(error).message}")
    return decoded


@lru_cache(maxsize=256)
def check_path(kind: type[Any], path: str) -> None:
    """Raise `TypeError` if a dotted path calls a field of `kind` by its name in Python, which no object has."""
    nodes = [msgspec.inspect.type_info(kind)]
    for part in path.split("."):
        fields = [field for struct in _structs(nodes) for field in struct.fields]
        nodes = [field.type for field in fields if field.encode_name == part]
        if not nodes and (meant := [field.encode_name for field in fields if field.name == part]):
            raise TypeError(f"a path has the names of YAML; write {meant[0]} for {part} in {path}")


def _structs(nodes: Iterable[object]) -> Iterator[msgspec.inspect.StructType]:
    for node in nodes:
        if isinstance(node, msgspec.inspect.StructType):
            yield node
        elif isinstance(node, msgspec.inspect.UnionType):
            yield from _structs(node.types)
        elif isinstance(node, msgspec.inspect.CollectionType):
            yield from _structs([node.item_type])
        elif isinstance(node, msgspec.inspect.Metadata):
            yield from _structs([node.type])
