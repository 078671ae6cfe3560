"""Kubernetes objects as plain dicts. Pure."""

import msgspec

from upwell import ObjectRef, Resource
from upwell.operators._shared import Object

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


def group_kind(obj: Object | ObjectRef) -> GroupKind:
    """Return the kind of `obj`, at any version."""
    return (obj if isinstance(obj, ObjectRef) else ObjectRef.of(obj)).group_kind


def describe(ref: ObjectRef) -> str:
    """Return `ref` in words, with its namespace."""
    return f"{ref} in {ref.namespace}" if ref.namespace else str(ref)


def controlled_by(owner: Resource) -> Object:
    """Return the owner reference that makes `owner` an object's controller."""
    ref = owner.ref
    names = {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": owner.metadata.uid}
    return names | {"controller": True, "blockOwnerDeletion": True}
