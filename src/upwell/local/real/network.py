"""Several real nodes, each in a seal and a process of its own, which outlive the program that starts them."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from upwell.errors import SetupError
from upwell.local.components import Components
from upwell.local.processes import Process, ProcessRecord
from upwell.local.real import identities
from upwell.local.real.storage import VOLUMES
from upwell.local.real.tools import Tools
from upwell.local.sealed.seal import SYSTEM_PATH, Mount, Seal, network_entrance
from upwell.local.workspace import Workspace
from upwell.objects.fields import maps_at, text_at

_KEEPER = "upwell.local.real.keeper"
_POLL_SECONDS = 0.05


class SealedNetwork:
    """A network with no route out, for the control plane of `components` and for real nodes that are linked to it.

    It gives command lines, for the caller to run with its own environment and to keep running. `command()` comes
    first. When that process ends the network is lost: end all that ran in it, and start again.

    Example:
        ```python
        import os

        from upwell.local import Components, Process, SealedNetwork


        async def start_first_node(components: Components) -> Process:
            network = SealedNetwork(components)
            await network.prepare("1.34")
            keeper = Process.start(network.command(), log=components.folder / "network.log", env=os.environ)
            await network.wait_until_up(keeper)
            command = network.node_command("first", 1, "1.34")
            return Process.start(command, log=components.folder / "first.log", env=os.environ)
        ```
    """

    def __init__(self, components: Components) -> None:
        self._components = components

    @staticmethod
    async def prepare(version: str) -> None:
        """Fetch what a node of this Kubernetes version needs. Raises `CannotSeal` if none can run on this machine."""
        with Workspace() as workspace, Seal(workspace, env={}):
            pass
        await Tools.find(version)

    def command(self) -> list[str]:
        """Return the command that holds the network, relays etcd's and the API server's ports, and provides volumes."""
        return self._keeper("network")

    def node_command(self, name: str, number: int, version: str, images: Sequence[str] = ()) -> list[str]:
        """Return the command that is one node, with `images` pulled for it. Its `number` is its own, from 1 to 255."""
        return self._keeper("node", name, str(number), version, *images)

    async def wait_until_up(self, keeper: Process) -> None:
        """Wait until programs can enter. Raises `ProcessExited` if `keeper`, which runs `command()`, ends first."""
        while first_process(self._components) is None:
            keeper.check()
            await asyncio.sleep(_POLL_SECONDS)

    def inside(self, command: Sequence[str]) -> list[str]:
        """Return `command` as it runs in the network, with the user's files. Raises `SetupError` if that is down."""
        return [*network_entrance(require_first_process(self._components)), *command]

    def api_server_flags(self) -> dict[str, str]:
        """Return what the API server must be told. They are safe only `inside`."""
        # Only nodes run kube-proxy, so a webhook is called at its pod.
        return identities.api_server_flags(self._components.folder) | {"enable-aggregator-routing": "true"}

    @staticmethod
    def is_ready(node: Mapping[str, Any], process: Process) -> bool:
        """Whether this very `process` of `node_command` has reported its Node ready, and not one before it."""
        conditions = {each.get("type"): each.get("status") for each in maps_at(node, "status", "conditions")}
        is_its = text_at(node, "status", "nodeInfo", "machineID") == machine_id(process.pid)
        return is_its and conditions.get("Ready") == "True" and process.running

    async def remove_volumes(self) -> None:
        """Delete what pods have stored. It belongs to the mapped ids, so the user cannot."""
        volumes = volumes_of(self._components)
        if volumes.source.exists():
            with Workspace() as workspace, Seal(workspace, [volumes], env={"PATH": SYSTEM_PATH}) as seal:
                await seal.run("find", VOLUMES, "-mindepth", "1", "-delete")

    def _keeper(self, *arguments: str) -> list[str]:
        components = msgspec.json.encode(self._components, enc_hook=str).decode()
        return [sys.executable, "-P", "-m", _KEEPER, components, *arguments]


def volumes_of(components: Components) -> Mount:
    """Return the folder that every node mounts, so that a claim follows its pod."""
    return Mount(components.folder / "volumes", VOLUMES, writable=True)


def machine_id(pid: int) -> str:
    return f"{pid:032x}"


def record_file(components: Components) -> Path:
    """Return where the first process of the network's seal is recorded."""
    return components.folder / "network.json"


def first_process(components: Components) -> int | None:
    """Return the pid by which the network is entered, while it is up."""
    try:
        process = Process(msgspec.json.decode(record_file(components).read_bytes(), type=ProcessRecord))
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return process.pid if process.running else None


def require_first_process(components: Components) -> int:
    if pid := first_process(components):
        return pid
    raise SetupError("the cluster's sealed network is down")
