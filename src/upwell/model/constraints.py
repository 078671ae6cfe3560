"""What each marker in an `Annotated` adds to a schema."""

import math
import re
from typing import Any

import msgspec

from upwell.errors import SetupError
from upwell.model.base import to_wire
from upwell.model.markers import Atomic, Immutable, KeyedBy, Rule

Schema = dict[str, Any]

RULES = "x-kubernetes-validations"
PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"

_UNCHANGED = Rule("self == oldSelf", "is immutable")
_SIZE_KEYWORDS = {"string": "Length", "array": "Items", "object": "Properties"}
NOT_IN_RE2 = re.compile(r"\(\?(?:[=!>(]|<[=!]|P=)|\\[1-9Z]")
_CEL_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_CEL_RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var"
    "|void|while"
)


def constrain(schema: Schema, marker: object, *, owner: str) -> None:
    """Add what `marker` says to `schema`; another library's marker adds nothing. `owner` is the field to blame."""
    if isinstance(marker, msgspec.Meta):
        _add_meta(schema, marker, owner)
    elif isinstance(marker, KeyedBy):
        _add_keys(schema, marker, owner)
    elif marker is Atomic:
        if schema.get("type") not in ("array", "object"):
            raise SetupError(f"{owner}: Atomic is for a list, a dict or a Model; remove it")
        schema["x-kubernetes-list-type" if schema["type"] == "array" else "x-kubernetes-map-type"] = "atomic"
    elif marker is Immutable or isinstance(marker, Rule):
        if "type" not in schema and "anyOf" not in schema:
            raise SetupError(f"{owner}: a rule cannot see into Any; give the field a type, such as dict[str, Any]")
        schema.setdefault(RULES, []).append(rule_schema(marker if isinstance(marker, Rule) else _UNCHANGED))


def rule_schema(rule: Rule) -> Schema:
    """Return a rule as a CRD holds it."""
    return {"rule": rule.expression, "message": " ".join(rule.message.split())}


def presence_rule(path: tuple[str, ...]) -> Schema:
    """Return the rule that keeps the field at `path` set or unset.

    `self == oldSelf` is checked only when both exist, so alone it lets a field be removed and put back changed.
    """
    steps = [_cel_name(name) for name in path]
    prefixes = [".".join(steps[:length]) for length in range(1, len(steps) + 1)]
    new, old = (" && ".join(f"has({root}.{prefix})" for prefix in prefixes) for root in ("self", "oldSelf"))
    field_path = "".join(f".{name}" if name.isidentifier() else f"['{name}']" for name in path)
    return {"rule": f"({new}) == ({old})", "message": _UNCHANGED.message, "fieldPath": field_path}


def _cel_name(name: str) -> str:
    if _CEL_RESERVED.fullmatch(name):
        return f"__{name}__"
    return re.sub(r"__|[./-]", lambda match: _CEL_ESCAPES[match[0]], name)


def _add_meta(schema: Schema, meta: msgspec.Meta, owner: str) -> None:
    # An escaped backslash is no escape.
    if meta.pattern and (found := NOT_IN_RE2.search(meta.pattern.replace("\\\\", ""))):
        raise SetupError(f"{owner}: the API server's patterns (RE2) have no `{found[0]}`; rewrite it, or use a Rule")
    shortest, longest = meta.min_length, meta.max_length
    if schema.get("format") == "byte":  # msgspec counts the bytes, and the server their base64.
        shortest, longest = (None if size is None else 4 * math.ceil(size / 3) for size in (shortest, longest))
    size = _SIZE_KEYWORDS.get(schema.get("type", ""), "Length")
    keywords = {
        "minimum": meta.ge if meta.gt is None else meta.gt,
        "exclusiveMinimum": None if meta.gt is None else True,
        "maximum": meta.le if meta.lt is None else meta.lt,
        "exclusiveMaximum": None if meta.lt is None else True,
        "multipleOf": meta.multiple_of,
        "pattern": meta.pattern,
        f"min{size}": shortest,
        f"max{size}": longest,
        "title": meta.title,
        "description": meta.description,
        "example": to_wire(meta.examples[0]) if meta.examples else None,
    }
    schema.update({keyword: value for keyword, value in keywords.items() if value is not None})
    schema.update(to_wire(meta.extra_json_schema or {}))


def _add_keys(schema: Schema, marker: KeyedBy, owner: str) -> None:
    items = schema.get("items", {})
    if "properties" not in items:
        raise SetupError(f"{owner}: KeyedBy is for a list of models; remove it, or use a set for unique values")
    for key in marker.fields:
        if key not in items["properties"]:
            raise SetupError(f"{owner}: its entries have no field {key!r}; use one of {', '.join(items['properties'])}")
        field = items["properties"][key]
        if field.get("type") in ("array", "object") or not (key in items.get("required", ()) or "default" in field):
            raise SetupError(f"{owner}: every entry needs its key; make {key!r} a required string or number")
    schema.update({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(marker.fields)})
