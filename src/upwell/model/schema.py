"""From annotations to a structural OpenAPI schema, the only sort that a CRD accepts.

`msgspec.json.schema` writes `$ref`, `anyOf`, `const` and `uniqueItems`, all of which the API server refuses or drops,
and it does not see our markers. So this module walks the annotations itself.
"""

import datetime
import decimal
import enum
import re
import uuid
from collections import abc
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from upwell.errors import SetupError
from upwell.model.annotations import Parts, fields_of, parts_of, type_name
from upwell.model.base import default_of, to_wire
from upwell.model.constraints import PRESERVE_UNKNOWN, RULES, Schema, constrain, presence_rule, rule_schema
from upwell.model.docstrings import class_doc, field_docs
from upwell.model.markers import Immutable, KeyedBy, Rule
from upwell.model.resource import Resource
from upwell.model.status import Status
from upwell.status.cause import Cause

_SCALARS: dict[Any, Schema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bytes: {"type": "string", "format": "byte"},
    datetime.datetime: {"type": "string", "format": "date-time"},
    datetime.date: {"type": "string", "format": "date"},
    decimal.Decimal: {"type": "string"},
    uuid.UUID: {"type": "string", "format": "uuid"},
}
_LISTS = (list, tuple, abc.Sequence, abc.MutableSequence)
_SETS = (set, frozenset, abc.Set, abc.MutableSet)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
_MAX_DEPTH = 32


@dataclass(frozen=True, slots=True)
class _Place:
    """Where in an object the walk stands."""

    owner: str
    """`Class.field`, to blame in an error."""
    models: tuple[Any, ...] = ()
    depth: int = 0
    in_status: bool = False
    has_old_self: bool = True
    """False within a list with no keys, where the server cannot tell which old entry a new one stands for."""
    path: tuple[str, ...] = ()
    """The fields that lead here from the anchor: the root, or the nearest entry of a list or dict."""
    may_be_absent: bool = False
    anchor_rules: list[Schema] = field(default_factory=list)

    def error(self, problem: str) -> SetupError:
        return SetupError(f"{self.owner}: {problem}")


def schema_of(kind: type[Resource]) -> Schema:
    """Return the schema of a whole object. Raises SetupError for what a CRD cannot express."""
    place = _Place(kind.__name__, models=(kind,))
    properties: Schema = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    required, docs = [], field_docs(kind)
    for info in sorted(fields_of(kind), key=lambda info: info.name == "status"):
        here = replace(place, owner=f"{kind.__name__}.{info.name}")
        if info.name == "metadata":
            continue
        if info.encode_name in properties:
            raise here.error("every object has this field already; remove it, and use the class keywords")
        if info.name == "status":
            properties["status"] = _status(info, here)
            continue
        if info.name == "spec" and _spec_is_required(info):
            info = msgspec.structs.replace(info, default=msgspec.NODEFAULT, default_factory=msgspec.NODEFAULT)
        properties[info.encode_name] = _field(info, here, doc=docs.get(info.name))
        if info.required:
            required.append(info.encode_name)
    return _object(kind, properties, required, place.anchor_rules)


def _spec_is_required(info: FieldInfo) -> bool:
    try:
        default = default_of(info)
    except (msgspec.ValidationError, TypeError, NameError):  # The last two: a bad type, which the walk will name.
        return True
    # An absent spec would escape its rules, and an empty one as the default might break them.
    return bool(getattr(default, "__rules__", ()))


def _status(info: FieldInfo, place: _Place) -> Schema:
    if not (isinstance(info.type, type) and issubclass(info.type, Status)):
        raise place.error(f"{type_name(info.type)} lacks the contract's fields; make it a subclass of Status")
    schema = _model(info.type, replace(place, in_status=True))
    if required := [one.name for one in fields_of(info.type) if one.required]:
        raise SetupError(f"{info.type.__name__}.{required[0]}: a new object's status is empty; give this a default")
    schema = {"description": class_doc(Status), **schema}
    if info.type().observed_generation != -1:  # The kind has opted out: others write its status, and not this field.
        return schema
    # Without this, kstatus takes an object that no operator has seen for a finished one.
    schema["properties"]["observedGeneration"]["default"] = -1
    return schema | {"default": {"observedGeneration": -1}}


