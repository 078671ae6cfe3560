"""Reading and applying a Cluster's Cluster API objects."""

from collections.abc import Iterator
from itertools import filterfalse

from upwell import Cause, Context, Failure, KindNotServed, ObjectRef, Waiting, cause_of, controller_of
from upwell.operators._shared import Object, dig, some_of
from upwell.operators.cluster.capi import manifests, readiness
from upwell.operators.cluster.kinds import (
    CLUSTER_NAME_LABEL,
    INFRASTRUCTURE_GROUP,
    MAX_LABEL_LENGTH,
    Cluster,
    InfrastructureRef,
    WorkerGroup,
    full_name,
    kubeconfig_secret,
)
from upwell.operators.cluster.observation import SCALING_DOWN, Gap, Observation, first_gap
from upwell.operators.cluster.provider import Problem, Provider
from upwell.operators.cluster.versions import Version

_DATACENTER = "spec.datacenterRef"


class CapiProvider(Provider):
    progress_deadline = 1800

    def __init__(self, cluster: Cluster, ctx: Context) -> None:
        super().__init__(cluster, ctx)
        self._live: dict[tuple[str, str], Object] = {}
        self._applied: set[tuple[str, str]] = set()
        self._machines: list[Object] = []
        self._referenced: dict[str, Object] = {}
        self._has_secret = False

    @staticmethod
    def problems(cluster: Cluster) -> Iterator[Problem]:
        for path, ref in _references(cluster).items():
            if ref is None:
                yield path, "the provider capi needs it; give the kind and name of an infrastructure object"
            elif ref.api_group != INFRASTRUCTURE_GROUP:
                yield f"{path}.apiGroup", f"infrastructure objects are in {INFRASTRUCTURE_GROUP}, not {ref.api_group!r}"
            elif not (ref.kind.isascii() and ref.kind.isalnum()):
                yield f"{path}.kind", f"{ref.kind!r} is not a kind, such as DockerCluster"
        for_local = {"spec.realNodes": cluster.spec.real_nodes, "spec.restoreFrom": cluster.spec.restore_from}
        for index, group in enumerate(cluster.spec.worker_node_group_configurations):
            path = f"spec.workerNodeGroupConfigurations[{index}]"
            for_local[f"{path}.images"] = bool(group.images)
            for label in filterfalse(manifests.can_reach_nodes, group.labels):
                yield f"{path}.labels", f"no kubelet starts with {label}; use a prefix such as node.kubernetes.io/"
            if len(name := full_name(cluster, group)) > MAX_LABEL_LENGTH:
                yield f"{path}.name", f"{name} has over 63 characters; shorten it"
        yield from ((path, "this is for `provider: local`; remove it") for path in for_local if for_local[path])

    async def observe(self) -> None:
        for kind in manifests.APPLIED_KINDS:
            self._live |= {_key(obj): obj for obj in await self._labelled(kind) if self._is_ours(obj)}
        self._machines = await self._labelled(manifests.MACHINE)
        if readiness.is_initialized(self._control_plane):
            self._has_secret = await self._secret_exists()

    def observation(self) -> Observation:
        live, capi_cluster = self._control_plane, self._live.get(("Cluster", self.cluster.metadata.name))
        wanted = manifests.control_plane(self.cluster, live)
        machines = [each for each in self._machines if manifests.CONTROL_PLANE_LABEL in _labels(each)]
        gap: Gap | None = readiness.not_applied(wanted)
        if live and self._is_applied(wanted):
            reconciled, infrastructure = self.cluster.status.reconciled_generation, self._referenced.get(_DATACENTER)
            at_rest = reconciled == self.cluster.metadata.generation
            gap = readiness.control_plane_gap(capi_cluster, live, machines, infrastructure, at_rest=at_rest)
            if gap and reconciled is None and self._has_secret and readiness.lacks_cni(gap, live, machines):
                gap = readiness.waiting_for_cni(gap, kubeconfig_secret(self.cluster))
        running = Version.reported(dig(live, "status", "version"))
        return Observation(
            initialized=readiness.is_initialized(live),
            control_plane=gap,
            workers=first_gap(list(self._worker_gaps())),
            version=str(running) if running else None,
            heading_for=dig(live, "spec", "version"),
            worker_versions={
                name.removeprefix(f"{self.cluster.metadata.name}-"): str(version)
                for name, deployment in self._deployments().items()
                if (version := Version.reported(dig(deployment, "spec", "template", "spec", "version")))
            },
            endpoint=_url(dig(capi_cluster, "spec", "controlPlaneEndpoint") or {}),
            has_kubeconfig=self._has_secret,
        )

    async def resolve(self) -> None:
        for kind in (*manifests.APPLIED_KINDS, manifests.MACHINE):
            try:
                await self.ctx.api.resolve(kind)
            except KindNotServed:
                message = f"the API server does not serve {kind}; install Cluster API, with its kubeadm providers"
                raise Failure("MissingDependentObjects", message) from None
        references = _references(self.cluster).items()
        missing = [cause for path, ref in references if ref and (cause := await self._misses(path, ref))]
        if missing:
            message = some_of([cause.message for cause in missing], limit=1)
            raise Failure("MissingDependentObjects", message, causes=missing)

    async def apply_control_plane(self) -> None:
        await self._apply(manifests.capi_cluster(self.cluster))
        # Cluster API 1.11 and 1.12 make their Cluster its controller, and go no further if it has another.
        await self._apply(manifests.control_plane(self.cluster, self._control_plane), owned=False)

    async def provide_kubeconfig(self) -> None:
        if not await self._secret_exists():
            name = kubeconfig_secret(self.cluster)
            raise Waiting("KubeconfigNotWritten", f"Cluster API has not written Secret/{name} yet")

    async def apply_workers(self) -> None:
        await self.ctx.gather(*map(self._apply_group, self.cluster.spec.worker_node_group_configurations))
        await self.ctx.prune()

    async def delete(self) -> None:
        if "orphan" in self.cluster.metadata.finalizers:
            raise Waiting("Deleting", "the garbage collector is orphaning Cluster API's objects", after=1)
        # Cluster API takes a cluster apart in the right order, for which it needs the other objects to the end.
        capi_clusters = await self._labelled(manifests.CLUSTER)
        for capi_cluster in filter(self._is_ours, capi_clusters):
            if not dig(capi_cluster, "metadata", "deletionTimestamp"):
                await self.ctx.api.delete(capi_cluster)
            finalizers = dig(capi_cluster, "metadata", "finalizers")
            held = f", and is held by {', '.join(finalizers)}" if finalizers else ""
            raise Waiting("Deleting", f"Cluster API's {ObjectRef.of(capi_cluster)} is being deleted{held}")
        # Cluster API has deleted it, if it ran. An orphaned Cluster of Cluster API keeps it.
        if not any(each["metadata"]["name"] == self.cluster.metadata.name for each in capi_clusters):
            for control_plane in filter(self._is_ours, await self._labelled(manifests.CONTROL_PLANE)):
                await self.ctx.api.delete(control_plane)
        await self.ctx.prune()

    @property
    def _control_plane(self) -> Object | None:
        return self._live.get(("KubeadmControlPlane", self.cluster.metadata.name))

    async def _secret_exists(self) -> bool:
        return bool(dig(await self.ctx.get("v1/Secret", kubeconfig_secret(self.cluster)), "data", "value"))

    async def _labelled(self, kind: str) -> list[Object]:
        if len(self.cluster.metadata.name) > MAX_LABEL_LENGTH:
            return []  # No label can hold this name, so nothing was ever applied.
        try:
            return await self.ctx.list(kind, labels={CLUSTER_NAME_LABEL: self.cluster.metadata.name})
        except KindNotServed:
            return []  # Then none exist. That Cluster API is missing is for `resolve` to say.

    def _is_ours(self, obj: Object) -> bool:
        controller, name = controller_of(obj), self.cluster.metadata.name
        if controller is None:
            return False
        if controller.uid == dig(self._live.get(("Cluster", name)), "metadata", "uid"):
            return _key(obj) == ("KubeadmControlPlane", name)
        return controller.uid == self.cluster.metadata.uid and not controller.is_copy

    def _is_applied(self, wanted: Object) -> bool:
        return _key(wanted) in self._applied or readiness.has_settings_of(self._live.get(_key(wanted)), wanted)

    async def _apply(self, wanted: Object, *, owned: bool = True) -> None:
        # Cluster API reports machines that come and go as unhealthy, which the library would take for failures.
        applied = await self.ctx.apply(wanted, judge=False, owned=owned, adopt=False if owned else self._is_ours)
        self._live[_key(applied)] = applied
        self._applied.add(_key(applied))

    async def _apply_group(self, group: WorkerGroup) -> None:
        template, deployment = self._group_manifests(group)
        await self._apply(template)
        await self._apply(deployment)
        if readiness.deployment_gap(self._live[_key(deployment)], []):
            # Until its machines are gone, the old MachineSet may need its template to replace one.
            for key, live in list(self._live.items()):
                is_earlier = key[0] == template["kind"] and key not in self._applied
                if is_earlier and manifests.is_template_of(self.cluster, group, key[1]):
                    await self._apply(manifests.kept_template(self.cluster, live))

    def _group_manifests(self, group: WorkerGroup) -> tuple[Object, Object]:
        """Return a group's KubeadmConfigTemplate and MachineDeployment."""
        live = self._deployments().get(full_name(self.cluster, group))
        in_use = dig(live, "spec", "template", "spec", "bootstrap", "configRef", "name")
        name = manifests.template_name(self.cluster, group, in_use, self._live.get(("KubeadmConfigTemplate", in_use)))
        return manifests.config_template(self.cluster, group, name), manifests.deployment(self.cluster, group, name)

    def _deployments(self) -> dict[str, Object]:
        return {name: obj for (kind, name), obj in self._live.items() if kind == "MachineDeployment"}

    def _worker_gaps(self) -> Iterator[Gap]:
        deployments = self._deployments()
        for group in self.cluster.spec.worker_node_group_configurations:
            name = full_name(self.cluster, group)
            live = deployments.pop(name, None)
            wanted = reversed(self._group_manifests(group))
            machines = [each for each in self._machines if _labels(each).get(manifests.DEPLOYMENT_LABEL) == name]
            if behind := [manifest for manifest in wanted if not self._is_applied(manifest)]:
                yield readiness.not_applied(behind[0])
            elif live and (gap := readiness.deployment_gap(live, machines)):
                yield gap
        for dropped in deployments.values():
            # Pruning a child wakes nobody.
            yield Gap(SCALING_DOWN, f"{ObjectRef.of(dropped)} is no longer in the spec, and still exists", look_again=1)

    async def _misses(self, path: str, ref: InfrastructureRef) -> Cause | None:
        try:
            resource = await self.ctx.api.find(f"{ref.kind}.{ref.api_group}")
        except KindNotServed as error:
            return cause_of(error)
        if resource.kind != ref.kind:  # Discovery is as lenient as kubectl, and Cluster API is not.
            return Cause(reason="KindNotServed", message=f"{path}.kind must be spelt {resource.kind}", terminal=False)
        if found := await self.ctx.get(f"{resource.api_version}/{ref.kind}", ref.name):
            self._referenced[path] = found
            return None
        namespace = self.cluster.metadata.namespace
        where = ObjectRef(api_version=resource.api_version, kind=ref.kind, namespace=namespace, name=ref.name)
        message = f"{where}, which {path} names, does not exist; create it"
        return Cause(object=where, reason="NotFound", message=message, terminal=False)


def _references(cluster: Cluster) -> dict[str, InfrastructureRef | None]:
    groups = enumerate(cluster.spec.worker_node_group_configurations)
    return {
        _DATACENTER: cluster.spec.datacenter_ref,
        "spec.controlPlaneConfiguration.machineGroupRef": cluster.spec.control_plane_configuration.machine_group_ref,
        **{f"spec.workerNodeGroupConfigurations[{i}].machineGroupRef": group.machine_group_ref for i, group in groups},
    }


def _key(obj: Object) -> tuple[str, str]:
    return obj["kind"], obj["metadata"]["name"]


def _labels(obj: Object) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def _url(endpoint: Object) -> str | None:
    host = endpoint.get("host")
    port = endpoint.get("port") or manifests.DEFAULT_PORT
    return host and (f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}")
