"""The requests of each task, for one pass over a payload."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from upwell import ApiError, Context, Health, KindNotServed, ObjectRef
from upwell.operators._shared import Identity, identity, now
from upwell.operators.release.applying import writes
from upwell.operators.release.applying.components import find_component
from upwell.operators.release.applying.graph import build_graph
from upwell.operators.release.applying.runner import run_graph
from upwell.operators.release.history import mode_of
from upwell.operators.release.kinds import ClusterVersion
from upwell.operators.release.payloads.load import Payload
from upwell.operators.release.payloads.manifest import Manifest
from upwell.operators.release.reporting.judgement import (
    Clock,
    Hold,
    Issue,
    hold_of,
    is_only_suspected,
    judge_object,
    judge_operator,
    refused_write,
)

_OPENSHIFT_KIND = ("config.openshift.io", "ClusterOperator")


class Pass:
    """Goes as far through a payload as it can without waiting for any object."""

    def __init__(
        self,
        ctx: Context,
        cluster: ClusterVersion,
        payload: Payload,
        since: Mapping[ObjectRef, datetime],
        *,
        openshift: bool,
    ) -> None:
        """`openshift` says whether OpenShift's ClusterOperator is served."""
        spec, mode = cluster.spec, mode_of(cluster.status.history)
        self._ctx = ctx
        self._status = cluster.status
        self._manifests = payload.manifests
        self._mode = mode
        self._since = since
        self._timeouts = spec.timeouts
        self._openshift = openshift or any(each.defines == _OPENSHIFT_KIND for each in self._manifests)
        # As upstream, whose API requires a namespace, an override's is ignored for a manifest that has none.
        self._unmanaged = {
            Identity(each.group, each.kind, namespace, each.name)
            for each in spec.overrides
            if each.unmanaged
            for namespace in (each.namespace, "")
        }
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
            issue = await self._converge(manifest) if self._is_managed(manifest) else None
        except Exception as error:  # Whatever it is, it is this task's alone: the other chains go on.
            issue = refused_write(manifest, error, number=task + 1, total=len(self._manifests))
        self._results[task] = issue
        return issue is None or not issue.blocks

    async def _announce_operators(self, chain: range) -> None:
        """Create a chain's ClusterOperators as it starts, so that a component that never comes up can be seen."""
        for manifest in self._manifests[chain.start : chain.stop]:
            if manifest.expected and manifest.action != "delete" and self._is_managed(manifest):
                with suppress(ApiError):  # Its own task makes the same requests, and reports them.
                    await find_component(self._ctx, manifest, openshift=self._openshift)

    async def _converge(self, manifest: Manifest) -> Issue | None:
        ctx = self._ctx
        if manifest.action == "delete":
            for ref in manifest.refs:
                await writes.delete(ctx, ref)
            return None
        clock = Clock(since=self._since.get(manifest.ref, self._now), now=self._now, timeouts=self._timeouts)
        if manifest.expected:
            component = await find_component(ctx, manifest, openshift=self._openshift)
            return judge_operator(replace(manifest, ref=component.ref), component.status, self._mode, clock)
        live = await (writes.run_job(ctx, manifest, self._status) if manifest.is_job else writes.write(ctx, manifest))
        if live is None:
            return None
        health = await ctx.inspect(live)
        if manifest.is_definition and health.verdict == "ready" and not await self._is_served(live["spec"]):
            health = Health("progressing", "NotServedYet", "it is established, and discovery does not show it yet")
            ctx.wake_after(1)
        hold = hold_of(manifest, live, self._mode)
        if hold is Hold.NOTHING and is_only_suspected(live, health):
            return None
        return judge_object(manifest, health, clock, hold)

    def _is_managed(self, manifest: Manifest) -> bool:
        return self._unmanaged.isdisjoint(map(identity, manifest.refs))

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