def _object(model: type, properties: Schema, required: list[str], more_rules: abc.Iterable[Schema] = ()) -> Schema:
    schema = {
        "description": class_doc(model),
        "type": "object",
        "required": required,
        "properties": properties,
        RULES: [*map(rule_schema, getattr(model, "__rules__", ())), *more_rules],
    }
    return {keyword: value for keyword, value in schema.items() if value}


def _model(annotation: Any, place: _Place) -> Schema:
    model = get_origin(annotation) or annotation
    if annotation in place.models:
        raise place.error(f"{model.__name__} contains itself, and a CRD cannot recurse; use dict[str, Any] here")
    if issubclass(model, Resource):
        raise place.error(f"{model.__name__} is a kind; use dict[str, Any] to embed one, or ObjectRef to name one")
    config = model.__struct_config__
    if config.array_like or config.tag is not None:
        raise place.error(f"a CRD cannot express tag= or array_like=; remove it from {model.__name__}")
    _check_rules(getattr(model, "__rules__", ()), replace(place, owner=model.__name__))
    properties, required, docs = {}, [], field_docs(model)
    for info in fields_of(annotation):
        here = replace(place, owner=f"{model.__name__}.{info.name}", models=(*place.models, annotation))
        if model is Cause and info.name == "causes":  # The one recursive type: below its top node, it is free-form.
            properties["causes"] = {"type": "array", "items": {"type": "object", PRESERVE_UNKNOWN: True}}
            continue
        properties[info.encode_name] = _field(info, here, doc=docs.get(info.name), defaulted=not config.omit_defaults)
        if info.required:
            required.append(info.encode_name)
    schema = _object(model, properties, required)
    if model is Cause:  # Or a key that another manager wrote would outlive the failure.
        schema["x-kubernetes-map-type"] = "atomic"
    return schema


def _field(info: FieldInfo, place: _Place, *, doc: str | None, defaulted: bool = True) -> Schema:
    parts, default = parts_of(info.type), default_of(info)
    if parts.optional and default is not None:
        raise place.error("None is stored as an absent field, so its default must be None; write `= None`")
    # Status holds what was observed, so the server is to fill nothing in.
    defaulted = defaulted and not place.in_status and not info.required and default is not None
    may_be_absent = place.may_be_absent or not (info.required or defaulted)
    schema = _value(parts, replace(place, path=(*place.path, info.encode_name), may_be_absent=may_be_absent))
    _check_field(info, default, place)
    if doc:
        schema["description"] = doc
    if defaulted:
        if default != default_of(info):
            raise place.error("its default differs each time, and a CRD stores one; use None, and fill it in yourself")
        schema["default"] = to_wire(default)
    return schema


def _check_field(info: FieldInfo, default: object, place: _Place) -> None:
    """Raise SetupError unless msgspec can decode the field's type, and its default is of that type."""
    try:
        decoder = msgspec.json.Decoder(info.type)
    except (TypeError, ValueError) as error:
        raise place.error(f"{error}; write constraints as `Annotated[int, Meta(ge=1)] | None`") from error
    if default is not msgspec.NODEFAULT:
        try:
            decoder.decode(msgspec.json.encode(default))
        except (TypeError, msgspec.ValidationError) as error:
            raise place.error(f"the default {default!r} does not fit the type ({error}); change either") from error


def _value(parts: Parts, place: _Place) -> Schema:
    if place.depth >= _MAX_DEPTH:
        raise place.error(f"types nest more than {_MAX_DEPTH} deep here; use dict[str, Any] for the rest")
    keyed = any(isinstance(marker, KeyedBy) for marker in parts.markers)
    inner = replace(place, depth=place.depth + 1)
    schema = _single(parts.members[0], inner, keyed) if len(parts.members) == 1 else _union(parts.members, place)
    _check_rules(parts.markers, place)
    if Immutable in parts.markers:
        if place.in_status:
            raise place.error("Immutable would refuse the first status write; use Rule('self == oldSelf', ...)")
        if place.may_be_absent:
            place.anchor_rules.append(presence_rule(place.path))
    for marker in parts.markers:
        constrain(schema, marker, owner=place.owner)
    return schema


