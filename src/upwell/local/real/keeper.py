"""The processes of a `SealedNetwork`. Each holds one seal, which ends with it, and exits if a program in it does."""

import asyncio
import logging
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from upwell.errors import SetupError
from upwell.kube import ApiError, Client
from upwell.local.components import Components, write_privately
from upwell.local.processes import Process, ProcessExited, record_of
from upwell.local.real import config, identities, network
from upwell.local.real.machine import Machine
from upwell.local.real.storage import STORAGE_CLASS, provision
from upwell.local.real.tools import Tools, find_busybox, mounts_for
from upwell.local.sealed.seal import SYSTEM_PATH, Seal, run_ip
from upwell.local.workspace import Workspace

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_OWN_END = "veth0"  # The name that the kernel gives the other end of a namespace's first pair.


async def keep_network(components: Components) -> None:
    """Hold the control plane's network, which routes between the nodes."""
    busybox, volumes = await find_busybox(), network.volumes_of(components)
    volumes.source.mkdir(exist_ok=True)
    volumes.source.chmod(0o777)  # For the mapped ids. Only the user can enter the folder above it.
    for name, content in identities.api_server_files(components).items():
        write_privately(components.folder / name, content)
    with (
        Workspace() as workspace,
        Seal(workspace, [*mounts_for([busybox]), volumes], env={"PATH": SYSTEM_PATH}) as seal,
        seal.relay_in(components.port),
        seal.relay_in(components.etcd_port),
    ):
        await seal.run(busybox, "sh", "-ec", config.network_setup(config.Site("control-plane")))
        record = record_of(seal.pid, "seal", workspace.folder / "seal.log")
        write_privately(network.record_file(components), msgspec.json.encode(record))
        work = (_provide_storage(components, seal, workspace.folder), Process(record).wait())
        await next(asyncio.as_completed(work))
        raise SetupError("the network's seal has ended")


async def keep_node(components: Components, site: config.Site, version: str, images: list[str]) -> None:
    """Be one node."""
    tools, hub = await Tools.find(version), network.require_first_process(components)
    with Workspace() as workspace:
        machine = Machine(workspace, components, tools, site, mounts=[network.volumes_of(components)], sibling=hub)
        with machine.seal as seal:
            await machine.set_up_network()
            await _link(seal.pid, hub, site, tools.programs["busybox"])
            await machine.images.start()
            for reference in images:
                try:
                    await machine.images.load_reference(reference)
                except ProcessExited as error:
                    raise SetupError(f"cannot pull {reference!r}: {error.last_error}") from None
            machine.start_kubelet()
            machine.start_dns()
            machine.start_proxy()
            while True:
                workspace.check()
                await asyncio.sleep(_POLL_SECONDS)


async def _provide_storage(components: Components, seal: Seal, folder: Path) -> None:
    async with components.client() as client:
        for obj in (*identities.rbac_objects(), STORAGE_CLASS):
            await _create(client, obj)
    await provision(components, seal, folder)


async def _create(client: Client, obj: Mapping[str, Any]) -> None:
    logged = None
    while True:
        try:
            await client.apply(obj, manager="upwell")
        except ApiError as error:  # The API server starts after its network.
            if logged != (error.code, error.reason):
                logged = error.code, error.reason
                logger.warning("%s/%s is not created yet: %s", obj["kind"], obj["metadata"]["name"], error)
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return


async def _link(node: int, hub: int, site: config.Site, busybox: Path) -> None:
    far_end, far_address = f"node{site.number}", config.CONTROL_PLANE_ADDRESS
    with suppress(ProcessExited):  # The kernel takes its time to remove that of this node's last run.
        await run_ip(hub, busybox, "link", "delete", far_end)
    await run_ip(node, busybox, "link", "add", far_end, "type", "veth")
    await run_ip(node, busybox, "link", "set", far_end, "netns", str(hub))
    for pid, end, address, route, via in (
        (hub, far_end, far_address, site.pod_range, site.address),
        (node, _OWN_END, site.address, config.POD_RANGE, far_address),
    ):
        await run_ip(pid, busybox, "address", "add", f"{address}/32", "dev", end)
        await run_ip(pid, busybox, "link", "set", end, "up")
        await run_ip(pid, busybox, "route", "add", route, "via", via, "dev", end, "onlink")


def main(encoded: str, role: str, *arguments: str) -> None:
    components = msgspec.json.decode(encoded, type=Components, dec_hook=lambda _, text: Path(text))
    try:
        if role == "network":
            asyncio.run(keep_network(components))
        else:
            name, number, version, *images = arguments
            site = config.Site(name, int(number), network.machine_id(os.getpid()))
            asyncio.run(keep_node(components, site, version, images))
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
