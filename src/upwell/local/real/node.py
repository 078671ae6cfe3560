"""Starting a real node, and the seal that it shares with its control plane."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from upwell.errors import SetupError
from upwell.kube import Client, load_config
from upwell.local.components import Components, Flags, starting
from upwell.local.real import config, identities
from upwell.local.real.images import Images
from upwell.local.real.storage import STORAGE_CLASS, Provisioner
from upwell.local.real.tools import Tools, mounts_for
from upwell.local.sealed.ids import IdMap
from upwell.local.sealed.seal import Mount, Seal, write_for_seal
from upwell.local.workspace import Workspace

_POLL_SECONDS = 0.05
_KUBE_PROXY_HEALTH_PORT = 10256


class RealNode:
    """An async context manager. Entering makes the seal, in which the control plane's `programs` can then run.

    `start` follows once the API server is up. The seal shows `keys` at the control plane's own folder, so that command
    lines are the same inside.
    """

    def __init__(self, workspace: Workspace, components: Components, programs: Iterable[Path], version: str) -> None:
        self._workspace = workspace
        self._components = components
        self._programs = list(programs)
        self._version = version
        self._keys = workspace.folder / "node" / "keys"
        self._etc = workspace.folder / "node" / "etc"
        self._allowed_ports: set[int] = set()

    async def __aenter__(self) -> Self:
        IdMap.for_this_user()  # Refuses before anything is downloaded.
        self._tools = await Tools.find(self._version)
        folder = self._components.folder
        write_for_seal(self._keys, identities.key_files(self._components))
        write_for_seal(self._etc, {name: text.encode() for name, text in config.etc_files(folder).items()})
        mounts = [
            *mounts_for([*self._programs, *self._tools.programs.values(), self._tools.cni]),
            Mount(self._keys, folder, writable=True),  # For `share`. The folder's mode lets nothing else be written.
            Mount(self._etc, Path("/etc")),
            Mount(self._tools.cni, Path("/opt/cni/bin")),
            Mount(Path("/sys/fs/cgroup")),
        ]
        async with AsyncExitStack() as stack:
            self.seal = stack.enter_context(Seal(self._workspace, mounts, env=self._tools.environment))
            await self.seal.run(self._tools.programs["busybox"], "sh", "-ec", config.NETWORK_SETUP)
            stack.enter_context(self.seal.relay_in(self._components.port))
            self.images = Images(self.seal, self._tools, self._etc / "containerd" / "certs.d")
            self._runtime = asyncio.create_task(self.images.start())  # Beside the API server's start.
            stack.push_async_callback(_cancel, self._runtime)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    def flags_for(self, program: str) -> Flags:
        """Return what a program of the control plane is told differently when its node is real."""
        flags: dict[str, Flags] = {
            "etcd": {"data-dir": "/var/lib/etcd"},
            "kube-apiserver": {
                **identities.api_server_flags(self._components.folder),
                "bind-address": "0.0.0.0",  # Of the sealed network, where pods call it.
                "advertise-address": config.NODE_ADDRESS,
                "service-cluster-ip-range": config.SERVICE_RANGE,
                "endpoint-reconciler-type": "master-count",
                "enable-admission-plugins": "NodeRestriction,OwnerReferencesPermissionEnforcement",
            },
            "kube-controller-manager": {
                "use-service-account-credentials": "true",
                "flex-volume-plugin-dir": "/var/lib/volume-plugins",
            },
        }
        return flags[program]

    def share(self, file: Path, *, writable: bool = False) -> None:
        """Show a file of the control plane's folder inside too."""
        file.touch()
        file.chmod(0o666 if writable else 0o644)
        (self._keys / file.name).hardlink_to(file)

    def allow_port(self, port: int) -> None:
        """Make a loopback port inside lead to the machine's."""
        if port not in self._allowed_ports:
            try:
                self._stack.enter_context(self.seal.relay_out(port))
            except (OSError, OverflowError) as error:
                raise SetupError(f"the node cannot pass port {port} on ({error}): choose another") from None
            self._allowed_ports.add(port)

    async def start(self) -> None:
        """Start the kubelet and its helpers."""
        async with self._components.client() as client:
            for obj in (*identities.rbac_objects(), STORAGE_CLASS):
                await client.create(obj)
        await self._runtime
        tools, folder = self._tools.programs, self._components.folder
        kubeconfig = folder / identities.kubeconfig_name(identities.KUBELET)
        flags = ["--config=/etc/kubelet.json", f"--kubeconfig={kubeconfig}", f"--node-ip={config.NODE_ADDRESS}"]
        self._kubelet = self.seal.start([tools["kubelet"], *flags])
        self._dns = self.seal.start([tools["coredns"], "-conf", "/etc/Corefile"])
        client = Client(load_config(self._keys / identities.kubeconfig_name(identities.PROVISIONER)))
        provisioner = Provisioner(await self._stack.enter_async_context(client), self.seal)
        self._stack.push_async_callback(_cancel, asyncio.create_task(provisioner.run(), name="local-path"))

    async def wait_until_ready(self) -> None:
        """Wait until the node is Ready, and Services work."""
        async with starting(self._kubelet), self._components.client() as client:
            while not _is_ready(await client.get("v1/Node", config.NODE_NAME)):
                self._kubelet.check()
                await asyncio.sleep(_POLL_SECONDS)
        # Only now, since it would back off for seconds while its Node is missing.
        proxy = self.seal.start([self._tools.programs["kube-proxy"], "--config=/etc/kube-proxy.json"])
        async with starting(proxy):
            await self.seal.wait_until_listening(proxy, _KUBE_PROXY_HEALTH_PORT)
        self._dns.check()


def _is_ready(node: Mapping[str, Any] | None) -> bool:
    conditions = node["status"].get("conditions", ()) if node else ()
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
