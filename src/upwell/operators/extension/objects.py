"""Kubernetes objects as plain dicts. Pure."""

from collections.abc import Iterator
from typing import Any

import msgspec

from upwell import ObjectRef, Resource
from upwell.operators._shared import Object, controller_reference, dig

GroupKind = tuple[str, str]

ADMISSION = "admissionregistration.k8s.io"
API_SERVICE = "apiregistration.k8s.io/v1/APIService"
CONFIG_MAP = "v1/ConfigMap"
CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
NAMESPACE = "v1/Namespace"
SECRET = "v1/Secret"
SERVICE_ACCOUNT = "v1/ServiceAccount"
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


def flattened(documents: list[Any]) -> Iterator[Any]:
    """Yield `documents`, with the items of a List in its place."""
    for document in documents:
        items = dig(document, "items") if str(dig(document, "kind")).endswith("List") else None
        yield from items if isinstance(items, list) else [] if dig(document, "kind") == "List" else [document]


def group_kind(obj: Object | ObjectRef) -> GroupKind:
    """Return the kind of `obj`, at any version."""
    return (obj if isinstance(obj, ObjectRef) else ObjectRef.of(obj)).group_kind


def describe(ref: ObjectRef) -> str:
    """Return `ref` in words, with its namespace."""
    return f"{ref} in {ref.namespace}" if ref.namespace else str(ref)


def controlled_by(owner: Resource) -> Object:
    """Return a controller's reference that also holds up its deletion in the foreground."""
    return controller_reference(owner) | {"blockOwnerDeletion": True}
