"""The requests of each task, for one pass over a payload."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from upwell import ApiError, Context, Health, KindNotServed, ObjectRef, to_wire
from upwell.operators._shared import Identity, Object, identity, now
from upwell.operators.release.graph import build_graph
from upwell.operators.release.judgement import Clock, Issue, judge_object, judge_operator, refused_write
from upwell.operators.release.kinds import CLUSTER_OPERATOR, ClusterOperator, ClusterVersionSpec, Mode
from upwell.operators.release.manifest import Manifest
from upwell.operators.release.payload import Payload
from upwell.operators.release.runner import run_graph


class Pass:
    """Goes as far through a payload as it can without waiting for any object."""

    def __init__(
        self, ctx: Context, spec: ClusterVersionSpec, payload: Payload, mode: Mode, since: Mapping[ObjectRef, datetime]
    ) -> None:
        self._ctx = ctx
        self._manifests = payload.manifests
        self._mode = mode
        self._since = since
        self._timeouts = spec.timeouts
        self._unmanaged = {Identity(o.group, o.kind, o.namespace, o.name) for o in spec.overrides if o.unmanaged}
        self._graph = build_graph(self._manifests, mode)
        self._chains = {chain[0]: chain for chain in self._graph.chains}
        self._results: dict[int, Issue | None] = {}
        self._now = now()  # One time for the pass, so that status does not depend on which chain ran first.

    async def run(self) -> dict[ObjectRef, Issue | None]:
        """Return the tasks that ran, in payload order, with None for those that passed. Blocked ones are absent."""
        await run_graph(self._graph, self._perform)
        return {self._manifests[task].ref: self._results[task] for task in sorted(self._results)}

    async def _perform(self, task: int) -> bool:
        await self._announce_operators(self._chains.get(task, range(0)))
        manifest = self._manifests[task]
        try:
            issue = None if identity(manifest.ref) in self._unmanaged else await self._converge(manifest)
        except Exception as error:  # Whatever it is, it is this task's alone: the other chains go on.
            issue = refused_write(manifest, error, number=task + 1, total=len(self._manifests))
        self._results[task] = issue
        return issue is None or not issue.blocks

    async def _announce_operators(self, chain: range) -> None:
        """Create a chain's ClusterOperators as it starts, so that a component that never comes up can be seen."""
        for manifest in self._manifests[chain.start : chain.stop]:
            if manifest.expected and manifest.action != "delete" and identity(manifest.ref) not in self._unmanaged:
                with suppress(ApiError):  # Its own task makes the same requests, and reports them.
                    await self._operator(manifest)

    async def _converge(self, manifest: Manifest) -> Issue | None:
        if manifest.action == "delete":
            await self._delete(manifest)
            return None
        clock = Clock(since=self._since.get(manifest.ref, self._now), now=self._now, timeouts=self._timeouts)
        if manifest.expected:
            return judge_operator(manifest, read_operator(await self._operator(manifest)).status, self._mode, clock)
        if manifest.action == "create":
            live = await self._get_or_create(manifest, manifest.body)
        else:
            # Whether an unready object holds the release back depends on the mode and on spec.timeouts.
            live = await self._ctx.apply(manifest.body, owned=False, adopt=lambda _: True, judge=False)
        health = await self._ctx.inspect(live)
        if manifest.is_definition and health.verdict == "ready" and not await self._is_served(live["spec"]):
            health = Health("progressing", "NotServedYet", "it is established, and discovery does not show it yet")
            self._ctx.wake_after(1)
        return judge_object(manifest, health, clock)

    async def _is_served(self, definition: Mapping[str, Any]) -> bool:
        """Discovery lags a moment behind Established, in which an object of the new kind would fail."""
        try:
            for version in definition["versions"]:
                if version["served"]:
                    await self._ctx.api.resolve(
                        f"{definition['group']}/{version['name']}/{definition['names']['kind']}"
                    )
        except KindNotServed:
            return False
        return True

    async def _operator(self, manifest: Manifest) -> Object:
        ref, given = manifest.ref, manifest.body["metadata"]
        metadata = {key: given[key] for key in ("name", "labels", "annotations") if key in given}
        empty = {"apiVersion": ref.api_version, "kind": ref.kind, "metadata": metadata}
        live = await self._get_or_create(manifest, empty)
        related = manifest.expected and manifest.expected.related_objects

        def with_related(now: Object) -> Object | None:
            has_reported = now.get("status", {}).keys() & {"relatedObjects", "conditions", "versions"}
            return {"status": {"relatedObjects": to_wire(related)}} if related and not has_reported else None

        # A second write, since a create drops the status.
        return await self._ctx.api.modify(live, with_related, subresource="status") or live

    async def _get_or_create(self, manifest: Manifest, body: Mapping[str, Any]) -> Object:
        ref = manifest.ref
        if live := await self._ctx.get(ref.qualified_kind, ref.name, namespace=ref.namespace):
            return live
        try:
            return await self._ctx.api.create(body)
        except ApiError as error:
            if error.code == 409 and (
                live := await self._ctx.api.get(ref.qualified_kind, ref.name, namespace=ref.namespace)
            ):
                return live
            raise

    async def _delete(self, manifest: Manifest) -> None:
        ref = manifest.ref
        try:
            live = await self._ctx.get(ref.qualified_kind, ref.name, namespace=ref.namespace)
        except ApiError as error:
            if error.code == 404:  # Its whole kind is gone.
                return
            raise
        if live and not live["metadata"].get("deletionTimestamp"):
            await self._ctx.api.delete(live)


async def list_operators(ctx: Context) -> list[ClusterOperator]:
    """Return every ClusterOperator, whether or not a payload names it."""
    return [read_operator(live) for live in await ctx.list(CLUSTER_OPERATOR)]


def read_operator(live: Object) -> ClusterOperator:
    """Decode a ClusterOperator. The schema checks only the top of a failure tree, so a damaged one is cut to that."""
    try:
        return msgspec.convert(live, ClusterOperator)
    except msgspec.ValidationError as error:
        if "$.status.failure.causes" not in str(error):
            raise
        top = live["status"]["failure"]
        cut = top | {"causes": [], "omitted": len(top["causes"])}
        return msgspec.convert(live | {"status": live["status"] | {"failure": cut}}, ClusterOperator)
