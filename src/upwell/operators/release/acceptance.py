"""Accepting the release that the spec asks for, or keeping to the one that was accepted before.

Each failure names its own step. A `ctx.step` that passed would clear the whole tree, with the failures of tasks in it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from upwell import Cause, Context, Failure, ObjectRef, Redactor, Stalled, cause_of, clip, controller_of
from upwell.operators._shared import identity, now
from upwell.operators.release import history
from upwell.operators.release.applying.writes import find
from upwell.operators.release.kinds import (
    CapabilitiesStatus,
    ClusterVersion,
    ClusterVersionStatus,
    Component,
    Progress,
)
from upwell.operators.release.payloads import capabilities
from upwell.operators.release.payloads.load import Files, Payload, load_payload
from upwell.operators.release.payloads.manifest import Selection
from upwell.operators.release.payloads.source import Pulled, retrieve
from upwell.operators.release.preconditions import failed_checks, upgrade_blocker
from upwell.operators.release.reporting.conditions import feature_gates

_MAX_RISKS_BYTES = 2048


@dataclass(slots=True)
class Memory:
    """What a running operator keeps between attempts at one ClusterVersion."""

    accepted: Payload | None = None
    """The accepted release as it last loaded, which goes on being applied if its files break."""
    since: dict[ObjectRef, datetime] = field(default_factory=dict)
    """When each unhealthy object was first seen so. Status has room for only the first hundred."""
    parsed: dict[str, tuple[object, Payload | Cause]] = field(default_factory=dict)
    """For each image, what was last parsed and what came of it. Files are read again each time; parsing costs more."""
    pulled: Pulled = field(default_factory=dict)
    logged: frozenset[tuple[ObjectRef | None, str]] = frozenset()
    """The object and the reason of each error that the log has told of."""


async def choose_payload(
    cluster: ClusterVersion, ctx: Context, memory: Memory, operators: Sequence[Component]
) -> tuple[Payload | None, list[Cause]]:
    """Return the payload to apply, and why that is not the desired one, if it is not. A new one enters the history."""
    status, image = cluster.status, cluster.spec.desired_update.image
    selection = _select(cluster)
    wanted = {image, status.desired and status.desired.image}
    memory.parsed = {known: result for known, result in memory.parsed.items() if known in wanted}
    memory.pulled = {known: files for known, files in memory.pulled.items() if known in wanted}
    try:
        payload = await _load(ctx, memory, image, selection)
        risks = _verify(cluster, payload, operators)
        if gained := await _gained_capabilities(cluster, ctx, memory, payload, selection):
            payload = await _load(ctx, memory, image, replace(selection, capabilities=_enabled(cluster) | gained))
    except Failure as error:
        refusals = [cause_of(error)]
        if lost := await _reload_accepted(cluster, ctx, memory, selection):
            refusals += [] if lost == refusals[0] else [lost]
        is_current = memory.accepted and memory.accepted.release == status.desired
        return memory.accepted if is_current else None, refusals
    memory.accepted = payload
    known = payload.capabilities
    enabled = _enabled(cluster) | gained | capabilities.requested(cluster.spec.capabilities, known=known)
    status.capabilities = CapabilitiesStatus(
        enabled_capabilities=sorted(enabled), known_capabilities=sorted(known), manifests_left_out=len(payload.disabled)
    )
    if payload.release != status.desired:
        _begin(status, payload, risks)
        memory.since.clear()
    return payload, []


def _select(cluster: ClusterVersion) -> Selection:
    spec, status = cluster.spec, cluster.status
    status.capabilities = status.capabilities or CapabilitiesStatus()
    status.capabilities.enabled_capabilities = sorted(_enabled(cluster) | capabilities.requested(spec.capabilities))
    return Selection(
        profile=spec.profile,
        exclude_identifier=spec.exclude_identifier,
        feature_set=spec.feature_set,
        feature_gates=feature_gates(spec),
        capabilities=None if spec.capabilities.baseline_capability_set == capabilities.CURRENT else _enabled(cluster),
    )


def _enabled(cluster: ClusterVersion) -> frozenset[str]:
    return frozenset(cluster.status.capabilities.enabled_capabilities if cluster.status.capabilities else ())


async def _gained_capabilities(
    cluster: ClusterVersion, ctx: Context, memory: Memory, payload: Payload, selection: Selection
) -> frozenset[str]:
    """Return the capabilities to enable implicitly, because `payload` puts objects that are applied under them."""
    accepted = cluster.status.desired
    if not payload.disabled or accepted is None:
        return frozenset()
    if memory.accepted is None:  # The first attempt since a restart.
        if payload.release == accepted:
            return frozenset()
        await _reload_accepted(cluster, ctx, memory, selection)
    if memory.accepted:
        applied = {identity(each.ref) for each in memory.accepted.manifests if each.action != "delete"}
        return capabilities.gained(payload.disabled, applied)
    # The accepted release's files are gone, so the objects themselves have to tell.
    live = [(each.ref, await find(ctx, each.ref)) for each in payload.disabled]
    controllers = ((ref, controller_of(obj)) for ref, obj in live if obj)
    applied = {identity(ref) for ref, owner in controllers if owner and owner.uid == cluster.metadata.uid}
    return capabilities.gained(payload.disabled, applied)


async def _load(ctx: Context, memory: Memory, image: str, selection: Selection) -> Payload:
    try:
        files = await retrieve(ctx, image, memory.pulled)
    except Failure as error:
        message = f"Could not retrieve {image}: {error.message}"
        raise Failure("UpdatePayloadRetrievalFailed", message, step="RetrievePayload") from error
    memory.parsed[image] = await ctx.run_blocking(_parse, image, files, selection, memory.parsed.get(image))
    result = memory.parsed[image][1]
    if isinstance(result, Cause):
        raise Failure.from_cause(result)
    return result


def _parse(
    image: str, files: Files, selection: Selection, last: tuple[object, Payload | Cause] | None
) -> tuple[object, Payload | Cause]:
    inputs = (selection, {path: hashlib.blake2b(data).digest() for path, data in files.items()})
    if last and last[0] == inputs:
        return last
    try:
        return inputs, load_payload(image, files, selection)
    except Failure as error:
        return inputs, cause_of(error)


def _verify(cluster: ClusterVersion, payload: Payload, operators: Sequence[Component]) -> str | None:
    """Raise if `payload` is to be refused. Return the risks that `force` accepts."""
    asked, release = cluster.spec.desired_update, payload.release
    if asked.version and asked.version != release.version:
        message = f"{release.image} holds version {release.version}, and spec.desiredUpdate asks for {asked.version}"
        raise Stalled("PayloadVersionMismatch", message, step="VerifyPayloadVersion")
    if release == cluster.status.desired:
        return None
    failed = failed_checks(cluster.status.history, release.version, upgrade_blocker(cluster, operators))
    if failed and not asked.force:
        message = f"Cannot update to {release.version}: {'; '.join(check.message for check in failed)}"
        raise Stalled("UpgradePreconditionCheckFailed", message, causes=failed, step="PreconditionChecks")
    risks = "\n".join(f"{check.reason}: {check.message}" for check in failed)
    return clip(Redactor().text(risks), max_bytes=_MAX_RISKS_BYTES) or None


def _begin(status: ClusterVersionStatus, payload: Payload, risks: str | None) -> None:
    status.desired, status.version_hash, status.pending = payload.release, payload.digest, []
    status.history = history.begin(status.history, payload.release, now=now(), risks=risks)
    status.progress = Progress(mode=history.mode_of(status.history), done=0, total=len(payload.manifests))


async def _reload_accepted(cluster: ClusterVersion, ctx: Context, memory: Memory, selection: Selection) -> Cause | None:
    """Bring `memory.accepted` up to date with its files, or return why that cannot be done."""
    accepted = cluster.status.desired
    if accepted is None:
        return None
    try:
        payload = await _load(ctx, memory, accepted.image, selection)
    except Failure as error:
        return cause_of(error)
    if payload.release == accepted:
        memory.accepted = payload
    elif not (memory.accepted and memory.accepted.release == accepted):
        message = f"{accepted.image} no longer holds the accepted {accepted.version}, so that is not being reconciled"
        return Cause(reason="PayloadVersionMismatch", message=message, terminal=True, step="VerifyPayloadVersion")
    return None
