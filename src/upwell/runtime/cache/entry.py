"""One cached object: the server's own bytes, and the little of its metadata that routes a change."""

from collections.abc import Mapping
from typing import Any

import msgspec

from upwell.kube.depth import at_any_depth
from upwell.objects.kinds import GroupKind

Key = tuple[str, str]
"""Namespace (empty when cluster-scoped) and name."""

DIGEST_ANNOTATION = "upwell.dev/applied"
PARENT_ANNOTATION = "upwell.dev/parent"


class Parent(msgspec.Struct, frozen=True, gc=False):
    """The object that controls another."""

    kind: GroupKind
    key: Key
    uid: str

    def annotation(self) -> str:
        """Return the value of the annotation that stands in where an owner reference cannot, or must not, be set."""
        return "/".join((*self.kind, *self.key, self.uid))


class _Owner(msgspec.Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Header(msgspec.Struct, rename="camel", gc=False):
    """An object's metadata, as far as the runtime acts on it."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: list[_Owner] | None = None

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def parent(self) -> Parent | None:
        """Who controls this object. An owner reference gives no namespace, so this object's own is assumed."""
        for owner in self.owner_references or ():
            if owner.controller:
                kind = GroupKind(owner.api_version.rpartition("/")[0], owner.kind)
                return Parent(kind, (self.namespace, owner.name), owner.uid)
        parts = (self.annotations or {}).get(PARENT_ANNOTATION, "").split("/")
        return Parent(GroupKind(*parts[:2]), (parts[2], parts[3]), parts[4]) if len(parts) == 5 else None

    @property
    def has_controller_reference(self) -> bool:
        """Whether an owner reference names the parent, and not only the annotation."""
        return any(owner.controller for owner in self.owner_references or ())

    def has_labels(self, labels: Mapping[str, str]) -> bool:
        return labels.items() <= (self.labels or {}).items()


class _Object(msgspec.Struct, gc=False):
    metadata: Header


class _WholeMetadata(msgspec.Struct, gc=False):
    metadata: dict[str, Any]


_decode_header = at_any_depth(msgspec.json.Decoder(_Object).decode)
_decode_metadata = at_any_depth(msgspec.json.Decoder(_WholeMetadata).decode)


class Entry(msgspec.Struct, frozen=True, gc=False):
    """Bytes take a fraction of the memory of dicts, and decoding them again is the cheapest private copy."""

    raw: bytes
    uid: str
    version: int
    parent: Parent | None

    @property
    def header(self) -> Header:
        return header_of(self.raw)

    @property
    def metadata(self) -> dict[str, Any]:
        """All of it, with `managedFields`."""
        return _decode_metadata(self.raw).metadata


def header_of(raw: bytes) -> Header:
    """Return the metadata of a JSON object, skipping over the rest."""
    return _decode_header(raw).metadata


def version_of(resource_version: str) -> int:
    """Return a resourceVersion as a number that orders the objects of one kind; 0 if it is none."""
    return int(resource_version) if resource_version.isdecimal() else 0
