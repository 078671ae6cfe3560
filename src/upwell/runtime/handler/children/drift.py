"""Telling, with no request, whether applying a manifest would change a live object.

Comparing values cannot tell: the server fills in defaults, rewrites `1000m` as `1`, and lets webhooks edit. But it
also records who owns each field, and whoever changes or removes one takes it from us. So an apply is a no-op when
the manifest is the one that was last applied, and we still own all of it.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

DIGEST_ANNOTATION = "upwell.dev/applied"

_IDENTITY = frozenset({"apiVersion", "kind"})
_METADATA_IDENTITY = frozenset({"name", "namespace"})
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def digest_of(manifest: Mapping[str, Any]) -> str:
    """Return the value of the annotation that says which manifest was applied."""
    return hashlib.blake2b(_encode_sorted(manifest), digest_size=12).hexdigest()


def is_applied(manifest: Mapping[str, Any], live: Mapping[str, Any], *, manager: str) -> bool:
    """Whether `live` is as `manager` left it by applying `manifest`, which carries its digest."""
    metadata = live["metadata"]
    digest = manifest["metadata"]["annotations"][DIGEST_ANNOTATION]
    # Release 0.1.0 stored the digest alone, with no hash of the child's identity after it.
    if (metadata.get("annotations") or {}).get(DIGEST_ANNOTATION) not in (digest, digest.partition(".")[0]):
        return False
    owned = owned_fields(metadata, manager=manager)
    body = {name: value for name, value in manifest.items() if name not in _IDENTITY}
    body["metadata"] = {name: value for name, value in manifest["metadata"].items() if name not in _METADATA_IDENTITY}
    return bool(owned) and _covers(owned, body, live)


def owned_fields(metadata: Mapping[str, Any], *, manager: str) -> Mapping[str, Any]:
    """Return the field set that `manager` owns by applying."""
    for entry in metadata.get("managedFields") or ():
        if entry.get("manager") == manager and entry.get("operation") == "Apply" and not entry.get("subresource"):
            return entry.get("fieldsV1") or {}
    return {}


def _covers(owned: Mapping[str, Any], wanted: Any, live: Any) -> bool:
    if isinstance(wanted, dict):
        live = live if isinstance(live, dict) else {}
        return all(_covers_field(owned.get(f"f:{name}"), value, live.get(name)) for name, value in wanted.items())
    if isinstance(wanted, list | tuple):
        return _covers_items(owned, wanted, live if isinstance(live, list) else [])
    return True


def _covers_field(owned: Mapping[str, Any] | None, wanted: Any, live: Any) -> bool:
    if owned is None:
        return wanted is None or (isinstance(wanted, dict | list | tuple) and not wanted)
    # Nothing below the field: it is owned whole. An emptied map or list looks the same, but is gone from the object.
    if not owned:
        return bool(live) or not wanted
    return _covers(owned, wanted, live)


def _covers_items(owned: Mapping[str, Any], wanted: list[Any] | tuple[Any, ...], live: list[Any]) -> bool:
    if len(owned.keys() - {"."}) < len(wanted):
        return False
    keyed = [(msgspec.json.decode(name[2:]), fields) for name, fields in owned.items() if name.startswith("k:")]
    return not keyed or all(
        any(
            not fields or _covers(fields, item, next((other for other in live if _has_key(other, key)), None))
            for key, fields in keyed
            if _has_key(item, key)
        )
        for item in wanted
    )


def _has_key(item: Any, key: Mapping[str, Any]) -> bool:
    # The server defaults a part of the key that the manifest leaves out, such as a port's protocol.
    return isinstance(item, dict) and all(item.get(name, value) == value for name, value in key.items())
