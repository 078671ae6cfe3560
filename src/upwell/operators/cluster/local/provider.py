"""The phases of a cluster that is made of local processes."""

import time
from collections.abc import Iterator
from pathlib import Path

from upwell import CannotSeal, Cause, Context, Failure, Stalled, Waiting
from upwell.local import ProgramNotFound, SealedNetwork, is_port_free, program
from upwell.operators.cluster.kinds import (
    CLUSTER_NAME_LABEL,
    INITIALIZED,
    MAX_LABEL_LENGTH,
    BackupInfo,
    Cluster,
    full_name,
    kubeconfig_secret,
    pending_restore,
)
from upwell.operators.cluster.local import backups
from upwell.operators.cluster.local.fleet import Member, fleet
from upwell.operators.cluster.local.plane import API_SERVER, ETCD, Plane
from upwell.operators.cluster.local.preflight import objection
from upwell.operators.cluster.local.state import Group, Refusal, Settings
from upwell.operators.cluster.observation import INITIALIZING, OUTDATED, ROLLING, UNHEALTHY, Gap, Observation
from upwell.operators.cluster.provider import Problem, Provider
from upwell.operators.cluster.versions import wanted_release

HOST = "127.0.0.1"
MAX_NODES = 100
MAX_REAL_NODES = 10
# The server runs with the operator's rights on its host, so no flag may name a file, an address or a way in.
ALLOWED_FLAGS = (
    "disable-admission-plugins",
    "enable-admission-plugins",
    "event-ttl",
    "feature-gates",
    "max-mutating-requests-inflight",
    "max-requests-inflight",
    "request-timeout",
    "runtime-config",
    "v",
)
_LOOK_AGAIN = 5  # The plane's watcher wakes the Cluster sooner; this keeps the message fresh.


