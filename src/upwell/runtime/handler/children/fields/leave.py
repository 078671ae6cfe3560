"""`leave=`: the fields of a manifest that are set at creation, and then left to others. Pure."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from upwell.runtime.handler.children.drift import has_key, owned_fields
from upwell.runtime.handler.children.fields.fieldsets import ABSENT, FieldSet, fields_of_others
from upwell.status.raised import Stalled

Object = dict[str, Any]

_STEP = re.compile(r"""\.([^.[\]]+)|\[["']([^"']+)["']\]|\[(\w+)=([^\]]+)\]|\[\*\]""")
_EXAMPLES = "spec.replicas, metadata.annotations['example.com/key'] or spec.template.spec.containers[name=web].image"
_OURS = [("apiVersion",), ("kind",), ("metadata",)] + [
    ("metadata", name) for name in ("annotations", "name", "namespace", "ownerReferences")
]


class _Items(NamedTuple):
    """The items of a list whose `key` is `value`. With no key, all of them."""

    key: str | None
    value: str | None

    def include(self, item: Any) -> bool:
        return isinstance(item, dict) and (self.key is None or str(item.get(self.key)) == self.value)

    def counterpart(self, item: Object, index: int, others: Any) -> Any:
        """Return the same item in another version of the list."""
        key, others = self.key or "name", others if isinstance(others, list) else []
        same = (other for other in others if isinstance(other, dict) and other.get(key) == item.get(key))
        return next(same if key in item else iter(others[index:]), ABSENT)


Path = tuple[str | _Items, ...]


def parsed(paths: Iterable[str], kind: str) -> list[Path]:
    """Return the steps of each of `paths` in a manifest of `kind`, or raise a failure that shows how to write one."""
    result = []
    for text in paths:
        dotted = f".{text.removeprefix('.')}"
        steps = list(_STEP.finditer(dotted))
        path = tuple(step[1] or step[2] or _Items(step[3], step[4]) for step in steps)
        if "".join(step[0] for step in steps) != dotted or isinstance(path[-1], _Items):
            raise Stalled("InvalidManifest", f"leave= has {text!r}, which is no path to a field such as {_EXAMPLES}")
        if path in _OURS:
            raise Stalled("InvalidManifest", f"leave= has {text!r}, which says what the child is, or whose; remove it")
        result.append(("data", *path[1:]) if (kind, path[0]) == ("v1/Secret", "stringData") else path)
    return result


def without(manifest: Object, paths: Iterable[Path]) -> Object:
    """Return `manifest` without the fields at `paths`: all of it that is kept applied."""
    for path in paths:
        manifest = _carried(path, manifest, ABSENT, {}, {})
    return manifest


def with_current_values(manifest: Object, paths: Iterable[Path], live: Mapping[str, Any], *, manager: str) -> Object:
    """Return `manifest` as it is applied over `live`, so that the fields at `paths` do not change.

    A field that only others own is left out. Any other is sent as it is now, since the apply would remove it.
    """
    ours, theirs = owned_fields(live["metadata"], manager=manager), fields_of_others(live["metadata"], manager=manager)
    for path in paths:
        manifest = _carried(path, manifest, live, ours, theirs)
    return manifest


def _carried(path: Path, wanted: Any, live: Any, ours: FieldSet | None, theirs: FieldSet | None) -> Any:
    if not path:
        return ABSENT if ours is None and theirs is not None else live
    step, rest, ours, theirs = path[0], path[1:], ours or {}, theirs or {}
    if isinstance(step, _Items):
        return _carried_items(step, rest, wanted, live, ours, theirs) if isinstance(wanted, list) else wanted
    if not (wanted is ABSENT or isinstance(wanted, dict)):
        return wanted
    result = {} if wanted is ABSENT else dict(wanted)
    now, field = live.get(step, ABSENT) if isinstance(live, dict) else ABSENT, f"f:{step}"
    before = result.pop(step, ABSENT)
    value = _carried(rest, before, now, ours.get(field), theirs.get(field))
    if value is not ABSENT and not (rest and value == {} != before):  # A map that is only emptied goes too.
        result[step] = value
    return result if result or wanted is not ABSENT else ABSENT


def _carried_items(step: _Items, rest: Path, wanted: list[Any], live: Any, ours: FieldSet, theirs: FieldSet) -> Any:
    result = list(wanted)
    for index, item in enumerate(wanted):
        if not step.include(item):
            continue
        now = step.counterpart(item, index, live)
        if now is not ABSENT or live is ABSENT:  # An item that is new is being created, and keeps its values.
            result[index] = _carried(rest, item, now, _fields_of(item, ours), _fields_of(item, theirs))
    return result


def _fields_of(item: Object, fields: FieldSet) -> FieldSet | None:
    keyed = ((name[2:], below) for name, below in fields.items() if name.startswith("k:"))
    return next((below for key, below in keyed if has_key(item, msgspec.json.decode(key))), None)
