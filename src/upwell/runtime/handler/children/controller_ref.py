"""Who controls an object, by the same rule that the cache uses to find a child's parent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from upwell.model import Resource, to_wire
from upwell.runtime.cache.entry import Header
from upwell.runtime.handler.children.marks import identity_for, identity_on
from upwell.status.raised import ClientObject


@dataclass(frozen=True, slots=True, kw_only=True)
class ControllerRef:
    """Names the object that controls another."""

    group: str
    kind: str
    name: str
    uid: str
    owns: bool
    """True for an owner reference, on which the garbage collector acts. False for the annotation that `ctx.apply`
    writes in its place, which stays when the controller has gone."""
    is_copy: bool = False
    """Whether the object was copied from a child, marks and all. `ctx.prune` never deletes such a one."""


def controller_of(obj: Resource | Mapping[str, Any] | ClientObject) -> ControllerRef | None:
    """Return what `obj` names as its controller, or None. It makes no request, so that object may be gone.

    Unlike `metadata.controller`, this knows a child that has no owner reference: one applied with `owned=False`, or
    in another namespace than its parent.

    Args:
        obj: A live object.

    Raises:
        ValueError: Its `metadata` is not that of a Kubernetes object.

    Example:
        ```python
        secret = await ctx.get("v1/Secret", "login")
        if secret and (controller := controller_of(secret)) and controller.uid != site.metadata.uid:
            raise Stalled("SecretTaken", f"Secret/login belongs to {controller.kind}/{controller.name}")
        ```
    """
    given = (obj.get("metadata") if isinstance(obj, Mapping) else obj.metadata) or {}
    metadata = given if isinstance(given, Mapping) else to_wire(given)
    try:
        header = msgspec.convert(metadata, Header)
    except msgspec.ValidationError as error:
        raise ValueError(f"the object's metadata is malformed: {error}") from None
    if (parent := header.parent) is None:
        return None
    identity = identity_on(metadata) if metadata.get("name") else ""
    return ControllerRef(
        group=parent.kind.group,
        kind=parent.kind.kind,
        name=parent.key[1],
        uid=parent.uid,
        owns=header.has_controller_reference,
        is_copy=bool(identity) and identity != identity_for(metadata, parent.uid),
    )
