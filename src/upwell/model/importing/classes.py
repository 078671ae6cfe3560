"""From an OpenAPI schema to annotations, and the classes that they name.

A keyword that has no marker of its own is carried in `Meta(extra_json_schema=)`, so the schema comes back whole.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from upwell.model.constraints import NOT_IN_RE2, PRESERVE_UNKNOWN, RULES, Schema
from upwell.model.importing.source import (
    bracketed,
    class_name,
    docstring,
    field_name,
    indented,
    literal,
    wire_name,
)

INT_OR_STRING = "x-kubernetes-int-or-string"
IMPORTS = {
    "datetime": ("datetime",),
    "typing": ("Annotated", "Any", "Literal"),
    "msgspec": ("Meta", "field"),
    "upwell": ("Atomic", "Column", "Condition", "KeyedBy", "Model", "Operator", "Resource", "Rule", "Scale", "Status"),
}
ALIASES = {
    name: f'Annotated[int, Meta(extra_json_schema={{"format": "{name.lower()}"}})]' for name in ("Int32", "Int64")
}

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_FORMATS = {
    ("string", "date-time"): "datetime",
    ("string", "byte"): "bytes",
    ("integer", "int32"): "Int32",
    ("integer", "int64"): "Int64",
}
_SIZES = {"str": "Length", "list": "Items", "dict": "Properties"}
# A field of such a name would hide the type from the fields below it.
_IN_ANNOTATIONS = frozenset({*_SCALARS.values(), "bytes", "datetime", "dict", "field", "list"})
_ONLY_IN_RE2 = re.compile(r"\[\[|\[:|\\[pPzQ]|--|&&|\|\||~~")


class Place(NamedTuple):
    """Where in an object a schema stands."""

    names: tuple[str, ...]
    """The kind, and the fields that lead here."""
    in_status: bool = False
    has_old_self: bool = True

    def below(self, name: str) -> "Place":
        return self._replace(names=(*self.names, class_name(name)))


class Classes:
    """The classes of one module, each after those that it names. Equal schemas share one."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.sources: list[str] = []
        self._taken = {
            *reserved,
            *ALIASES,
            *(name for names in IMPORTS.values() for name in names),
            "None",
            "True",
            "False",
        }
        self._by_body: dict[tuple[str, str], str] = {}

    def define(self, place: Place, base: str, lines: list[str], doc: str = "") -> str:
        """Return the name of the class with this body: the end of its path, as short as is free."""
        body = "\n\n".join(filter(None, [doc.strip() and docstring(doc), "\n".join(lines)])) or "pass"
        if (base, body) not in self._by_body:
            first = 2 if len(place.names) == 2 or base != "Model" else 1  # WebsiteSpec, and not Spec.
            choices = ["".join(place.names[-size:]) for size in range(first, len(place.names) + 1)]
            choices += [f"{choices[-1]}{number}" for number in range(2, len(self._taken))]
            name = self._by_body[base, body] = next(each for each in choices if each not in self._taken)
            self._taken.add(name)
            self.sources.append(f"class {name}({base}):\n{indented(body)}")
        return self._by_body[base, body]

    def fields(self, schema: Schema, place: Place, *, reserved: Iterable[str] = ()) -> list[str]:
        """Return the declaration of each property of `schema`."""
        taken, lines = {*_IN_ANNOTATIONS, *reserved}, []
        for wire, below in schema.get("properties", {}).items():
            taken.add(name := field_name(wire, taken))
            lines += self.field(name, wire, below, place.below(wire), required=wire in required_of(schema))
        return lines

    def field(self, name: str, wire: str, schema: Schema, place: Place, *, required: bool) -> list[str]:
        """Return the declaration of one field, and its docstring."""
        rest, default = dict(schema), None if required else "None"
        doc = rest.pop("description", "")
        if not (required or place.in_status or rest.get("nullable")) and _has_plain_default(rest):
            default = literal(rest.pop("default"))
        annotation = self._annotation(rest, place) + (" | None" if default == "None" else "")
        if wire_name(name) != wire:
            default = f"field(name={literal(wire)}{f', default={default}' if default else ''})"
        return [f"{name}: {annotation}{f' = {default}' if default else ''}", *([docstring(doc)] if doc.strip() else [])]

    def _annotation(self, rest: Schema, place: Place) -> str:
        """Return the annotation for a schema. Each step takes from `rest` the keywords that it has expressed."""
        markers: list[str] = []
        base = self._type(rest, place, markers)
        meta = _constraints(base.partition("[")[0], rest)
        if base != "Any" and all(_is_plain(rule, place) for rule in rest.get(RULES, ())):
            rules = ([literal(rule["rule"]), literal(rule["message"])] for rule in rest.pop(RULES, ()))
            markers += [bracketed("Rule(", arguments, ")") for arguments in rules]
        meta |= {"description": rest.pop("description")} if "description" in rest else {}
        meta |= {"extra_json_schema": rest} if rest else {}
        if meta:
            markers.insert(0, bracketed("Meta(", [f"{name}={literal(value)}" for name, value in meta.items()], ")"))
        return bracketed("Annotated[", [base, *markers], "]") if markers else base

    def _type(self, rest: Schema, place: Place, markers: list[str]) -> str:
        kind = rest.pop("type", None)
        if kind == "array":
            return self._list(rest, place, markers)
        if kind == "object":
            if rest.get("x-kubernetes-map-type") == "atomic":
                del rest["x-kubernetes-map-type"]
                markers.append("Atomic")
            return self._object(rest, place)
        if kind in _SCALARS:
            if kind != "number" and rest.get("enum") and None not in rest["enum"]:
                return bracketed("Literal[", [literal(value) for value in rest.pop("enum")], "]")
            return _FORMATS[kind, rest.pop("format")] if (kind, rest.get("format")) in _FORMATS else _SCALARS[kind]
        if rest.pop(INT_OR_STRING, False):
            if rest.get("anyOf") == [{"type": "integer"}, {"type": "string"}]:
                del rest["anyOf"]
            return "int | str"
        rest.pop(PRESERVE_UNKNOWN, None)
        if not rest.pop("nullable", False):
            rest["nullable"] = False
        return "Any"

    def _object(self, rest: Schema, place: Place) -> str:
        if rest.get("properties") or not (rest.get(PRESERVE_UNKNOWN) or rest.get("additionalProperties")):
            name = self.define(place, "Model", self.fields(rest, place), rest.pop("description", ""))
            if set(rest.get("required", ())) == required_of(rest):
                rest.pop("required", None)
            rest.pop("properties", None)
            return name
        if isinstance(rest.get("additionalProperties"), dict):
            return f"dict[str, {self._entry(rest.pop('additionalProperties'), place)}]"
        if not rest.pop(PRESERVE_UNKNOWN, False):
            rest[PRESERVE_UNKNOWN] = False
        return "dict[str, Any]"

    def _list(self, rest: Schema, place: Place, markers: list[str]) -> str:
        items, keys = rest.pop("items", {}), rest.get("x-kubernetes-list-map-keys", ())
        defaulted = {name for name, below in items.get("properties", {}).items() if "default" in below}
        is_keyed = bool(keys) and set(keys) <= required_of(items) | defaulted
        if is_keyed or rest.get("x-kubernetes-list-type") == "atomic":
            markers.append(f"KeyedBy({', '.join(map(literal, keys))})" if is_keyed else "Atomic")
            for keyword in ("x-kubernetes-list-type", "x-kubernetes-list-map-keys"):
                rest.pop(keyword, None)
        return f"list[{self._entry(items, place._replace(has_old_self=place.has_old_self and is_keyed))}]"

    def _entry(self, schema: Schema, place: Place) -> str:
        annotation = self._annotation(dict(schema), place)
        return f"{annotation} | None" if schema.get("nullable") and "enum" not in schema else annotation


