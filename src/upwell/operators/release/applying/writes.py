"""Creating, applying and deleting the objects of a payload."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from upwell import ApiError, Context, ObjectRef
from upwell.operators._leniency import without_unknown_fields
from upwell.operators._shared import Object, dig, digest_of, some_of
from upwell.operators.release.applying.workloads import INJECT_PROXY, is_workload, reverting_patch, with_environment
from upwell.operators.release.kinds import ClusterVersionStatus, CompletedJob
from upwell.operators.release.payloads.manifest import Manifest

_PROXY = ObjectRef(api_version="config.openshift.io/v1", kind="Proxy", name="cluster")
_MAX_UNKNOWN_FIELDS = 50
_TTL = "ttlSecondsAfterFinished"
# Its CRD requires these. Real manifests leave them out, since upstream's Go type writes them all the same.
_CONSTRAINTS = ("security.openshift.io", "SecurityContextConstraints")
_CONSTRAINTS_ZEROS: Object = {
    "allowHostDirVolumePlugin": False,
    "allowHostIPC": False,
    "allowHostNetwork": False,
    "allowHostPID": False,
    "allowHostPorts": False,
    "allowPrivilegedContainer": False,
    "allowedCapabilities": [],
    "defaultAddCapabilities": [],
    "priority": 0,
    "readOnlyRootFilesystem": False,
    "requiredDropCapabilities": [],
    "volumes": [],
}


@dataclass(slots=True)
class _Dropped:
    """The unknown fields that an Event has told of, by object."""

    paths: dict[ObjectRef, list[str]] = field(default_factory=dict)


async def write(ctx: Context, manifest: Manifest) -> Object:
    """Make the object match `manifest`, as far as its annotations allow, and return it."""
    body = await _prepared(ctx, manifest)
    send = get_or_create if manifest.action == "create" else _apply
    dropped: list[str] = []
    while True:
        try:
            live = await send(ctx, body)
            break
        except ApiError as error:
            # Found out anew in each pass, since an update may teach the server a field.
            body, paths = without_unknown_fields(body, error.message)
            dropped = sorted(dropped + paths)  # The server names them in no fixed order.
            if not paths or len(dropped) > _MAX_UNKNOWN_FIELDS:
                raise
    if dropped and ctx.memory(_Dropped).paths.get(manifest.ref) != dropped:
        ctx.memory(_Dropped).paths[manifest.ref] = dropped
        message = f"{manifest.file}: {manifest} is written without {some_of(dropped)}, which its kind does not have"
        await ctx.event("UnknownFieldsDropped", message, warning=True)
    return live


async def run_job(ctx: Context, manifest: Manifest, status: ClusterVersionStatus) -> Object | None:
    """Run a Job once for each distinct manifest. Return it until its success is recorded, and then None.

    It gets its TTL only then, so that it cannot be deleted before anyone has seen how it ended. Not `ctx.run_job`:
    a payload's Job is adopted and outlives the ClusterVersion, and deleting a failed one is how it is tried again.
    """
    record, spec = CompletedJob(object=manifest.ref, hash=digest_of(manifest.body)[-16:]), manifest.body.get("spec")
    ttl = dig(spec, _TTL)
    if record not in status.completed_jobs:
        if ttl is not None and spec:
            body = {**manifest.body, "spec": {name: value for name, value in spec.items() if name != _TTL}}
            manifest = replace(manifest, body=body)
        live = await write(ctx, manifest)
        conditions = dig(live, "status", "conditions") or ()
        if not any((each["type"], each["status"]) == ("Complete", "True") for each in conditions):
            return live
        status.completed_jobs = [*(each for each in status.completed_jobs if each.object != record.object), record]
    if ttl is not None and (job := await find(ctx, manifest.ref)) and dig(job, "spec", _TTL) is None:
        await ctx.save()
        await ctx.api.modify(job, lambda _: {"spec": {_TTL: ttl}})
    return None


async def delete(ctx: Context, ref: ObjectRef) -> None:
    """Ask for the object's deletion, if it exists."""
    if (live := await find(ctx, ref)) and not live["metadata"].get("deletionTimestamp"):
        await ctx.api.delete(live)


async def find(ctx: Context, ref: ObjectRef) -> Object | None:
    """Return the object from the cache. None also if its whole kind is not served."""
    try:
        return await ctx.get(ref.qualified_kind, ref.name, namespace=ref.namespace)
    except ApiError as error:
        if error.code != 404:
            raise
        return None


async def get_or_create(ctx: Context, body: Mapping[str, Any]) -> Object:
    """Return the object as it is, or create it from `body`."""
    ref = ObjectRef.of(body)
    if live := await ctx.get(ref.qualified_kind, ref.name, namespace=ref.namespace):
        return live
    try:
        return await ctx.api.create(body)
    except ApiError as error:
        if error.code == 409 and (live := await ctx.api.get(ref.qualified_kind, ref.name, namespace=ref.namespace)):
            return live
        raise


async def _prepared(ctx: Context, manifest: Manifest) -> Mapping[str, Any]:
    body = manifest.body
    if manifest.ref.kind == "ClusterRole" and body.get("aggregationRule") and body.get("rules"):
        return {name: value for name, value in body.items() if name != "rules"}  # The control plane writes those.
    if manifest.ref.group_kind == _CONSTRAINTS:
        return {**body, **{name: zero for name, zero in _CONSTRAINTS_ZEROS.items() if body.get(name) is None}}
    if not is_workload(manifest.ref):
        return body
    proxy = await find(ctx, _PROXY) if manifest.annotations.get(INJECT_PROXY) else None
    return with_environment(body, dig(proxy, "status") or {})


async def _apply(ctx: Context, body: Mapping[str, Any]) -> Object:
    async def apply() -> Object:
        # Whether an unready object holds the release back depends on its kind, on the mode and on spec.timeouts.
        return await ctx.apply(body, owned=False, adopt=lambda _: True, judge=False)

    async def revert(live: Object | None) -> Object | None:
        return live and await ctx.api.modify(live, lambda now: reverting_patch(now, body))

    ref = ObjectRef.of(body)
    if not is_workload(ref) or ref.kind == "Job":  # A Job's pod template cannot change.
        return await apply()
    try:
        live = await apply()
    except ApiError as error:
        # It may have met another member of a union: `rollingUpdate` beside `type: Recreate`, or a second probe handler.
        with suppress(ApiError):
            if error.code == 422 and await revert(await find(ctx, ref)):
                return await apply()
        raise
    return await revert(live) or live
