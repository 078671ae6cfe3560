"""A throwaway Kubernetes control plane."""

import asyncio
import json
import signal
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from upwell.errors import SetupError
from upwell.kube import Client, KindNotServed, load_config
from upwell.local import components
from upwell.local.components import Components, Flags, starting, wait_until_listening, wait_until_ready
from upwell.local.node import Node, NodeSimulator
from upwell.local.ports import reserve_port
from upwell.local.processes import Process
from upwell.local.programs import DEFAULT_VERSION, program, version_of
from upwell.local.real import identities
from upwell.local.real.node import RealNode
from upwell.local.workspace import Workspace

_POLL_SECONDS = 0.05
_MAX_NODES = 1000
_GO_ENVIRONMENT = {"GOGC": "200"}  # Half the garbage collections, for some more memory.
_OWN_USERS = ["system:apiserver", components.CONTROLLER_MANAGER, components.SCHEDULER, components.NODE_SIMULATOR]
_OWN_GROUPS = ["system:serviceaccounts:kube-system"]
_AUDIT_POLICY_FILE = "audit-policy.json"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": [*_OWN_USERS, *identities.USERS]},
        {"level": "None", "userGroups": _OWN_GROUPS},
        {"level": "Metadata"},
    ],
}


class ControlPlane:
    """Real etcd, API server, controller manager and scheduler on loopback, with simulated nodes or a real one.

    An async context manager. Its processes and data are gone when the block ends or this process dies. While it runs,
    its methods may be called from any thread and event loop.

    `version` is a Kubernetes version; without one, an API server on this machine is taken as it is. `controllers=False`
    leaves only etcd and the API server. `crds` are installed before the garbage collector starts, so that it knows
    them at once. `audit` records requests in `audit_log`. `api_server_flags` are named without their dashes.

    `real_node=True` replaces the simulated nodes by one real kubelet, which runs containers. Everything then runs in
    namespaces with no route out, as unprivileged ids. Entering raises `CannotSeal` where the machine does not allow
    that, and another `SetupError` if a program cannot be had or does not start.
    """

    def __init__(
        self,
        *,
        version: str | None = None,
        nodes: int = 1,
        controllers: bool = True,
        crds: Iterable[Mapping[str, Any]] = (),
        audit: bool = False,
        api_server_flags: Mapping[str, str] | None = None,
        real_node: bool = False,
    ) -> None:
        if real_node and (nodes != 1 or not controllers):
            raise SetupError("real_node=True gives one node, and needs the controllers: drop nodes= and controllers=")
        if not 0 <= nodes <= _MAX_NODES:
            raise SetupError(f"a control plane cannot have {nodes} nodes: ask for 0 to {_MAX_NODES}")
        self._wanted_version = version
        self._node_count = nodes
        self.has_controllers = controllers
        self.has_real_node = real_node
        self._crds = [dict(crd) for crd in crds]
        self._audit = audit
        self._api_server_flags = dict(api_server_flags or {})
        self._programs: dict[str, Path] = {}
        self._processes: dict[str, Process] = {}
        self._started: Components | None = None
        self._node: NodeSimulator | None = None
        self._real_node: RealNode | None = None
        self.version = version or DEFAULT_VERSION
        """Once started, the version that the API server reports, such as `1.34.3`."""

    async def __aenter__(self) -> Self:
        await self._find_programs()
        async with AsyncExitStack() as stack:
            port, etcd_port, peer_port = (stack.enter_context(reserve_port()) for _ in range(3))
            self._workspace = stack.enter_context(Workspace())
            stack.callback(self._forget)
            self._started = Components(
                folder=self._workspace.folder, port=port, etcd_port=etcd_port, etcd_peer_port=peer_port
            )
            self._started.prepare()
            if self._audit:
                (self.folder / _AUDIT_POLICY_FILE).write_text(json.dumps(_AUDIT_POLICY))
            if self.has_real_node:
                node = RealNode(self._workspace, self._started, self._programs.values(), self._minor_version)
                self._real_node = await stack.enter_async_context(node)
                if self.audit_log:
                    node.share(self.folder / _AUDIT_POLICY_FILE)
                    node.share(self.audit_log, writable=True)
            await self._start_etcd()
            await self.start_api_server()
            await self._install_crds()
            if self._real_node:
                await self._real_node.start()
                await self._start_controllers()
                await self._real_node.wait_until_ready()
                await self._until_schedulable()
            elif self.has_controllers:
                await self._start_controllers()
                await self._start_nodes(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self._components.server

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig."""
        return self._components.kubeconfig

    @property
    def folder(self) -> Path:
        """The temporary folder that holds the data, the keys and each program's log."""
        return self._components.folder

    @property
    def tether(self) -> dict[str, str]:
        """Environment variables that make an operator's local clusters, data and all, end with this control plane.

        They would otherwise outlive the only objects through which they can be deleted.
        """
        return {"UPWELL_STATE_DIR": str(self.folder / "state"), "UPWELL_TETHER": str(self.kubeconfig)}

    @property
    def audit_log(self) -> Path | None:
        """The API server's record of requests, as JSON lines, leaving out the control plane's own."""
        return self.folder / "audit.log" if self._audit else None

    @property
    def node(self) -> NodeSimulator:
        """The simulator behind every node."""
        if self.has_real_node:
            raise SetupError("this control plane's node is real, and cannot be told how to behave: run a real command")
        if self._node is None:
            raise SetupError("this control plane has no nodes: start it with controllers=True")
        return self._node

    def client(self) -> Client:
        """Return a new client with the administrator's rights, to be used with `async with`."""
        return self._components.client()

    async def load_image(self, image: str | Path) -> list[str]:
        """Give the real node an image, since it can reach no registry.

        Args:
            image: An archive as `docker save` or `podman save` write it, compressed or not; or else a reference,
                which is pulled with the credentials of `docker login`.

        Returns:
            The names by which pods can ask for what was loaded.

        Raises:
            SetupError: If there is no real node, or the image cannot be read or pulled.
        """
        if self._real_node is None:
            raise SetupError("only a real node runs images: start the control plane with real_node=True")
        return await self._real_node.images.load(image)

    def allow_port(self, port: int) -> None:
        """Let the API server call `127.0.0.1:port` of this machine, as it must for a webhook that runs here.

        Without a real node it can do so anyway.

        Raises:
            SetupError: If the real node uses that port itself.
        """
        if self._real_node:
            self._real_node.allow_port(port)

    async def stop_api_server(self) -> None:
        """Kill the API server, as a crash would. Its data and its port are kept."""
        await self._processes["kube-apiserver"].stop(grace=0)

    async def start_api_server(self) -> None:
        """Start the API server unless it runs, and wait until it is ready."""
        process = self._processes.get("kube-apiserver")
        if process is None or not process.running:
            process = self._start(self._components.api_server(self._programs["kube-apiserver"], self._server_flags()))
        async with starting(process), self.client() as client:
            await self._until_listening(process, self._components.port)
            await wait_until_ready(process, client)

    async def restart_api_server(self) -> None:
        """Kill the API server and start it again. Every watch breaks; no data is lost."""
        await self.stop_api_server()
        await self.start_api_server()

    async def restart_controllers(self) -> None:
        """Restart the controller manager and the scheduler, so that they act on the present state at once.

        Left alone they take up to 30 seconds to notice a new CRD, and about as long to get over an API server outage.
        """
        if not self.has_controllers:
            return
        for name in ("kube-controller-manager", "kube-scheduler"):
            self._processes[name].send_signal(signal.SIGKILL)
            await self._processes[name].wait()
        await self._start_controllers()

    @property
    def _components(self) -> Components:
        if self._started is None:
            raise SetupError("this control plane is not running: use it inside `async with ControlPlane() as plane:`")
        return self._started

    @property
    def _minor_version(self) -> str:
        return self.version.rpartition(".")[0]

    def _forget(self) -> None:
        self._started = self._node = self._real_node = None
        self._processes.clear()

    async def _find_programs(self) -> None:
        self._programs["etcd"] = await program("etcd")
        server = self._programs["kube-apiserver"] = await program("kube-apiserver", self._wanted_version)
        self.version = await version_of(server) or self.version
        for name in ("kube-controller-manager", "kube-scheduler") if self.has_controllers else ():
            # envtest's assets hold no controllers, and conda-forge may not have their very patch release.
            beside = server.with_name(name)
            self._programs[name] = beside if beside.exists() else await program(name, self._minor_version)

    def _start(self, command: list[str]) -> Process:
        node = self._real_node
        process = node.seal.start(command) if node else self._workspace.start(command, env=_GO_ENVIRONMENT)
        self._processes[process.record.program] = process
        return process

    def _node_flags(self, name: str) -> Flags:
        return self._real_node.flags_for(name) if self._real_node else {}

    async def _until_listening(self, process: Process, port: int) -> None:
        await (self._real_node.seal.wait_until_listening if self._real_node else wait_until_listening)(process, port)

    async def _start_etcd(self) -> None:
        etcd = self._programs["etcd"]
        version = tuple(int(part) for part in (await version_of(etcd) or "0").split("."))
        flags = {"unsafe-no-fsync": "true"} if version >= (3, 4, 10) else {}
        process = self._start(self._components.etcd(etcd, {**flags, **self._node_flags("etcd")}))
        async with starting(process):
            await self._until_listening(process, self._components.etcd_port)

    def _server_flags(self) -> Flags:
        flags = dict(self._node_flags("kube-apiserver"))
        if not self.has_controllers:
            flags["disable-admission-plugins"] = "ServiceAccount"  # Nothing would create the account that pods need.
        if self._audit:
            policy = self.folder / _AUDIT_POLICY_FILE
            flags |= {"audit-policy-file": policy, "audit-log-path": self.audit_log, "audit-log-maxsize": 1_000_000}
        return flags | self._api_server_flags

    async def _install_crds(self) -> None:
        async with starting(self._processes["kube-apiserver"]), self.client() as client:
            for crd in self._crds:
                await client.create(crd)
            for spec in (crd["spec"] for crd in self._crds):
                served = [version["name"] for version in spec["versions"] if version["served"]]
                for version in served:
                    await _until_served(client, f"{spec['group']}/{version}/{spec['names']['kind']}")

    async def _start_controllers(self) -> None:
        async with self.client() as client:
            # The return of this ConfigMap shows that the new controller manager is up.
            await client.delete("v1/ConfigMap", "kube-root-ca.crt", namespace="kube-node-lease")
            name = "kube-controller-manager"
            manager = self._start(self._components.controller_manager(self._programs[name], self._node_flags(name)))
            scheduler = self._start(self._components.scheduler(self._programs["kube-scheduler"]))
            signs_of_life = [
                ("v1/ConfigMap", "kube-root-ca.crt", "kube-node-lease"),
                ("v1/ServiceAccount", "default", "default"),
            ]
            async with starting(manager):
                for kind, name, namespace in signs_of_life:
                    while await client.get(kind, name, namespace=namespace) is None:
                        manager.check()
                        await asyncio.sleep(_POLL_SECONDS)
            scheduler.check()

    async def _start_nodes(self, stack: AsyncExitStack) -> None:
        config = load_config(self._components.kubeconfig_of(components.NODE_SIMULATOR))
        client = await stack.enter_async_context(Client(config))
        nodes = [Node(f"node-{number}", version=self.version) for number in range(1, self._node_count + 1)]
        self._node = await stack.enter_async_context(NodeSimulator(client, nodes))
        await self._until_schedulable()

    async def _until_schedulable(self) -> None:
        # A pod created before the controller manager has lifted the not-ready taint would be called unschedulable.
        async with starting(self._processes["kube-controller-manager"]), self.client() as client:
            while any(node["spec"].get("taints") for node in await client.list("v1/Node")):
                self._processes["kube-controller-manager"].check()
                await asyncio.sleep(_POLL_SECONDS)


async def _until_served(client: Client, kind: str) -> None:
    while True:
        try:
            await client.resolve(kind)
        except KindNotServed:
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return
