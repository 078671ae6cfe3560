"""Reading objects in which any field may be absent, null or of the wrong type.

Each `*_at` function follows `path` through nested maps, and gives its type's empty value where the path breaks off or
ends in something else.
"""

import re
from datetime import UTC, datetime
from typing import Any

from upwell.objects.kinds import GroupKind, group_of

Object = dict[str, Any]

NEVER = datetime.min.replace(tzinfo=UTC)
"""Stands for a time that is not known, and sorts before every other."""

_INTEGER = re.compile(r" *-?[0-9]{1,19} *")


def value_at(obj: object, *path: str) -> object:
    """Return whatever is at `path`, or None."""
    for key in path:
        if not isinstance(obj, dict):
            return None
        obj = obj.get(key)
    return obj


def map_at(obj: object, *path: str) -> Object:
    """Return the map at `path`. In one built by hand, keys need not be text: see `entries_at`."""
    for key in path:  # As in `text_at`.
        obj = obj.get(key) if isinstance(obj, dict) else None
    return obj if isinstance(obj, dict) else {}


def entries_at(obj: object, *path: str) -> list[tuple[str, Any]]:
    """Return the items of the map at `path` whose keys are text."""
    return [(key, value) for key, value in map_at(obj, *path).items() if isinstance(key, str)]


def list_at(obj: object, *path: str) -> list[Any]:
    """Return the list at `path`."""
    value = value_at(obj, *path)
    return value if isinstance(value, list) else []


def maps_at(obj: object, *path: str) -> list[Object]:
    """Return the maps in the list at `path`."""
    value = value_at(obj, *path)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def texts_at(obj: object, *path: str) -> list[str]:
    """Return the strings in the list at `path`."""
    return [item for item in list_at(obj, *path) if isinstance(item, str)]


def text_at(obj: object, *path: str) -> str:
    """Return the string at `path`."""
    for key in path:  # Not through `value_at`: this is the hottest function of a survey.
        obj = obj.get(key) if isinstance(obj, dict) else None
    return obj if isinstance(obj, str) else ""


def int_at(obj: object, *path: str) -> int | None:
    """Return the 64-bit integer at `path`, or None. A bool is not one; `3.0` and `"3"` are."""
    value = value_at(obj, *path)
    if (isinstance(value, float) and value.is_integer()) or (isinstance(value, str) and _INTEGER.fullmatch(value)):
        value = int(value)
    return value if type(value) is int and value.bit_length() < 64 else None


def count_at(obj: object, *path: str, default: int = 0) -> int:
    """Return the integer at `path`, or `default`: Kubernetes leaves out counts that are 0."""
    value = int_at(obj, *path)
    return default if value is None else value


def time_at(obj: object, *path: str) -> datetime | None:
    """Return the RFC 3339 time at `path`, or None. A time with no zone is taken as UTC."""
    value = value_at(obj, *path)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if not isinstance(value, datetime):
        return None
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def created_at(obj: object) -> datetime:
    """Return when `obj` was created, or `NEVER` if it does not say."""
    return time_at(obj, "metadata", "creationTimestamp") or NEVER


def group_kind(obj: object) -> GroupKind:
    """Return the API group of `obj`, empty for the core one, and its kind."""
    api_version, kind = (obj.get("apiVersion"), obj.get("kind")) if isinstance(obj, dict) else ("", "")
    return GroupKind(
        group_of(api_version) if isinstance(api_version, str) else "", kind if isinstance(kind, str) else ""
    )
