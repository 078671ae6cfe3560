"""A node waits for containerd for as long as that runs, and no longer."""

import dataclasses
import shlex

import pytest

from upwell.local import ProcessExited
from upwell.local.components import Components
from upwell.local.programs import DEFAULT_VERSION
from upwell.local.real import config
from upwell.local.real.machine import Machine
from upwell.local.real.tools import Tools, mounts_for
from upwell.local.sealed.seal import write_for_seal
from upwell.local.workspace import Workspace

pytestmark = [pytest.mark.real_node, pytest.mark.usefixtures("cluster")]


async def start_with(**scripts):
    """Start containerd in a seal, with shell scripts in place of programs, and return the images that it has."""
    real = await Tools.find(DEFAULT_VERSION)
    with Workspace() as workspace:
        folder = workspace.folder / "bin"
        for name, script in scripts.items():
            write_for_seal(
                folder, {name: f"#!/bin/sh\nREAL={shlex.quote(str(real.programs[name]))}\n{script}".encode()}
            )
            (folder / name).chmod(0o755)
        tools = dataclasses.replace(real, programs=real.programs | {name: folder / name for name in scripts})
        components = Components(folder=workspace.folder / "plane", port=1, etcd_port=2, etcd_peer_port=3)
        components.prepare()
        machine = Machine(workspace, components, tools, config.Site(), mounts=mounts_for(real.programs.values()))
        with machine.seal as seal:
            await machine.set_up_network()
            await machine.images.start()
            return await seal.run(real.programs["ctr"], "--namespace=k8s.io", "images", "list", "--quiet")


async def test_a_socket_that_refuses_at_first_is_tried_again():
    # A plain file refuses a connection, as a socket does between bind and listen.
    images = await start_with(
        containerd=f"""
            mkdir -p /run/containerd && touch {config.CONTAINERD_SOCKET}
            until [ -e /tmp/refused ]; do sleep 0.05; done
            exec "$REAL"
        """,
        ctr="""
            "$REAL" "$@" 2>/tmp/error && exit
            grep -q refused /tmp/error && touch /tmp/refused
            exit 1
        """,
    )
    assert config.PAUSE_IMAGE in images


async def test_a_containerd_that_exits_is_reported_with_its_own_error():
    with pytest.raises(ProcessExited, match=r"containerd exited with code 1: .*no\.toml"):
        await start_with(containerd='exec "$REAL" --config=/no.toml')
