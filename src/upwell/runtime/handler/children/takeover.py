"""Letting an adopted child lose a field that its manifest drops. Pure.

The manager that wrote the object before us still owns each field that we set to the same value, and the API server
removes a field only when its last owner lets go.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from upwell.runtime.handler.children.drift import has_key, owned_fields

_ABSENT = object()


def without_dropped_fields(
    manifest: Mapping[str, Any], metadata: Mapping[str, Any], *, manager: str
) -> list[dict[str, Any]] | None:
    """Return `managedFields` in which nobody else owns what `manager` has applied and `manifest` no longer sets.

    Returns None if that is so already.
    """
    ours, entries, result = owned_fields(metadata, manager=manager), metadata.get("managedFields") or [], []
    for entry in entries:
        fields = entry.get("fieldsV1")
        if not fields or entry.get("subresource") or (entry.get("manager"), entry["operation"]) == (manager, "Apply"):
            result.append(entry)
        elif kept := _remaining(fields, ours, manifest):
            result.append(entry | {"fieldsV1": kept})
    return None if result == entries else result


def _remaining(theirs: Mapping[str, Any], ours: Mapping[str, Any], wanted: Any) -> dict[str, Any]:
    kept = {}
    for name, below in theirs.items():
        if name == "." or name not in ours:
            kept[name] = below
            continue
        value = _member(wanted, name)
        rest = _remaining(below, ours[name], value)
        # A dropped item of a list goes whole. In a dropped map, others may have keys of their own.
        has_own_keys = name.startswith("f:") and rest.keys() - {"."}
        if has_own_keys or (value is not _ABSENT and (rest or not below)):
            kept[name] = rest
    return kept


def _member(value: Any, name: str) -> Any:
    """Return what a field set's `name` stands for in `value`."""
    if name.startswith("f:"):
        return value.get(name[2:], _ABSENT) if isinstance(value, dict) else _ABSENT
    key, items = msgspec.json.decode(name[2:]), value if isinstance(value, list | tuple) else ()
    return next((item for item in items if (has_key(item, key) if name.startswith("k:") else item == key)), _ABSENT)
