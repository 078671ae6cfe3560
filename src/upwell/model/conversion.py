"""Converting an object from one version to another, so that it loses nothing.

After each conversion the way back is tried. What would not return goes into an annotation, as it was and as it would
return. On the real way back the same comparison tells what was edited meanwhile, and an edit wins over what was kept.
"""

import functools
from contextlib import suppress
from typing import Any

import msgspec

from upwell.model.base import to_wire
from upwell.model.constraints import PRESERVE_UNKNOWN, Schema
from upwell.model.crd import patched_schema_of
from upwell.model.metadata import Metadata
from upwell.model.resource import Resource, kind_info
from upwell.model.status import Status
from upwell.model.versions import Converter, Versions
from upwell.objects.edits import ABSENT, carry_over, differences
from upwell.objects.fields import map_at, maps_at

KEPT_PREFIX = "conversion.upwell.dev/"
"""With a version after it, the annotation that holds what only that version can express."""

Object = dict[str, Any]

_IDENTITY = ("apiVersion", "kind", "metadata")
_MAX_ANNOTATION_BYTES = 256 * 2**10
_TOO_LARGE = "too large to keep"
_schema_of = functools.cache(patched_schema_of)


class _Kept(msgspec.Struct):
    was: Object
    returns: Object


def convert(versions: Versions, obj: Object, api_version: str) -> Object:
    """Return `obj` in `api_version`. Raises `ValueError` for an unknown version, and whatever a converter raises."""
    classes = {kind_info(kind).api_version: kind for kind in (versions.stored, *versions.others)}
    for wanted in (obj.get("apiVersion"), api_version):
        if wanted not in classes:
            raise ValueError(f"this operator knows {' and '.join(classes)}, and not {wanted}")
    source, target = classes[obj["apiVersion"]], classes[api_version]
    for step in (versions.stored, target) if source is not target else ():
        if step is not source:
            obj, source = _step(versions, obj, source, step), step
    return obj


def call(converter: Converter, obj: Resource, target: type[Resource]) -> Resource:
    """Return what `converter` makes of `obj`, with the metadata and the status that it has left out."""
    result = converter(obj)
    if type(result) is not target:
        name = getattr(converter, "__name__", "a converter")
        raise TypeError(f"{name} returned {type(result).__name__}, and must return {target.__name__}")
    # A name alone says which object it is, and not that its labels and annotations are to go.
    if result.metadata == Metadata(name=result.metadata.name, namespace=result.metadata.namespace):
        result.metadata = obj.metadata
    empty = type(result.status)()
    if result.status == empty:
        with suppress(msgspec.ValidationError):  # A field has changed its type. The round-trip test names it.
            result.status = msgspec.convert(to_wire(obj.status), type(empty))
    for field in Status.__struct_fields__:
        setattr(result.status, field, getattr(obj.status, field))
    return result


def body_of(obj: Resource | Object) -> Object:
    """Return all of an object that a version has its own form of, on the wire."""
    fields = obj if isinstance(obj, dict) else to_wire(obj)
    return {name: value for name, value in fields.items() if name not in _IDENTITY}


def _step(versions: Versions, obj: Object, source: type[Resource], target: type[Resource]) -> Object:
    identity = {"apiVersion": kind_info(target).api_version, "kind": obj["kind"]}
    metadata = obj.get("metadata") or {}
    try:
        typed = msgspec.convert(obj, source)
    except msgspec.ValidationError:
        if not _is_partial(obj):
            raise
        return {**identity, "metadata": metadata, **_that_fits(body_of(obj), _schema_of(target))}
    annotations = typed.metadata.annotations
    kept = annotations.pop(KEPT_PREFIX + kind_info(target).version, None)
    if kept == _TOO_LARGE and target is versions.stored:
        raise ValueError(f"{obj['apiVersion']} cannot hold all of it; write it as {identity['apiVersion']}")
    annotations.pop(KEPT_PREFIX + kind_info(source).version, None)
    given, decoded = body_of(obj), body_of(typed)

    result = call(versions.converters[source, target], typed, target)
    labels, annotations = dict(result.metadata.labels), dict(result.metadata.annotations)
    whole = _restored(body_of(result), kept, target) if kept else body_of(result)
    body = body_of(msgspec.to_builtins(whole, order="deterministic"))  # The API server sorts a map by its keys.
    converted = msgspec.convert(body | {"metadata": to_wire(result.metadata)}, target)
    returns, was = body_of(call(versions.converters[target, source], converted, source)), _with_unknown(decoded, given)
    if returns != was:
        encoded = msgspec.json.encode(_Kept(*_without_common(was, returns)), order="sorted")
        annotations[KEPT_PREFIX + kind_info(source).version] = encoded.decode()
        size = sum(len((name + value).encode()) for name, value in annotations.items())
        if size > _MAX_ANNOTATION_BYTES and source is versions.stored:
            # The API server would fail each list that holds it. This way only a write of this one fails.
            annotations[KEPT_PREFIX + kind_info(source).version] = _TOO_LARGE
    _drop_defaults(body, _schema_of(target), _absent_defaults(given, decoded))
    if "status" not in given:
        body.pop("status", None)
    metadata = {name: value for name, value in metadata.items() if name not in ("labels", "annotations")}
    metadata |= {name: value for name, value in (("labels", labels), ("annotations", annotations)) if value}
    return identity | {"metadata": metadata} | body


