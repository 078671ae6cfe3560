"""Kubernetes objects as plain dicts. Pure."""

import hashlib
from typing import Any

import msgspec

from upwell import ObjectRef, Resource

Object = dict[str, Any]
GroupKind = tuple[str, str]

CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
NAMESPACE = "v1/Namespace"
SECRET = "v1/Secret"
CRD_KIND: GroupKind = ("apiextensions.k8s.io", "CustomResourceDefinition")


class _Metadata(msgspec.Struct):
    name: str
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Shape(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _Metadata


def shape_problem(obj: object) -> str | None:
    """Return why `obj` is no manifest, if it is none."""
    try:
        shape = msgspec.convert(obj, _Shape)
    except msgspec.ValidationError as error:
        return f"not a Kubernetes object: {error}"
    return None if shape.api_version and shape.kind and shape.metadata.name else "apiVersion, kind or name is empty"


def dig(value: object, *path: str) -> Any:
    """Return what is at `path` in nested dicts, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def group_kind(obj: Object | ObjectRef) -> GroupKind:
    """Return the kind of `obj`, at any version."""
    ref = obj if isinstance(obj, ObjectRef) else ObjectRef.of(obj)
    return ref.group, ref.kind


def identity(ref: ObjectRef) -> tuple[str, str, str, str]:
    """Return what is equal for two references to one object, though their versions differ."""
    return ref.group, ref.kind, ref.namespace or "", ref.name


def describe(ref: ObjectRef) -> str:
    """Return `ref` in words, with its namespace."""
    return f"{ref} in {ref.namespace}" if ref.namespace else str(ref)


def controlled_by(owner: Resource) -> Object:
    """Return the owner reference that makes `owner` an object's controller."""
    ref = owner.ref
    names = {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": owner.metadata.uid}
    return names | {"controller": True, "blockOwnerDeletion": True}


def canonical(value: object) -> bytes:
    """Return `value` as JSON that does not depend on the order of its keys."""
    return msgspec.json.encode(value, order="sorted")


def digest_of(value: object) -> str:
    """Return `sha256:<hex>` of `value` as canonical JSON."""
    return f"sha256:{hashlib.sha256(canonical(value)).hexdigest()}"
