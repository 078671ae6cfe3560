"""Telling, with no request, whether applying a manifest would change a live object.

Comparing values cannot tell: the server fills in defaults, rewrites `1000m` as `1`, and lets webhooks edit. But it
also records who owns each field, and whoever changes or removes one takes it from us. So an apply is a no-op when
the manifest is the one that was last applied, and we still own all of it.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from upwell.objects.fields import map_at, text_at, value_at
from upwell.objects.kinds import group_of
from upwell.runtime.cache.entry import DIGEST_ANNOTATION
from upwell.runtime.schedule.own_writes import Repair

DIGEST_FIELD = ("f:metadata", "f:annotations", f"f:{DIGEST_ANNOTATION}")

Path = tuple[str, ...]
"""A field, as the keys that lead to it in `managedFields`."""

_EMPTY: tuple[object, ...] = ({}, [], ())
_IDENTITY = frozenset({"apiVersion", "kind"})
_METADATA_IDENTITY = frozenset({"name", "namespace"})
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def digest_of(manifest: Mapping[str, Any]) -> str:
    """Return the value of the annotation that says which manifest was applied."""
    return hashlib.blake2b(_encode_sorted(manifest), digest_size=12).hexdigest()


def is_applied(manifest: Mapping[str, Any], live: Mapping[str, Any], *, manager: str) -> bool:
    """Whether `live` is as `manager` left it by applying `manifest`, which carries its digest."""
    digest = manifest["metadata"]["annotations"][DIGEST_ANNOTATION]
    # Release 0.1.0 stored the digest alone, with no hash of the child's identity after it.
    if (live["metadata"].get("annotations") or {}).get(DIGEST_ANNOTATION) not in (digest, digest.partition(".")[0]):
        return False
    return lost_field(manifest, live, manager=manager) is None


def lost_field(manifest: Mapping[str, Any], live: Mapping[str, Any], *, manager: str) -> Path | None:
    """Return the first field of `manifest` that `manager` does not own in `live`, and that an apply would set."""
    body = {name: value for name, value in manifest.items() if name not in _IDENTITY}
    body["metadata"] = {name: value for name, value in manifest["metadata"].items() if name not in _METADATA_IDENTITY}
    return _lost(live, (), owned_fields(live["metadata"], manager=manager), body, live)


def repair_of(manifest: Mapping[str, Any], live: Mapping[str, Any], *, manager: str) -> Repair | None:
    """Return the field that applying `manifest` takes back, and from whom. None if it is merely a new manifest."""
    metadata = live["metadata"]
    digest = manifest["metadata"]["annotations"][DIGEST_ANNOTATION].partition(".")[0]
    is_new = not (metadata.get("annotations") or {}).get(DIGEST_ANNOTATION, "").startswith(digest)
    # Another operator that applies the same child takes the digest too.
    if is_new and value_at(owned_fields(metadata, manager=manager), *DIGEST_FIELD) is not None:
        return None
    path = lost_field({**manifest, "metadata": {}}, live, manager=manager) or lost_field(
        manifest, live, manager=manager
    )
    return None if path is None else taken_back(path, metadata, manager=manager)


def taken_back(path: Path, metadata: Mapping[str, Any], *, manager: str) -> Repair:
    """Return the repair of the field at `path`, which `manager` has lost."""
    rivals = [
        entry
        for entry in metadata.get("managedFields") or ()
        if value_at(entry, "fieldsV1", *path) is not None
        and (entry.get("manager"), entry.get("operation")) != (manager, "Apply")
    ]
    rival: object = max(rivals, key=lambda entry: text_at(entry, "time"), default={})
    # Name the deepest field that holds all that the other manager owns there.
    while len(below := map_at(rival, "fieldsV1", *path).keys() - {"."}) == 1:
        path = (*path, *below)
    return Repair("".join(map(_step, path)).removeprefix("."), text_at(rival, "manager"))


def owned_fields(metadata: Mapping[str, Any], *, manager: str) -> Mapping[str, Any]:
    """Return the field set that `manager` owns by applying."""
    for entry in metadata.get("managedFields") or ():
        if entry.get("manager") == manager and entry.get("operation") == "Apply" and not entry.get("subresource"):
            return entry.get("fieldsV1") or {}
    return {}


def _lost(obj: Mapping[str, Any], path: Path, owned: Mapping[str, Any], wanted: Any, live: Any) -> Path | None:
    if isinstance(wanted, list | tuple):
        return _lost_item(obj, path, owned, wanted, live if isinstance(live, list) else [])
    if not isinstance(wanted, dict):
        return None
    live = live if isinstance(live, dict) else {}
    for name, value in wanted.items():
        below = owned.get(field := f"f:{name}")
        if below:
            if lost := _lost(obj, (*path, field), below, value, live.get(name)):
                return lost
        elif below is not None:
            # Nothing below it: the field is owned whole. An emptied map or list looks the same, but is gone.
            if value and not live.get(name):
                return (*path, field)
        elif value is not None and (value not in _EMPTY or _empty_is_lost(obj, (*path, field), value, live.get(name))):
            return (*path, field)
    return None


def _empty_is_lost(obj: Mapping[str, Any], path: Path, wanted: Any, live: Any) -> bool:
    """Whether applying an empty map or list, which we do not own, would change the field."""
    if live:
        # An apply empties an atomic field, which its owner has with nothing below it. Others' keys and items stay.
        return any(value_at(entry, "fieldsV1", *path) == {} for entry in obj["metadata"].get("managedFields") or ())
    # A built-in kind stores no empty list, and nobody owns one that is merged by key.
    group = group_of(obj["apiVersion"])
    return live is None and (isinstance(wanted, dict) or ("." in group and not group.endswith(".k8s.io")))


def _lost_item(
    obj: Mapping[str, Any], path: Path, owned: Mapping[str, Any], wanted: Sequence[Any], live: list[Any]
) -> Path | None:
    if len(owned.keys() - {"."}) < len(wanted):
        return path
    keyed = [(name, msgspec.json.decode(name[2:]), fields) for name, fields in owned.items() if name.startswith("k:")]
    for item in wanted if keyed else ():
        lost = [
            fields and _lost(obj, (*path, name), fields, item, next((o for o in live if has_key(o, key)), None))
            for name, key, fields in keyed
            if has_key(item, key)
        ]
        if all(lost):
            return lost[0] if lost else path
    return None


def _step(key: str) -> str:
    if key.startswith("k:"):
        return f"[{','.join(f'{name}={value}' for name, value in msgspec.json.decode(key[2:]).items())}]"
    return f".{key[2:]}"


def has_key(item: Any, key: Mapping[str, Any]) -> bool:
    """Whether a list's `item` is the one that `key`, from a field set, names."""
    # The server defaults a part of the key that the manifest leaves out, such as a port's protocol.
    return isinstance(item, dict) and all(item.get(name, value) == value for name, value in key.items())