def _restored(body: Object, annotation: str, kind: type[Resource]) -> Object:
    """Return `body` with what the annotation has kept. Anyone can write one, so what does not fit is ignored."""
    with suppress(msgspec.DecodeError, RecursionError):
        kept = msgspec.json.decode(annotation, type=_Kept)
        restored = body_of(carry_over(kept.returns, body, kept.was))
        msgspec.convert(restored, kind)
        return restored
    return body


def _without_common(one: Object, other: Object) -> tuple[Object, Object]:
    """Return both without the fields in which they agree."""
    ones: Object = {}
    others: Object = {}
    for name in one | other:
        first, second = one.get(name, ABSENT), other.get(name, ABSENT)
        if first == second:
            continue
        if isinstance(first, dict) and isinstance(second, dict):
            first, second = _without_common(first, second)
        ones |= {} if first is ABSENT else {name: first}
        others |= {} if second is ABSENT else {name: second}
    return ones, others


def _with_unknown(decoded: Any, given: Any) -> Any:
    """Return `decoded` with the fields that its class lacks, as an old replica's does during an upgrade."""
    if decoded == given:
        return decoded
    if isinstance(decoded, dict) and isinstance(given, dict):
        unknown = {name: value for name, value in given.items() if value is not None and name not in decoded}
        return {name: _with_unknown(value, given.get(name)) for name, value in decoded.items()} | unknown
    if isinstance(decoded, list) and isinstance(given, list) and len(decoded) == len(given):
        return list(map(_with_unknown, decoded, given))
    return decoded


def _is_partial(obj: Object) -> bool:
    """Whether `obj` lacks a field that a manager owns: the API server converts such parts as it prunes an apply."""

    def lacks(value: Any, owned: Object) -> bool:
        names = {key[2:]: below for key, below in owned.items() if key.startswith("f:")}
        if isinstance(value, list):
            return len(value) < sum(key.startswith("k:") for key in owned)
        fields = value if isinstance(value, dict) else {}
        return any(name not in fields or lacks(fields[name], below) for name, below in names.items())

    entries = maps_at(obj, "metadata", "managedFields")
    return any(lacks(obj, map_at(each, "fieldsV1")) for each in entries if each.get("apiVersion") == obj["apiVersion"])


def _that_fits(value: Any, schema: Schema) -> Any:
    """Return the part of `value` that has the same place and type in `schema`."""
    if schema.get(PRESERVE_UNKNOWN) or "type" not in schema:
        return value
    if isinstance(value, dict) and schema["type"] == "object":
        below = {name: schema.get("properties", {}).get(name, schema.get("additionalProperties")) for name in value}
        fields = {name: _that_fits(value[name], place) for name, place in below.items() if place}
        return {name: field for name, field in fields.items() if field is not ABSENT}
    if isinstance(value, list) and schema["type"] == "array":
        items = [_that_fits(item, schema["items"]) for item in value]
        keys = schema.get("x-kubernetes-list-map-keys", ())
        return [item for item in items if item is not ABSENT and all(key in item for key in keys)]
    types = {str: ("string",), bool: ("boolean",), int: ("integer", "number"), float: ("number",)}
    return value if schema["type"] in types.get(type(value), ()) else ABSENT


def _absent_defaults(given: Object, decoded: Object) -> list[Any]:
    """Return the defaults that decoding has filled in. The API server has done so already in a whole object."""
    return [each.after for each in differences(given, decoded) if each.before is ABSENT and each.path[0] != "status"]


def _drop_defaults(value: Any, schema: Schema, defaults: list[Any]) -> None:
    """Take `defaults` out again, or a field that an apply has dropped would seem to be there still, and would stay."""
    if isinstance(value, list) and defaults:
        for item in value:
            _drop_defaults(item, schema.get("items", {}), defaults)
    elif isinstance(value, dict) and defaults:
        for name, below in schema.get("properties", {}).items():
            if name in value and value[name] == below.get("default", ABSENT) and value[name] in defaults:
                defaults.remove(value.pop(name))
            elif name in value:
                _drop_defaults(value[name], below, defaults)
