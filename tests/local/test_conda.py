"""Installing programs, from a conda channel in a folder."""

import asyncio
import hashlib
import io
import json
import subprocess
import sys
import tarfile

import pytest

from upwell.local import DownloadFailed, ProgramNotFound, program

NAME = "upwell-greeter"
SCRIPT = "#!/bin/sh\necho 1.2.3\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    index = {"name": NAME, "version": "1.2.3", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": f"bin/{NAME}", "path_type": "hardlink"}]}
    files = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths), f"bin/{NAME}": SCRIPT}
    package = folder / f"{NAME}-1.2.3-0.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    record = index | {"sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"packages": {package.name: record}}))
    monkeypatch.setenv("UPWELL_CONDA_CHANNEL", folder.parent.as_uri())
    monkeypatch.setenv("UPWELL_CACHE_DIR", str(tmp_path / "cache"))
    return package


async def test_concurrent_requests_share_one_download(package, capsys):
    [path] = set(await asyncio.gather(*(program(NAME, "1.2.3") for _ in range(3))))
    assert path.read_text() == SCRIPT
    assert capsys.readouterr().err.count("Downloading") == 1


async def test_an_interrupted_install_is_done_again(package):
    path = await program(NAME)
    (path.parents[1] / ".complete").unlink()
    path.write_text("#!/bi")
    assert (await program(NAME)).read_text() == SCRIPT


async def test_a_version_that_does_not_exist_is_named(package):
    with pytest.raises(ProgramNotFound, match=rf"cannot supply {NAME} 9\.9"):
        await program(NAME, "9.9")


async def test_a_failed_download_says_what_to_do(package):
    package.write_bytes(b"damaged")
    with pytest.raises(DownloadFailed, match=r"^could not download .* put the program on PATH$"):
        await program(NAME)


def test_without_the_extra_the_plugin_loads_and_the_control_plane_names_it():
    script = """
import sys
sys.modules.update(dict.fromkeys(["cryptography", "psutil", "rattler", "pytest_asyncio"]))
import upwell.testing.plugin
from upwell.local import ControlPlane
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.endswith("pip install 'upwell[local]'\n")
