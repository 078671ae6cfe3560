"""The field sets of `managedFields`: trees whose keys name fields, and in which "." or a leaf marks a member. Pure."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from upwell.runtime.handler.children.drift import has_key

FieldSet = Mapping[str, Any]

ABSENT: Any = object()


def merged(sets: Iterable[FieldSet]) -> dict[str, Any]:
    """Return the set of all that is in any of `sets`."""
    result: dict[str, Any] = {}
    for fields in sets:
        for name, below in fields.items():
            known = result.get(name, below)
            result[name] = below if known == below else merged([known or {".": {}}, below or {".": {}}])
    return result


def fields_of_others(metadata: Mapping[str, Any], *, manager: str) -> dict[str, Any]:
    """Return all that is owned, but for what `manager` has applied."""
    entries = metadata.get("managedFields") or ()
    return merged(entry.get("fieldsV1") or {} for entry in entries if not is_apply_of(entry, manager))


def is_apply_of(entry: Mapping[str, Any], manager: str) -> bool:
    """Whether an entry of `managedFields` is that of `manager`'s applies to the object itself."""
    return (entry.get("manager"), entry.get("operation")) == (manager, "Apply") and not entry.get("subresource")


def member(value: Any, name: str) -> Any:
    """Return what a field set's `name` stands for in `value`, or `ABSENT`."""
    if name.startswith("f:"):
        return value.get(name[2:], ABSENT) if isinstance(value, dict) else ABSENT
    key, items = msgspec.json.decode(name[2:]), value if isinstance(value, list | tuple) else ()
    return next((item for item in items if (has_key(item, key) if name.startswith("k:") else item == key)), ABSENT)
