"""Whether a generated CRD has all that an imported one had."""

from collections.abc import Iterator, Mapping
from typing import Any

from upwell.model.constraints import RULES, Schema
from upwell.model.importing.classes import INT_OR_STRING
from upwell.model.status import Status

_PROSE = frozenset({"description", "message"})
_IDENTITY = frozenset({"apiVersion", "kind"})


def lost(original: Mapping[str, Any], generated: Mapping[str, Any]) -> Iterator[str]:
    """Yield the path of each thing in a CRD's `spec` that the two do not have alike.

    Prose is not compared, nor what every upwell kind has: a status subresource, and the contract's fields.
    """
    names = {"singular": original["names"]["kind"].lower(), "listKind": f"{original['names']['kind']}List"}
    yield from _differences(names | original["names"], generated["names"], "names")
    versions = {version["name"]: version for version in generated["versions"]}
    for version in original["versions"]:
        old, new = (_comparable(each, like=version) for each in (version, versions[version["name"]]))
        yield from _differences(old, new, version["name"])


def schema_differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Return the paths at which the schemas of two versions differ in more than prose."""
    return [path.removeprefix(".") for path in _differences(_plain(root_of(one)), _plain(root_of(other)), "")]


def root_of(version: Mapping[str, Any]) -> Schema:
    """Return a version's schema."""
    root: Schema = version["schema"]["openAPIV3Schema"]
    return root


def _comparable(version: Mapping[str, Any], *, like: Mapping[str, Any]) -> dict[str, Any]:
    root = root_of(version)
    properties = {name: below for name, below in root.get("properties", {}).items() if name not in _IDENTITY}
    properties["metadata"] = {"type": "object"} | properties.get("metadata", {})
    status = properties.pop("status", {})
    if "status" in root_of(like).get("properties", {}):
        own = status.get("properties", {})
        own = {name: below for name, below in own.items() if name not in Status.__struct_encode_fields__}
        properties["status"] = status | {"type": "object", "properties": own, "required": None, "default": None}
    rest = {name: value for name, value in version.items() if name != "schema"}
    scale = (version.get("subresources") or {}).get("scale")
    return rest | {
        "subresources": {"scale": scale} if scale else None,
        "schema": _plain(root | {"properties": properties}),
    }


def _plain(schema: Any) -> Any:
    """Return `schema` without prose, and with one spelling for what has several."""
    if not isinstance(schema, dict):
        return schema
    plain = {keyword: value for keyword, value in schema.items() if keyword not in _PROSE}
    if plain.get(INT_OR_STRING) and plain.get("anyOf") == [{"type": "integer"}, {"type": "string"}]:
        del plain["anyOf"]
    return plain | {
        "required": sorted(plain.get("required") or ()),
        "properties": {name: _plain(below) for name, below in plain.get("properties", {}).items()},
        "items": _plain(plain.get("items")),
        "additionalProperties": _plain(plain.get("additionalProperties")),
        RULES: [_plain(rule) for rule in plain.get(RULES) or ()],
    }


def _differences(before: Any, after: Any, path: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            is_value = name in ("default", "minimum", "maximum", "maxItems", "maxLength", "maxProperties")
            old, new = (side.get(name) if is_value else side.get(name) or None for side in (before, after))
            yield from _differences(old, new, path if name == "properties" else f"{path}.{name}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from _differences(old, new, f"{path}[{index}]")
    elif before != after:
        yield path
