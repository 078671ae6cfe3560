"""What several of the operators need, and what is too small to be public for good. It too uses the public API alone."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from upwell import ObjectRef, Resource, to_wire

Object = dict[str, Any]

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


class Identity(NamedTuple):
    """What is equal for two references to one object, though their versions differ."""

    group: str
    kind: str
    namespace: str
    name: str


def identity(ref: ObjectRef) -> Identity:
    """Return the identity of the object that `ref` names."""
    return Identity(ref.group, ref.kind, ref.namespace or "", ref.name)


def controller_uid(obj: Resource) -> str | None:
    """Return the uid of the object that controls `obj`."""
    controller = obj.metadata.controller
    return controller.uid if controller else None


def dig(value: object, *path: str) -> Any:
    """Return what is at `path` in nested dicts, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def canonical(value: object) -> bytes:
    """Return `value` as JSON that does not depend on the order of its keys."""
    return msgspec.json.encode(value, order="sorted")


def digest_of(value: object) -> str:
    """Return `sha256:<hex>` of a model or a JSON value. A new field that is None leaves a model's digest as it was."""
    return f"sha256:{hashlib.sha256(canonical(to_wire(value))).hexdigest()}"


def holds_documents(path: str) -> bool:
    """Whether a file of this name is YAML or JSON."""
    return path.lower().endswith((".yaml", ".yml", ".json"))


def now() -> datetime:
    """Return the time in whole seconds, as Kubernetes keeps it."""
    return datetime.now(UTC).replace(microsecond=0)


def some_of(items: Sequence[str], *, limit: int = 10, separator: str = ", ") -> str:
    """Return the first `limit` of `items` on one line, and count the rest."""
    more = f" (and {len(items) - limit} more)" if len(items) > limit else ""
    return separator.join(items[:limit]) + more


def blank_null_metadata(document: object) -> None:
    """Give each label and annotation that has no value the empty text, as Go reads `key:`."""
    for field in ("labels", "annotations"):
        if isinstance(values := dig(document, "metadata", field), dict):
            values |= {key: "" for key, value in values.items() if value is None}


def controller_reference(owner: Resource) -> Object:
    """Return the owner reference that makes `owner` an object's controller."""
    ref, uid = owner.ref, owner.metadata.uid
    return {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": uid, "controller": True}
