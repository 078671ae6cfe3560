"""Laying a user's template over a generated object. Pure."""

from collections.abc import Iterator
from typing import Any

# Lists whose entries are matched by a key. Other lists are replaced whole.
_MERGE_KEYS = {
    "config": "key",
    "containers": "name",
    "env": "name",
    "initContainers": "name",
    "stacks": "name",
    "volumeMounts": "mountPath",
    "volumes": "name",
}
# An entry of these holds one of several alternatives, such as `value` or `valueFrom`, so two must not be mixed.
_REPLACED_ENTRIES = frozenset({"config", "env", "volumeMounts", "volumes"})


def merge(base: Any, template: Any, field: str = "") -> Any:
    """Return `base` with `template` over it. A null in the template removes a field."""
    if isinstance(base, dict) and isinstance(template, dict):
        merged = base | {name: merge(base.get(name), value, name) for name, value in template.items()}
        return {name: value for name, value in merged.items() if value is not None or name not in template}
    key = _MERGE_KEYS.get(field, "")
    if not (_is_keyed(base, key) and _is_keyed(template, key)):
        return template
    entries = {entry[key]: entry for entry in base}
    for entry in template:
        entries[entry[key]] = entry if field in _REPLACED_ENTRIES else merge(entries.get(entry[key]), entry)
    return list(entries.values())


def dropped_fields(given: Any, kept: Any, path: str = "") -> Iterator[str]:
    """Yield the paths of the fields that are in `given` and were lost in decoding it: the misspelt ones."""
    if isinstance(given, dict) and isinstance(kept, dict):
        for name, value in given.items():
            if name in kept:
                yield from dropped_fields(value, kept[name], f"{path}.{name}")
            elif value is not None:
                yield f"{path}.{name}"
    elif isinstance(given, list) and isinstance(kept, list):
        for index, pair in enumerate(zip(given, kept, strict=False)):
            yield from dropped_fields(*pair, path=f"{path}[{index}]")


def _is_keyed(entries: object, key: str) -> bool:
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and isinstance(entry.get(key), str) for entry in entries
    )