class LocalProvider(Provider):
    def __init__(self, cluster: Cluster, ctx: Context) -> None:
        super().__init__(cluster, ctx)
        self.progress_deadline = 600 if cluster.spec.real_nodes else 120
        self._fleet = ctx.service(fleet)
        self._member: Member | None = None
        self._program = Path()
        control_plane = cluster.spec.control_plane_configuration
        self._port = control_plane.endpoint.port if control_plane.endpoint else None
        self._wanted = Settings(version=wanted_release(cluster.spec), flags=control_plane.api_server_extra_args)

    @staticmethod
    def problems(cluster: Cluster) -> Iterator[Problem]:
        spec, path = cluster.spec, "spec.controlPlaneConfiguration"
        control_plane, groups = spec.control_plane_configuration, spec.worker_node_group_configurations
        if control_plane.count != 1 and control_plane.count % 2:
            yield f"{path}.count", f"the provider local runs 1 API server, not {control_plane.count}"
        if control_plane.endpoint and control_plane.endpoint.host != HOST:
            yield f"{path}.endpoint.host", f"the provider local listens on {HOST} only"
        for flag in control_plane.api_server_extra_args:
            if flag not in ALLOWED_FLAGS and not flag.startswith("-"):
                yield f"{path}.apiServerExtraArgs", f"{flag!r} is not allowed; choose from {', '.join(ALLOWED_FLAGS)}"
        limit, what = (MAX_REAL_NODES, "real nodes") if spec.real_nodes else (MAX_NODES, "nodes")
        if (nodes := sum(group.count for group in groups)) > limit:
            yield "spec.workerNodeGroupConfigurations", f"the provider local has at most {limit} {what}, not {nodes}"
        for_capi = {
            "spec.datacenterRef": spec.datacenter_ref,
            "spec.clusterNetwork": spec.cluster_network,
            f"{path}.machineGroupRef": control_plane.machine_group_ref,
        }
        for index, group in enumerate(groups):
            path = f"spec.workerNodeGroupConfigurations[{index}]"
            for_capi[f"{path}.machineGroupRef"] = group.machine_group_ref
            if group.images and not spec.real_nodes:
                yield f"{path}.images", "simulated nodes run no image; set `realNodes: true`, or remove it"
            if len(name := f"{full_name(cluster, group)}-{group.count}") > MAX_LABEL_LENGTH:
                yield f"{path}.name", f"the node {name} would have over 63 characters; shorten it"
        yield from (
            (path, "this is for `provider: capi`; set that, or remove it") for path in for_capi if for_capi[path]
        )

    async def observe(self) -> None:
        folder, member = self._fleet.folder(self.cluster), self._fleet.find(self.cluster)
        if member and member.plane.state.restoring:
            await backups.finish_restore(member.plane)
        if member and not folder.has_data and self.cluster.spec.restore_from not in (None, member.plane.state.restored):
            self._member = member  # Nothing is started until the backup is in place.
            return
        has_served = self.cluster.status.is_true(INITIALIZED) or (member and member.plane.state.settings)
        if (has_served or folder.has_data) and not (folder.has_data and folder.has_state):
            self.ctx.wake_after(30)  # Nothing tells of a folder that is put back.
            what = "etcd's data" if folder.has_state else "the cluster's state"
            raise Stalled(
                "StateMissing",
                f"{what} is missing from {folder.path}, and no empty cluster is started in its place; "
                "restore the folder, correct UPWELL_STATE_DIR, or delete the Cluster",
            )
        if member:
            await member.plane.revive()
            await member.workers.observe()
        self._member = member

    def observation(self) -> Observation:
        groups = self._groups()
        if self._member is None:
            gap = Gap(OUTDATED, "nothing has been started yet")
            return Observation(initialized=False, control_plane=gap, workers=gap if groups else None)
        plane, state = self._member.plane, self._member.plane.state
        newest = state.trial or state.settings
        return Observation(
            initialized=plane.probe.healthy,
            control_plane=self._control_plane_gap(plane),
            workers=self._member.workers.gap(groups),
            # After a restore, the version in the status is no longer that of the data.
            version=plane.probe.version or (state.settings.version if state.settings else None),
            heading_for=newest.version if newest else None,
            worker_versions={group.name: group.version for group in state.groups},
            endpoint=plane.components.server,
            backups=[
                BackupInfo(name=each.name, kubernetes_version=each.settings.version, time=each.time)
                for each in state.backups
            ],
            restored_from=state.restored,
        )

    async def resolve(self) -> None:
        try:
            self._program = await program(API_SERVER, self._wanted.version)
            if self.cluster.spec.real_nodes:
                await self._prepare_nodes()
        except ProgramNotFound as error:
            raise Stalled("BundleNotFoundForCluster", str(error)) from None
        except CannotSeal as error:
            raise Failure("CannotSeal", str(error)) from None
        await program(ETCD)

    async def preflight(self) -> None:
        plane = self._member.plane if self._member else None
        port = plane.state.port if plane else self._port
        if port and not (plane.has_port() if plane else is_port_free(port)):
            message = f"cannot listen on {HOST}:{port}: another program holds that port, or it is a privileged one"
            raise Failure("UnavailableControlPlaneIP", message)
        state = plane.state if plane else None
        if state and self._wanted in (state.settings, state.trial, state.refusal and state.refusal.settings):
            return  # A real start has said more than this could.
        if exited := await objection(self._program, self._wanted.flags):
            message = f"Kubernetes {self._wanted.version} refuses apiServerExtraArgs: {exited.last_error}"
            raise Stalled("ControlPlaneConfigInvalid", message)

    async def apply_control_plane(self) -> None:
        self._member = self._member or self._fleet.create(self.cluster, self._port)
        plane, state = self._member.plane, self._member.plane.state
        await self._restore_if_asked(self._member)
        if refusal := state.refusal:
            if refusal.settings == self._wanted and (refusal.retry_at is None or time.time() < refusal.retry_at):
                raise _refused(refusal, state.settings)
            state.refusal = None
            plane.save()
        if self._wanted != (state.trial or state.settings):
            if state.settings and not state.trial and state.settings.version != self._wanted.version:
                await backups.back_up(plane, state.settings)
            await plane.try_settings(self._wanted, self._program)
        for name in (ETCD, API_SERVER):
            if fault := plane.daemons[name].fault:
                raise fault.with_traceback(None)
        if state.trial:
            gap = _starting(plane, state.trial)
            raise Waiting(gap.reason, gap.message, after=_LOOK_AGAIN, keep_failure=True)

    async def provide_kubeconfig(self) -> None:
        assert self._member is not None
        metadata = {"name": kubeconfig_secret(self.cluster), "labels": {CLUSTER_NAME_LABEL: self.cluster.metadata.name}}
        await self.ctx.apply(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": metadata,
                "type": "cluster.x-k8s.io/secret",
                "stringData": {"value": self._member.plane.components.kubeconfig.read_text()},
            }
        )

    async def apply_workers(self) -> None:
        assert self._member is not None
        await self._member.workers.apply(self._groups(), self._wanted.version)

    async def delete(self) -> None:
        await self._fleet.destroy(self.cluster)
        await self.ctx.prune()

    async def _prepare_nodes(self) -> None:
        in_use = {group.version for group in self._member.plane.state.groups} if self._member else set()
        for version in ({group.version for group in self._groups()} or {self._wanted.version}) - in_use:
            await SealedNetwork.prepare(version)

    async def _restore_if_asked(self, member: Member) -> None:
        plane = member.plane
        if name := pending_restore(self.cluster):
            await member.workers.close()
            await backups.restore(plane, name)
            await plane.revive()
        elif plane.state.restored and not self.cluster.spec.restore_from:
            plane.state.restored = None
            plane.save()

    def _control_plane_gap(self, plane: Plane) -> Gap | None:
        state, probe = plane.state, plane.probe
        if self._wanted != (state.trial or state.settings) or self.cluster.spec.restore_from != state.restored:
            return Gap(OUTDATED, "this spec is not applied to the API server yet")
        if state.trial:
            return _starting(plane, state.trial)
        if down := [name for name in (ETCD, API_SERVER) if not plane.daemons[name].running]:
            return Gap(UNHEALTHY, f"{down[0]} is not running", look_again=_LOOK_AGAIN)
        # A cluster at rest is forgiven a missed check or two. A new spec is not ready without a good one.
        at_rest = self.cluster.status.reconciled_generation == self.cluster.metadata.generation
        if probe.trouble and not (at_rest and probe.healthy):
            return Gap(UNHEALTHY, probe.trouble, look_again=_LOOK_AGAIN)
        if probe.version != self._wanted.version:
            return Gap(ROLLING, f"the API server reports {probe.version}, not {self._wanted.version}")
        return None

    def _groups(self) -> list[Group]:
        return [
            Group(
                name=group.name,
                nodes=[f"{full_name(self.cluster, group)}-{n + 1}" for n in range(min(group.count, MAX_NODES))],
                version=wanted_release(self.cluster.spec, group),
                labels=group.labels,
                taints=group.taints or [],
                images=group.images or [],
            )
            for group in self.cluster.spec.worker_node_group_configurations
        ]


def _starting(plane: Plane, trial: Settings) -> Gap:
    reason = ROLLING if plane.state.settings else INITIALIZING
    return Gap(reason, f"{API_SERVER} {trial.version} is starting: {plane.probe.trouble or 'it is ready'}")


def _refused(refusal: Refusal, good: Settings | None) -> Failure:
    final = refusal.retry_at is None
    message = refusal.message + (f"; {good.version} was started again as it was" if good else "")
    return (Stalled if final else Failure)(
        "ControlPlaneReconciliationError",
        f"the API server did not start with this spec: {message}",
        causes=[Cause(reason="ProcessExited", message=message, terminal=final)],
    )
