import asyncio
import os
import shlex
import signal
import sys
from pathlib import Path

import psutil
import pytest

from upwell.kube import Client, load_config

SOURCE = """
from upwell import Operator, Resource, Status

class NoteStatus(Status):
    {field}: str = ""

class Note(Resource, group="example.com", version="v1"):
    status: NoteStatus

operator = Operator("notes")

@operator.reconcile(Note)
async def reconcile(note, ctx):
    note.status.{field} = "written"
"""
NOTE = {"apiVersion": "example.com/v1", "kind": "Note", "metadata": {"name": "a"}}


@pytest.fixture
async def start(tmp_path):
    """Start `upwell dev notes.py`, with its log in the file `log`."""
    started = []

    async def start(source):
        (tmp_path / "notes.py").write_text(source)
        with (tmp_path / "log").open("w") as log:
            command = (sys.executable, "-m", "upwell", "dev", "notes.py")
            started.append(
                await asyncio.create_subprocess_exec(
                    *command, cwd=tmp_path, stdout=asyncio.subprocess.PIPE, stderr=log, start_new_session=True
                )
            )
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.wait()
        print((tmp_path / "log").read_text())


async def until(condition):
    async with asyncio.timeout(120):
        while not (await met if asyncio.iscoroutine(met := condition()) else met):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def kubeconfig_of(dev):
    export, assignment = shlex.split((await dev.stdout.readline()).decode())
    assert (export, assignment.partition("=")[0]) == ("export", "KUBECONFIG")
    return Path(assignment.partition("=")[2])


@pytest.mark.slow
async def test_edits_reload_on_the_same_cluster_and_ctrl_c_leaves_nothing(start, tmp_path):
    dev = await start(SOURCE.format(field="first"))
    kubeconfig, source, log = await kubeconfig_of(dev), tmp_path / "notes.py", tmp_path / "log"
    async with Client(load_config(kubeconfig)) as client:

        async def has(field):
            return (await client.get("example.com/v1/Note", "a"))["status"].get(field) == "written"

        await client.create(NOTE)
        await until(lambda: has("first"))

        source.write_text("def broken(")
        await until(lambda: "the operator exited with status 2" in log.read_text())
        assert "error: notes.py:1: SyntaxError" in log.read_text()

        source.write_text(SOURCE.format(field="second"))
        await until(lambda: has("second"))

    children = psutil.Process(dev.pid).children(recursive=True)
    os.killpg(dev.pid, signal.SIGINT)
    assert await dev.wait() == 0
    assert children
    assert not any(map(is_running, children))
    assert not kubeconfig.exists()
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
async def test_killing_it_leaves_nothing_either(start, tmp_path):
    dev = await start(SOURCE.format(field="first"))
    kubeconfig = await kubeconfig_of(dev)
    await until(lambda: "reconciling Note" in (tmp_path / "log").read_text())
    children = psutil.Process(dev.pid).children(recursive=True)
    assert any("notes.py" in child.cmdline() for child in children)

    dev.kill()
    await until(lambda: not any(map(is_running, children)) and not kubeconfig.exists())


async def test_a_kind_that_cannot_work_is_refused_before_a_control_plane_starts(start, tmp_path):
    dev = await start(SOURCE.format(field="first").replace('str = ""', "complex = 0j"))
    assert await dev.wait() == 2
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.startswith("error: NoteStatus.first: a CRD cannot express complex")
