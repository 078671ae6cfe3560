import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from upwell.local import ControlPlane, ProcessExited, ProgramNotFound, program
from upwell.testing.waiting import eventually

OWNER = """
import asyncio
from upwell.local import ControlPlane

async def main():
    async with ControlPlane(controllers=False) as plane:
        print(plane.folder, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def owner():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
async def test_nothing_is_left_when_the_owner_is_ended(owner, number):
    folder = Path(owner.stdout.readline().strip())
    children = psutil.Process(owner.pid).children()
    assert {"etcd", "kube-apiserver"} < {child.name() for child in children}

    owner.send_signal(number)
    await eventually(lambda: all(map(has_ended, children)) and not folder.exists())


@pytest.mark.slow
async def test_a_failed_start_names_the_program_and_its_error():
    with pytest.raises(ProcessExited, match=r"kube-apiserver exited with code 1: .*Nope.* is unknown"):
        async with ControlPlane(api_server_flags={"enable-admission-plugins": "Nope"}):
            pass


async def test_assets_come_before_path_unless_their_version_is_wrong(tmp_path, monkeypatch):
    for variable, version in {"KUBEBUILDER_ASSETS": "1.3.0", "PATH": "1.34.1"}.items():
        script = tmp_path / variable / "kubectl"
        script.parent.mkdir()
        script.write_text(f"#!/bin/sh\necho v{version}\n")
        script.chmod(0o755)
        monkeypatch.setenv(variable, str(script.parent))

    assert await program("kubectl") == tmp_path / "KUBEBUILDER_ASSETS" / "kubectl"
    assert await program("kubectl", "1.34") == tmp_path / "PATH" / "kubectl"


@pytest.mark.parametrize(("name", "version"), [("../sh", None), ("kubectl", "../1"), ("kubectl", 1.3)])
async def test_a_name_or_version_that_is_none_is_refused(name, version):
    with pytest.raises(ProgramNotFound, match="is not"):
        await program(name, version)