def required_of(schema: Schema) -> set[str]:
    """Return the fields that need no default: one that may be null is None in Python, as an absent one is."""
    properties = schema.get("properties", {})
    return {name for name in schema.get("required", ()) if name in properties and not properties[name].get("nullable")}


def _has_plain_default(schema: Schema) -> bool:
    is_text = schema.get("type") == "string" and ("string", schema.get("format")) not in _FORMATS
    return "default" in schema and (is_text or schema.get("type") in ("integer", "number", "boolean"))


def _is_plain(rule: Schema, place: Place) -> bool:
    return rule.keys() == {"rule", "message"} and (place.has_old_self or "oldSelf" not in rule["rule"])


def _constraints(base: str, rest: Schema) -> dict[str, Any]:
    """Take from `rest` what `Meta` checks on this type, and return it as arguments."""
    arguments = {}
    if size := _SIZES.get(base):
        arguments = {f"{end}_length": rest.pop(f"{end}{size}") for end in ("min", "max") if f"{end}{size}" in rest}
    if base == "str" and _means_the_same_in_python(rest.get("pattern")):
        arguments["pattern"] = rest.pop("pattern")
    if base in ("int", "Int32", "Int64", "float"):
        for keyword, names in (("minimum", ("ge", "gt")), ("maximum", ("le", "lt"))):
            if isinstance(rest.get(keyword), int) and abs(rest[keyword]) < 2**62:
                arguments[names[bool(rest.pop(f"exclusive{keyword.title()}", False))]] = rest.pop(keyword)
    return arguments


def _means_the_same_in_python(pattern: str | None) -> bool:
    if not pattern or _ONLY_IN_RE2.search(pattern) or NOT_IN_RE2.search(pattern):
        return False
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True