def _check_rules(markers: abc.Iterable[object], place: _Place) -> None:
    for marker in markers:
        compares = marker is Immutable or (isinstance(marker, Rule) and re.search(r"\boldSelf\b", marker.expression))
        if compares and not place.has_old_self:
            raise place.error(
                "an entry of a plain list has no old value to compare with; mark the list KeyedBy(...), or make the "
                "whole list Immutable"
            )


def _single(annotation: Any, place: _Place, keyed: bool) -> Schema:
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if _is_free_form(annotation):
        return {PRESERVE_UNKNOWN: True, "nullable": True}
    if origin is Literal:
        return _enum(args, place)
    if origin in _LISTS or origin in _SETS:
        return _list(origin, args, replace(place, has_old_self=place.has_old_self and keyed))
    if origin in _DICTS:
        return _dict(args or (str, Any), place)
    if isinstance(origin, type):
        if origin in _SCALARS:
            return dict(_SCALARS[origin])
        if issubclass(origin, enum.Enum):
            return _enum([member.value for member in origin], place)
        if issubclass(origin, msgspec.Struct):
            return _model(annotation, place)
    fix = "a number of seconds" if origin is datetime.timedelta else "a Model, str, int, float, bool, list or dict"
    raise place.error(f"a CRD cannot express {type_name(annotation)}; use {fix}")


def _is_free_form(annotation: Any) -> bool:
    return annotation is Any or annotation is object


def _union(members: tuple[Any, ...], place: _Place) -> Schema:
    if members and all(get_origin(member) is Literal for member in members):
        return _enum([value for member in members for value in get_args(member)], place)
    if set(members) == {int, str}:
        return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    if set(members) == {int, float}:
        return {"type": "number"}
    raise place.error(
        f"a CRD cannot express {' | '.join(map(type_name, members)) or None}; use one optional field for each choice, "
        "with a Rule that exactly one is set"
    )


def _enum(values: abc.Sequence[object], place: _Place) -> Schema:
    values = [value for value in values if value is not None]
    types = {type(value) for value in values}
    if types not in ({str}, {int}, {bool}):
        raise place.error(f"the choices {values} are not of one type; make them all strings or all integers")
    return {**_SCALARS[types.pop()], "enum": list(dict.fromkeys(values))}


def _list(origin: type, args: tuple[Any, ...], place: _Place) -> Schema:
    if origin is tuple and args and args[1:] != (...,):
        raise place.error("a CRD cannot express a tuple of fixed length; use a Model or a list")
    items = _entry(args[0] if args else Any, place)
    if origin not in _SETS:
        return {"type": "array", "items": items}
    if items.get("type") in (None, "object", "array") or items.get("nullable"):
        raise place.error("a set holds only strings, numbers or booleans; use a list, with KeyedBy(...) for models")
    return {"type": "array", "items": items, "x-kubernetes-list-type": "set"}


def _dict(args: tuple[Any, ...], place: _Place) -> Schema:
    keys, values = args
    if parts_of(keys).members != (str,):
        raise place.error(f"the keys of a dict must be str, not {type_name(keys)}; use dict[str, ...] or a Model")
    if _is_free_form(values):
        return {"type": "object", PRESERVE_UNKNOWN: True}
    return {"type": "object", "additionalProperties": _entry(values, place)}


def _entry(annotation: Any, place: _Place) -> Schema:
    """Return the schema of what a list or dict holds. Unlike a field, an entry can be null."""
    parts, anchor = parts_of(annotation), replace(place, path=(), may_be_absent=False, anchor_rules=[])
    schema = _value(parts, anchor)
    if anchor.anchor_rules:
        schema.setdefault(RULES, []).extend(anchor.anchor_rules)
    if parts.optional:
        if "enum" in schema:
            raise place.error("the API server matches no null against an enum; drop `| None`, or add a choice for it")
        schema["nullable"] = True
    return schema
