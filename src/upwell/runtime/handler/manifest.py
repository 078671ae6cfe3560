"""What a handler may give as a manifest, as a checked dict. Pure."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import msgspec

from upwell.model import Resource, to_wire
from upwell.status.raised import ClientObject, Stalled

Manifest = Mapping[str, Any] | Resource | ClientObject


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    namespace: str | None = None
    annotations: dict[str, Any] | None = None
    owner_references: list[dict[str, Any]] | None = None


class _Shape(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _Metadata


def is_manifest(value: object) -> TypeGuard[Manifest]:
    """Whether `value` is of a type that `as_dict` takes."""
    return isinstance(value, Mapping) or (hasattr(value, "metadata") and hasattr(value, "to_dict"))


def as_dict(manifest: Manifest) -> dict[str, Any]:
    """Return a copy of `manifest` in JSON's own types."""
    copy: dict[str, Any] = manifest.to_dict() if isinstance(manifest, Resource) else to_wire(manifest)
    return copy


def checked(manifest: Manifest) -> dict[str, Any]:
    """Return a copy of `manifest`, or raise a failure that says what it lacks."""
    copy = as_dict(manifest)
    try:
        if not msgspec.convert(copy, _Shape).metadata.name:
            raise msgspec.ValidationError("metadata.name is empty")
    except msgspec.ValidationError as error:
        raise Stalled("InvalidManifest", f"a manifest needs apiVersion, kind and metadata.name: {error}") from None
    return copy
