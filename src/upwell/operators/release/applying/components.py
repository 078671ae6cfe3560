"""The ClusterOperators through which components report: OpenShift's kind where it is served, and our own."""

import msgspec
from msgspec.structs import replace

from upwell import ApiError, Context, ObjectRef, to_wire
from upwell.operators._shared import Object, dig
from upwell.operators.release.applying.writes import find, get_or_create
from upwell.operators.release.kinds import CLUSTER_OPERATOR, OPENSHIFT_OPERATOR, ClusterOperatorStatus, Component
from upwell.operators.release.payloads.manifest import Manifest


async def list_components(ctx: Context) -> tuple[list[Component], bool]:
    """Return every ClusterOperator, whether or not a payload names it, and whether OpenShift's kind is served."""
    ours = [read_component(live) for live in await ctx.list(CLUSTER_OPERATOR)]
    try:
        return [*map(read_component, await ctx.list(OPENSHIFT_OPERATOR)), *ours], True
    except ApiError as error:
        if error.code != 404:
            raise
        return ours, False


async def find_component(ctx: Context, manifest: Manifest, *, openshift: bool) -> Component:
    """Return the ClusterOperator on which the component of `manifest` reports, or create one for it to report on.

    The manifest's own kind comes first. `openshift` says whether OpenShift's kind can be used at all.
    """
    kinds = [CLUSTER_OPERATOR]
    if openshift:
        kinds.insert(0 if ObjectRef.of(manifest.body).qualified_kind == OPENSHIFT_OPERATOR else 1, OPENSHIFT_OPERATOR)
    for kind in kinds:
        live = await find(ctx, replace(manifest.ref, api_version=kind.rpartition("/")[0]))
        if live and dig(live, "status", "conditions"):
            return read_component(live)
    return read_component(await _create(ctx, manifest, kinds[0]))


def read_component(live: Object) -> Component:
    """Decode a ClusterOperator. The schema checks only the top of a failure tree, so a damaged one is cut to that."""
    status = live.get("status") or {}
    try:
        return Component(ObjectRef.of(live), msgspec.convert(status, ClusterOperatorStatus))
    except msgspec.ValidationError as error:
        if "$.failure.causes" not in str(error):
            raise
        cut = status["failure"] | {"causes": [], "omitted": len(status["failure"]["causes"])}
        return Component(ObjectRef.of(live), msgspec.convert(status | {"failure": cut}, ClusterOperatorStatus))


async def _create(ctx: Context, manifest: Manifest, kind: str) -> Object:
    given, related = manifest.body["metadata"], manifest.expected and manifest.expected.related_objects
    metadata = {key: given[key] for key in ("name", "labels", "annotations") if key in given}
    empty = {"apiVersion": kind.rpartition("/")[0], "kind": "ClusterOperator", "metadata": metadata, "spec": {}}
    live = await get_or_create(ctx, empty)

    def with_related(now: Object) -> Object | None:
        has_reported = any(dig(now, "status", field) for field in ("relatedObjects", "conditions", "versions"))
        return {"status": {"relatedObjects": to_wire(related)}} if related and not has_reported else None

    # A second write, since a create drops the status.
    return await ctx.api.modify(live, with_related, subresource="status") or live
