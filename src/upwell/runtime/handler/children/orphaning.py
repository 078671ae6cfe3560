"""Telling whether a parent is being deleted with `--cascade=orphan` (guarantee 9).

Kubernetes says so only with the finalizer `orphan`, which the garbage collector removes within moments, once it has
taken the owner references off the children. So the runtime remembers having seen it, stores that on the parent, and
failing both looks for a child that has lost its owner reference.
"""

from collections.abc import Iterable

import msgspec

from upwell.kube import ApiResource, Client
from upwell.runtime.cache.entry import Header
from upwell.runtime.handler.children.marks import identity_on, is_applied_for
from upwell.runtime.state.subject import Subject

ORPHANING_ANNOTATION = "upwell.dev/orphaning"
"""Its value is the object's uid, so that it means nothing on a copy."""


def says_orphaning(parent: Header) -> bool:
    """Whether this version of `parent` shows it."""
    return parent.deletion_timestamp is not None and ("orphan" in (parent.finalizers or ()) or is_recorded(parent))


def is_recorded(parent: Header) -> bool:
    """Whether `parent` has the annotation."""
    return (parent.annotations or {}).get(ORPHANING_ANNOTATION) == parent.uid


async def current_header(client: Client, subject: Subject) -> Header | None:
    """Return the parent's metadata from the server, as the cache may not show a deletion yet. None if it is gone."""
    found = await client.get(subject.ref.qualified_kind, subject.ref.name, namespace=subject.ref.namespace)
    header = found and msgspec.convert(found["metadata"], Header)
    return header if header and header.uid == subject.uid else None


async def has_orphans(
    client: Client, subject: Subject, resources: Iterable[ApiResource], *, manager: str, unattributed: bool
) -> bool:
    """Whether a child in the parent's namespace has lost its owner reference.

    A child that release 0.1.0 wrote last does not say whose it was. With `unattributed`, any such orphan counts.
    """
    for resource in resources:
        for obj in await client.list(resource, namespace=subject.ref.namespace, metadata_only=True):
            metadata = obj["metadata"]
            if (
                (unattributed or identity_on(metadata))
                and is_applied_for(metadata, subject.uid, manager=manager)
                and msgspec.convert(metadata, Header).parent is None
            ):
                return True
    return False
