"""Becoming the only owner of the fields that the next apply must remove. Pure.

The API server removes a field only when its last owner lets go. The manager that wrote the object before us still owns
each field that we set to the same value, and nobody owns a default.
"""

from collections.abc import Collection, Mapping
from typing import Any

from upwell.objects.fields import map_at, value_at
from upwell.runtime.declare.rights import kind_of
from upwell.runtime.handler.children.drift import owned_fields
from upwell.runtime.handler.children.fields.fieldsets import (
    ABSENT,
    FieldSet,
    fields_of_others,
    is_apply_of,
    member,
    merged,
)
from upwell.runtime.handler.children.fields.unions import INVALID_WITHOUT_MEMBER, displaced

Object = Mapping[str, Any]

_MAPS_OF_KEYS = (("data",), ("metadata", "annotations"), ("metadata", "labels"))


def handed_over(
    manifest: Object, live: Object, *, manager: str, replaces: Collection[str], adopted: bool
) -> list[dict[str, Any]] | None:
    """Return `managedFields` under which applying `manifest` removes all that it should, or None if they do so already.

    That is what `manager` has applied and `manifest` drops, the members of unions that `manifest` displaces, and all
    that the managers in `replaces` wrote. Another manager's apply states its current intent, so unless the child is
    `adopted` it keeps a dropped field.
    """
    metadata = live["metadata"]
    entries, ours = metadata.get("managedFields") or [], owned_fields(metadata, manager=manager)
    rivals = rival_members(manifest, live, manager=manager)
    replaced = replaced_entries(metadata, replaces, manager=manager)
    result = []
    for entry in entries:
        fields = entry.get("fieldsV1")
        if not fields or entry.get("subresource") or is_apply_of(entry, manager):
            result.append(entry)
        elif entry not in replaced:
            shared = ours if adopted or entry["operation"] == "Update" else {}
            if kept := _remaining(_without(fields, rivals), shared, manifest):
                result.append(entry | {"fieldsV1": kept})
    if result == entries and not rivals:
        return None
    new = {"manager": manager, "operation": "Apply", "apiVersion": manifest["apiVersion"], "fieldsType": "FieldsV1"}
    own = next((entry for entry in entries if is_apply_of(entry, manager)), new)
    taken = merged([ours, rivals, *(_stored_fields(entry, manifest) for entry in replaced)])
    result = [own | {"fieldsV1": taken}, *(entry for entry in result if entry is not own)]
    return None if len(result) == len(entries) and all(entry in entries for entry in result) else result


def sparing_unowned(manifest: Object, live: Object, *, manager: str) -> dict[str, Any]:
    """Return `manifest` with an empty map in place of each that it drops, and in which nobody owns some key.

    The API server removes a map whole once no key in it has an owner. A key has none if it was applied as a Secret's
    `stringData`, or added at admission.
    """
    result, ours = dict(manifest), owned_fields(live["metadata"], manager=manager)
    for path in _MAPS_OF_KEYS:
        names = [f"f:{name}" for name in path]
        if value_at(manifest, *path) or value_at(ours, *names) is None:
            continue
        owned = map_at(merged([ours, fields_of_others(live["metadata"], manager=manager)]), *names)
        if any(f"f:{key}" not in owned for key in map_at(live, *path)):
            result[path[0]] = {**result[path[0]], path[-1]: {}} if path[1:] else {}
    return result


def replaced_entries(metadata: Object, replaces: Collection[str], *, manager: str) -> list[dict[str, Any]]:
    """Return the entries of `managedFields` that belong to the managers in `replaces`."""
    return [
        entry
        for entry in metadata.get("managedFields") or ()
        if entry.get("manager") in replaces and not entry.get("subresource") and not is_apply_of(entry, manager)
    ]


def rival_members(manifest: Object, live: Object, *, manager: str) -> dict[str, Any]:
    """Return the members of unions that `manifest` displaces, and that an apply by `manager` would leave."""
    ours, theirs = owned_fields(live["metadata"], manager=manager), fields_of_others(live["metadata"], manager=manager)
    return _rivals("", manifest, live, ours, theirs)


def _stored_fields(entry: Object, manifest: Object) -> FieldSet:
    """Return the fields of an entry of `managedFields`. What was applied as a Secret's `stringData` is in `data`."""
    fields: FieldSet = entry.get("fieldsV1") or {}
    if "f:stringData" not in fields or kind_of(manifest) != "v1/Secret":
        return fields
    return merged([fields, {"f:data": fields["f:stringData"]}])


def _rivals(holder: str, wanted: Any, live: Any, ours: FieldSet, theirs: FieldSet) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if isinstance(wanted, dict) and isinstance(live, dict):
        gone = (f"f:{name}" for name in displaced(holder, wanted, live))
        found = {name: {} for name in gone if name in theirs or name not in ours}
        names = [f"f:{name}" for name, value in wanted.items() if isinstance(value, dict | list)]
    else:  # A list whose items have no keys is replaced whole.
        names = [name for name in {**ours, **theirs} if name.startswith("k:")]
    for name in names:
        pair, inner = (member(wanted, name), member(live, name)), name[2:] if name.startswith("f:") else holder
        if ABSENT not in pair and (below := _rivals(inner, *pair, ours.get(name, {}), theirs.get(name, {}))):
            found[name] = below
    return found


def _without(fields: FieldSet, subtrees: FieldSet) -> dict[str, Any]:
    kept = {}
    for name, below in fields.items():
        if name not in subtrees:
            kept[name] = below
        elif subtrees[name] and ((rest := _without(below, subtrees[name])) or not below):
            kept[name] = rest
    return kept


def _remaining(theirs: FieldSet, ours: FieldSet, wanted: Any) -> dict[str, Any]:
    kept = {}
    for name, below in theirs.items():
        if name == "." or name not in ours:
            kept[name] = below
            continue
        value = member(wanted, name)
        rest = _remaining(below, ours[name], value)
        # A dropped item of a list goes whole, and so does a probe. In a dropped map, others may have keys of their own.
        has_own_keys = name.startswith("f:") and name[2:] not in INVALID_WITHOUT_MEMBER and rest.keys() - {"."}
        if has_own_keys or (value is not ABSENT and (rest or not below)):
            kept[name] = rest
    return kept
