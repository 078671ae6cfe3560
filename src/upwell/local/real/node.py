"""Starting a real node, and the seal that it shares with its control plane."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from upwell.errors import SetupError
from upwell.local.components import Components, Flags, starting
from upwell.local.real import config, identities
from upwell.local.real.machine import Machine
from upwell.local.real.storage import STORAGE_CLASS, provision
from upwell.local.real.tools import Tools, mounts_for
from upwell.local.sealed.ids import IdMap
from upwell.local.sealed.seal import write_for_seal
from upwell.local.workspace import Workspace

_POLL_SECONDS = 0.05
_KUBE_PROXY_HEALTH_PORT = 10256


class RealNode:
    """An async context manager. Entering makes the seal, in which the control plane's `programs` can then run.

    `start` follows once the API server is up.
    """

    def __init__(self, workspace: Workspace, components: Components, programs: Iterable[Path], version: str) -> None:
        self._workspace = workspace
        self._components = components
        self._programs = list(programs)
        self._version = version
        self._allowed_ports: set[int] = set()

    async def __aenter__(self) -> Self:
        IdMap.for_this_user()  # Refuses before anything is downloaded.
        tools, mounts = await Tools.find(self._version), mounts_for(self._programs)
        self._machine = Machine(self._workspace, self._components, tools, config.Site(), mounts=mounts)
        write_for_seal(self._machine.keys, identities.control_plane_files(self._components))
        async with AsyncExitStack() as stack:
            self.seal, self.images = stack.enter_context(self._machine.seal), self._machine.images
            await self._machine.set_up_network()
            stack.enter_context(self.seal.relay_in(self._components.port))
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
            "kube-apiserver": identities.api_server_flags(self._components.folder),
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
        (self._machine.keys / file.name).hardlink_to(file)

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
        self._kubelet, self._dns = self._machine.start_kubelet(), self._machine.start_dns()
        provisioner = provision(self._components, self.seal, self._workspace.folder)
        self._stack.push_async_callback(_cancel, asyncio.create_task(provisioner, name="local-path"))

    async def wait_until_ready(self) -> None:
        """Wait until the node is Ready, and Services work."""
        async with starting(self._kubelet), self._components.client() as client:
            while not _is_ready(await client.get("v1/Node", config.NODE_NAME)):
                self._kubelet.check()
                await asyncio.sleep(_POLL_SECONDS)
        proxy = self._machine.start_proxy()
        async with starting(proxy):
            await self.seal.wait_until_listening(proxy, _KUBE_PROXY_HEALTH_PORT)
        self._dns.check()


def _is_ready(node: Mapping[str, Any] | None) -> bool:
    conditions = node["status"].get("conditions", ()) if node else ()
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
