"""Deleting or retaining a revision's objects: when it is archived, when it is deleted, and at an uninstall."""

from collections.abc import Sequence
from datetime import UTC, datetime
from enum import Enum, auto

from upwell import Cause, Context, Failure, ObjectRef, Waiting
from upwell.operators._shared import Object, controller_uid, dig, some_of
from upwell.operators.extension import keys
from upwell.operators.extension.failures import classifying_errors
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import inventory_of
from upwell.operators.extension.objects import ADMISSION, CRD_KIND, describe, group_kind
from upwell.operators.extension.revision.live import controlling_revision, find, refreshed
from upwell.operators.extension.revision.ownership import controls, holds_data, retention_label

TEARDOWN_PENDING = "TeardownPending"
DELETION_TIMEOUT_SECONDS = 30

_NO_CONVERSION = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}


class Purpose(Enum):
    """Why a revision is torn down, which decides what outlives it."""

    RETIRE = auto()
    """What holds data is retained, and the rest is deleted."""
    RELEASE = auto()
    """All is retained, for the next revision."""
    UNINSTALL = auto()
    """All is deleted."""


class Teardown:
    """Serves one attempt. It touches only what the revision still controls."""

    def __init__(self, revision: ClusterExtensionRevision, purpose: Purpose, ctx: Context) -> None:
        self._revision = revision
        self._purpose = purpose
        self._ctx = ctx
        self._crds = [ref for ref in inventory_of(revision) if group_kind(ref) == CRD_KIND]

    async def run(self) -> None:
        """Go through the phases in reverse. Raise `Waiting`, and later `TeardownPending`, while an object remains."""
        with classifying_errors("tearing down"):
            if self._purpose is Purpose.UNINSTALL:
                # A webhook that is down would refuse the writes that clear the finalizers.
                webhooks = [ref for ref in inventory_of(self._revision) if ref.group == ADMISSION]
                self._wait_for([await self._remove(ref) for ref in webhooks])
                await self._remove_crds()
            for phase in reversed(self._revision.status.observed_phases):
                self._wait_for([await self._remove(ref) for ref in phase.objects])

    async def _remove_crds(self) -> None:
        """These go first, while the installed operator still runs and can clear its finalizers."""
        remaining = [await self._remove(ref) for ref in self._crds]
        for ref in self._crds:
            live = await find(ref, self._ctx)
            if live and not controls(self._revision, live) and await self._is_deleted_by_a_sibling(live):
                remaining.append(live)
        for live in remaining:
            if (
                live
                and _converts(live)
                and _seconds_terminating(live) >= DELETION_TIMEOUT_SECONDS
                and await self._is_down(live)
            ):
                await self._ctx.api.patch(live, _NO_CONVERSION)  # Or its objects cannot be listed, and so never go.
        self._wait_for(remaining)

    async def _is_down(self, crd: Object) -> bool:
        """Whether no pod serves the conversion webhook of `crd`."""
        source = _certificate_of(crd)
        deployments = await self._ctx.list("apps/v1/Deployment", namespace=source.partition("/")[0])
        return not any(
            dig(each, "status", "availableReplicas") for each in deployments if _certificate_of(each) == source
        )

    async def _is_deleted_by_a_sibling(self, live: Object) -> bool:
        other = await controlling_revision(live, self._ctx)
        if other is None or controller_uid(other) != controller_uid(self._revision):
            return False
        return other.spec.lifecycle_state == "Active"

    async def _remove(self, ref: ObjectRef) -> Object | None:
        """Retain or delete one object. Return it if it is to go, and is still there."""
        live = await find(ref, self._ctx)
        if live is None or not controls(self._revision, live):
            return None
        if self._retains(live):
            if await self._ctx.api.modify(live, self._release):
                await self._ctx.event("ObjectRetained", f"{describe(ref)} is kept, and labelled {keys.RETAINED_BY}")
            return None
        live = await refreshed(live, self._ctx)  # A deletion cannot be undone, so it does not rest on a cache.
        if live and controls(self._revision, live) and not dig(live, "metadata", "deletionTimestamp"):
            await self._ctx.api.delete(live)
            live = await refreshed(live, self._ctx)
        return live if live and controls(self._revision, live) else None

    def _retains(self, live: Object) -> bool:
        if self._purpose is not Purpose.RETIRE:
            return self._purpose is Purpose.RELEASE
        ref = ObjectRef.of(live)
        of_own_crd = any(crd.name.partition(".")[2] == ref.group for crd in self._crds)
        return (
            holds_data(ref) or of_own_crd or dig(live, "metadata", "annotations", "helm.sh/resource-policy") == "keep"
        )

    def _release(self, live: Object) -> Object | None:
        if not controls(self._revision, live):
            return None
        owners = dig(live, "metadata", "ownerReferences") or ()
        metadata = {
            "ownerReferences": [owner for owner in owners if owner["uid"] != self._revision.metadata.uid] or None,
            "annotations": {"upwell.dev/parent": None},  # What `owned=False` has in place of an owner reference.
            "labels": {keys.RETAINED_BY: retention_label(self._revision)},
        }
        # The webhook goes with this revision, and a CRD that calls a missing one stops the cluster's garbage collector.
        return {"metadata": metadata} | (_NO_CONVERSION if self._purpose is Purpose.RETIRE and _converts(live) else {})

    def _wait_for(self, results: Sequence[Object | None]) -> None:
        remaining = [live for live in results if live]
        if not remaining:
            return
        if stuck := [live for live in remaining if _seconds_terminating(live) >= DELETION_TIMEOUT_SECONDS]:
            causes = [_pending(live) for live in stuck]
            raise Failure.from_causes(TEARDOWN_PENDING, causes, summary="the teardown is held up")
        names = some_of([describe(ObjectRef.of(live)) for live in remaining], limit=3)
        left = DELETION_TIMEOUT_SECONDS - max(map(_seconds_terminating, remaining))
        raise Waiting("TearingDown", f"waiting for the deletion of {names}", after=max(left, 0))


def _certificate_of(live: Object) -> str:
    return dig(live, "metadata", "annotations", keys.CERTIFICATE_FROM) or ""


def _converts(live: Object) -> bool:
    """Whether it is a CRD that one of the bundle's own webhooks converts."""
    return bool(_certificate_of(live) and dig(live, "spec", "conversion", "webhook"))


def _seconds_terminating(live: Object) -> float:
    deleted = dig(live, "metadata", "deletionTimestamp")
    return (datetime.now(UTC) - datetime.fromisoformat(deleted)).total_seconds() if deleted else 0


def _pending(live: Object) -> Cause:
    ref = ObjectRef.of(live)
    finalizers = dig(live, "metadata", "finalizers")
    held = f"its finalizers are {some_of(finalizers)}" if finalizers else "it has no finalizers in its metadata"
    return Cause(object=ref, reason=TEARDOWN_PENDING, message=f"{describe(ref)} is still there; {held}", terminal=False)
