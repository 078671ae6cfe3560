"""Whose an object is, and whether a revision may take it. Pure."""

from enum import Enum, auto

from upwell import ControllerRef, ObjectRef, controller_of
from upwell.operators._shared import Object, dig
from upwell.operators.extension import keys
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import Protection, extension_name
from upwell.operators.extension.objects import CRD_KIND, describe, group_kind

_HOLDS_DATA = frozenset({CRD_KIND, ("", "Namespace"), ("", "PersistentVolumeClaim")})


class Holder(Enum):
    """Who has an object, as one revision sees it."""

    ABSENT = auto()
    SELF = auto()
    OLDER_SIBLING = auto()
    """Or it was retained for this extension."""
    NEWER_SIBLING = auto()
    NOBODY = auto()
    OTHER_CONTROLLER = auto()


def holds_data(ref: ObjectRef) -> bool:
    """Whether deleting it deletes people's data. It gets no owner reference, so the garbage collector never does."""
    return group_kind(ref) in _HOLDS_DATA


def is_revision(controller: ControllerRef) -> bool:
    """Whether an object's controller is a ClusterExtensionRevision."""
    return (controller.group, controller.kind) == (keys.GROUP, "ClusterExtensionRevision")


def controls(revision: ClusterExtensionRevision, live: Object) -> bool:
    """Whether the object names `revision` as its controller."""
    controller = controller_of(live)
    return controller is not None and controller.uid == revision.metadata.uid


def retention_label(revision: ClusterExtensionRevision) -> str:
    """Return the value of `retained-by` on what `revision` leaves behind."""
    return extension_name(revision) or revision.metadata.name[:63].rstrip("-.")


def holder_of(live: Object | None, me: ClusterExtensionRevision, other: ClusterExtensionRevision | None) -> Holder:
    """Return who has `live`. `other` is the revision that it names as its controller, if that exists."""
    if live is None:
        return Holder.ABSENT
    if controls(me, live):
        return Holder.SELF
    if other and extension_name(me) and extension_name(other) == extension_name(me):
        if other.spec.revision == me.spec.revision:
            return Holder.OTHER_CONTROLLER
        return Holder.OLDER_SIBLING if other.spec.revision < me.spec.revision else Holder.NEWER_SIBLING
    controller = controller_of(live)
    # Nothing removes the annotation when the revision that it names is forced out.
    if controller and (other or controller.owns or not is_revision(controller)):
        return Holder.OTHER_CONTROLLER
    if _olm_owner(live):
        return Holder.OTHER_CONTROLLER
    retained = dig(live, "metadata", "labels", keys.RETAINED_BY) == retention_label(me)
    return Holder.OLDER_SIBLING if retained else Holder.NOBODY


def collides(holder: Holder, protection: Protection) -> bool:
    """Whether `protection` forbids taking an object from `holder`."""
    if holder is Holder.NOBODY:
        return protection == "Prevent"
    return holder is Holder.OTHER_CONTROLLER and protection != "None"


def describe_collision(live: Object, other: ClusterExtensionRevision | None) -> str:
    """Return one line that names `live` and its present owner."""
    what, controller = describe(ObjectRef.of(live)), controller_of(live)
    if controller:
        of = f" of the extension {extension_name(other)}" if other and extension_name(other) else ""
        return f"{what} is controlled by {controller.kind}/{controller.name}{of}"
    if csv := _olm_owner(live):
        return f"{what} belongs to OLM; delete its Subscription, then ClusterServiceVersion/{csv} with --cascade=orphan"
    if retainer := dig(live, "metadata", "labels", keys.RETAINED_BY):
        return f"{what} was retained by the extension {retainer}"
    if release := dig(live, "metadata", "annotations", "meta.helm.sh/release-name"):
        return f"{what} belongs to the Helm release {release}, which {keys.MIGRATE_FROM_HELM} can take over"
    return f"{what} already exists, and has no controller; collisionProtection: IfNoController takes it over"


def _olm_owner(live: Object) -> str | None:
    """OLM v0 keeps reconciling what a ClusterServiceVersion owns, though it never marks that as the controller."""
    owners = dig(live, "metadata", "ownerReferences") or ()
    return next((owner["name"] for owner in owners if owner["kind"] == "ClusterServiceVersion"), None)


def demoted_owners(live: Object) -> list[Object]:
    """Return the object's owner references, with none of them as its controller."""
    owners = dig(live, "metadata", "ownerReferences") or ()
    return [owner | {"controller": False} if owner.get("controller") else owner for owner in owners]
