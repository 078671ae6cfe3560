import asyncio
import os
import shlex
import signal

import pytest

from tests.node.images import busybox_image
from tests.node.manifests import container, pod
from upwell import Client, load_config
from upwell.testing.commands import UPWELL, run_command


@pytest.mark.real_node
@pytest.mark.soak
@pytest.mark.usefixtures("cluster")
async def test_the_demo_shows_a_crash_rise_stay_and_clear():
    done = await run_command([*UPWELL, "demo", "--real-node"], env=os.environ, stdin="", timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    crashing, _, mended = done.stdout.partition("The command is mended")
    assert "password authentication failed" in crashing
    assert "Shop/books in default is ready" in mended


@pytest.mark.real_node
async def test_dev_runs_an_image_that_it_was_told_to_load(cluster, tmp_path):
    (tmp_path / "shop.tar").write_bytes(await busybox_image(cluster, "shop:1"))
    command = [*UPWELL, "dev", "--real-node", "--load-image", tmp_path / "shop.tar"]
    dev = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        kubeconfig = shlex.split((await dev.stdout.readline()).decode())[1].removeprefix("KUBECONFIG=")
        async with Client(load_config(kubeconfig)) as client:
            await client.create(pod("shop", container("true", image="shop:1"), restartPolicy="Never"))

            async def has_succeeded():
                return (await client.get("v1/Pod", "shop"))["status"]["phase"] == "Succeeded"

            await cluster.eventually(has_succeeded)
    finally:
        dev.send_signal(signal.SIGINT)
        await dev.wait()
    assert not os.path.exists(kubeconfig)  # noqa: ASYNC240, PTH110


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("dev --load-image shop:1", "--load-image needs --real-node"),
        ("demo release --real-node", "the release demo runs no container"),
    ],
)
async def test_flags_that_do_not_go_together_are_refused(command, advice):
    done = await run_command([*UPWELL, *command.split()], env=os.environ, stdin="", timeout=60)
    assert done.returncode == 2
    assert advice in done.stderr
