"""The fields of a manifest, as JSON pointers, and wrong values for them. Pure."""

import base64
import re
from collections.abc import Iterator

from upwell.objects.fields import Object, map_at
from upwell.testing.explore.record import content_of

_MARK = "explore"
_STEP = re.compile(r"""\[["']([^"']+)["']\]|\[(\w+)=([^\]]+)\]|([^.[\]]+)""")


def fields_of(obj: Object) -> dict[str, object]:
    """Return each value in the labels and the content of `obj`, maps and lists too, by its pointer."""
    return {pointer: value for pointer, value in _below("", content_of(obj)) if pointer != "/metadata"}


def leaves_of(obj: Object) -> dict[str, object]:
    """Like `fields_of`, without the maps and lists that hold something."""
    return {
        pointer: value for pointer, value in fields_of(obj).items() if not (isinstance(value, dict | list) and value)
    }


def is_at(path: str, pointer: str, obj: Object) -> bool:
    """Whether `pointer` leads to or below the field of `obj` that `path` names, as `leave=` takes one."""
    steps, fields, here = _STEP.findall(re.sub(r"^\.?stringData", "data", path)), fields_of(obj), ""
    parts = pointer.split("/")[1:]
    for (quoted, key, value, name), part in zip(steps, parts, strict=False):
        here += f"/{part}"
        if key and str(map_at(fields.get(here)).get(key)) != value:
            return False
        if not key and name != "*" and _escaped(quoted or name) != part:
            return False
    return len(parts) >= len(steps)


def other_values(value: object, *, encoded: bool) -> list[object]:
    """Return values to put in place of `value`, to be tried until the API server takes one."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1]
    if isinstance(value, str) and encoded:
        return [base64.b64encode(f"edited by {_MARK}".encode()).decode()]
    if isinstance(value, str):
        # A changed address could make the operator dial a stranger.
        return [] if any(sign in value for sign in ("://", "@", ".")) else [f"{value}x"]
    if isinstance(value, list):
        return [[{}], [_MARK]]
    return [{"matchLabels": {_MARK: _MARK}}, {_MARK: _MARK}] if isinstance(value, dict) else []


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


def _below(pointer: str, value: object) -> Iterator[tuple[str, object]]:
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, inner in parts:
        path = f"{pointer}/{_escaped(str(name))}"
        yield path, inner
        yield from _below(path, inner)
