"""The marks that say whose child an object is: how they are set, and how they are read. Pure."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any

from upwell.objects.fields import text_at, value_at
from upwell.objects.kinds import GroupKind
from upwell.runtime.cache.entry import DIGEST_ANNOTATION, PARENT_ANNOTATION, Header, Parent
from upwell.runtime.handler.children.drift import DIGEST_FIELD, digest_of, owned_fields
from upwell.status.cause import ObjectRef
from upwell.status.raised import Stalled

OWNED_ANNOTATION = "upwell.dev/owned"
HANDLER_ANNOTATION = "upwell.dev/handler"

HOLDS_DATA = frozenset(
    {
        GroupKind("apiextensions.k8s.io", "CustomResourceDefinition"),
        GroupKind("", "Namespace"),
        GroupKind("", "PersistentVolumeClaim"),
    }
)
"""Deleting one of these deletes people's data with it."""

# A manifest may be a live object that was read and changed. What the server wrote into it is not ours to send.
_SERVER_METADATA = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)


def as_child(manifest: dict[str, Any], namespace: str, parent: ObjectRef, uid: str, *, owned: bool) -> dict[str, Any]:
    """Return `manifest` in `namespace`, marked as controlled by `parent`."""
    metadata = {name: value for name, value in manifest["metadata"].items() if name not in _SERVER_METADATA}
    annotations = metadata["annotations"] = dict(metadata.get("annotations") or {})
    for ours in (DIGEST_ANNOTATION, OWNED_ANNOTATION, PARENT_ANNOTATION):
        annotations.pop(ours, None)
    owners = [owner for owner in metadata.pop("ownerReferences", None) or () if owner.get("uid") != uid]
    if owned and _can_own(parent, namespace):
        owner = {"apiVersion": parent.api_version, "kind": parent.kind, "name": parent.name, "uid": uid}
        owners.append(owner | {"controller": True, "blockOwnerDeletion": True})
    else:
        key = (parent.namespace or "", parent.name)
        annotations[PARENT_ANNOTATION] = Parent(GroupKind(parent.group, parent.kind), key, uid).annotation()
        if not owned and not _can_own(parent, namespace):  # Elsewhere the missing owner reference says so.
            annotations[OWNED_ANNOTATION] = "false"
    if owners:
        metadata["ownerReferences"] = owners
    metadata.pop("namespace", None)
    if namespace:
        metadata["namespace"] = namespace
    child = {name: value for name, value in manifest.items() if name != "status"} | {"metadata": metadata}
    return with_encoded_data(child)


def signed(child: dict[str, Any], uid: str, *, like: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return `child` with its own digest, or with that of a signed manifest that it is `like`."""
    metadata = child["metadata"]
    if like:
        digest = like["metadata"]["annotations"][DIGEST_ANNOTATION]
    else:
        digest = f"{digest_of(child)}.{identity_for(metadata, uid)}"
    annotations = metadata.get("annotations", {}) | {DIGEST_ANNOTATION: digest}
    return child | {"metadata": metadata | {"annotations": annotations}}


def with_encoded_data(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return `manifest`, with a Secret's `stringData` moved into `data`."""
    if "stringData" not in manifest or (manifest["apiVersion"], manifest["kind"]) != ("v1", "Secret"):
        return manifest
    secret = dict(manifest)
    secret["data"] = (secret.get("data") or {}) | _encoded(secret.pop("stringData") or {})
    return secret


def name_handler(manifest: dict[str, Any], handler: str) -> None:
    """Say which of the handlers of the parent's kind applies `manifest`, which may be a copy of another's child."""
    metadata = manifest["metadata"]
    others = {name: value for name, value in (metadata.get("annotations") or {}).items() if name != HANDLER_ANNOTATION}
    metadata["annotations"] = others | ({HANDLER_ANNOTATION: handler} if handler else {})


def is_of_handler(child: Header, handler: str) -> bool:
    """Whether `handler` applied `child`. One with no name is its kind's first."""
    return (child.annotations or {}).get(HANDLER_ANNOTATION, "") == handler


def outlives(child: Header, parent: ObjectRef) -> bool:
    """Whether `child` was applied with `owned=False`."""
    if _can_own(parent, child.namespace):
        return not child.has_controller_reference
    return (child.annotations or {}).get(OWNED_ANNOTATION) == "false"


def identity_for(metadata: Mapping[str, Any], uid: str) -> str:
    """Return a hash of an object's name and its parent's `uid`. A copy has another name, and so a wrong hash."""
    identity = f"{uid}/{metadata.get('namespace', '')}/{metadata['name']}"
    return hashlib.blake2b(identity.encode(errors="replace"), digest_size=4).hexdigest()


def identity_on(metadata: Mapping[str, Any]) -> str:
    """Return the hash that an object was applied with. It is empty for a child that release 0.1.0 wrote last."""
    return text_at(metadata, "annotations", DIGEST_ANNOTATION).partition(".")[2]


def is_applied_for(metadata: Mapping[str, Any], uid: str, *, manager: str) -> bool:
    """Whether `manager` alone has applied this object, which names `uid` as its parent.

    Naming the parent is not enough: so do the children of another operator, what a person has made, and a copy.
    A backup tool restores a copy's `managedFields` too.
    """
    if identity_on(metadata) not in ("", identity_for(metadata, uid)):
        return False
    appliers = {
        entry.get("manager")
        for entry in metadata.get("managedFields") or ()
        if entry.get("operation") == "Apply" and value_at(entry, "fieldsV1", *DIGEST_FIELD) is not None
    }
    return bool(owned_fields(metadata, manager=manager)) and appliers <= {manager}


def _can_own(parent: ObjectRef, namespace: str) -> bool:
    # Across namespaces the garbage collector takes an owner for missing, and deletes the child.
    return parent.namespace in (None, namespace)


def _encoded(string_data: Mapping[str, Any]) -> dict[str, str]:
    # The server never returns stringData, so through it neither an edit nor a dropped key would ever be repaired.
    for key, value in string_data.items():
        if not isinstance(value, str):
            raise Stalled("InvalidManifest", f"stringData.{key} of a Secret must be a string")
    return {key: base64.b64encode(value.encode()).decode() for key, value in string_data.items()}
