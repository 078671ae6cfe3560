"""The tutorial, followed as a reader would: in a copy of examples/, on the control plane that `upwell dev` starts."""

import asyncio
import os
import re
import shlex
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.docs.samples import ROOT, blocks, spans
from upwell.testing.commands import run_command

PAGE = "docs/tutorial.md"
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    for file in (ROOT / "examples").glob("website.*"):
        shutil.copy(file, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def steps():
    """Yield each command after a prompt, and the output that is shown for it."""
    for block in blocks("console", page=PAGE):
        for step in re.split(r"^\$ ", block.text, flags=re.M)[1:]:
            command, _, shown = step.partition("\n")
            yield command, shown


def words_of(output):
    """Return output without what differs from run to run: line breaks, generated names and ages."""
    output = re.sub(r"\bblog(-[a-z0-9]{5,10}){1,2}\b", "blog-*", output)
    return " ".join(re.sub(r"│|\b(\d+[ms])+$", "", output, flags=re.M).split())


async def shell(script, timeout=120):
    return await run_command(["sh", "-c", script], env=ENVIRONMENT, stdin="", timeout=timeout)


@asynccontextmanager
async def upwell_dev():
    """Run the page's `upwell dev`, and yield the `export` lines that it prints."""
    (command,) = (block.text for block in blocks("sh", page=PAGE) if block.text.startswith("upwell dev"))
    dev = await asyncio.create_subprocess_exec(*shlex.split(command), env=ENVIRONMENT, stdout=asyncio.subprocess.PIPE)
    try:
        count = 1 if shutil.which("kubectl", path=ENVIRONMENT["PATH"]) else 2
        exports = b"".join([await dev.stdout.readline() for _ in range(count)]).decode()
        assert exports.startswith("export KUBECONFIG=")
        yield f"{exports}export KUBECACHEDIR=kubectl-cache\n"
    finally:
        if dev.returncode is None:
            dev.terminate()
        await dev.wait()


def test_its_listing_is_the_example():
    assert blocks("python", page=PAGE)[0].text == (ROOT / "examples/website.py").read_text(encoding="utf-8")


@pytest.mark.slow
async def test_its_commands_print_what_it_shows():
    clock = asyncio.get_running_loop().time
    assert len(list(steps())) >= 8
    async with upwell_dev() as exports:
        for command, shown in steps():
            # A reader is slower than the operator. We are not, so a command that only looks may need to look again.
            deadline = clock() + (90 if command.startswith(("upwell why", "kubectl get")) else 0)
            result = await shell(exports + command)
            while words_of(result.stdout) != words_of(shown) and clock() < deadline:
                result = await shell(exports + command)
            assert result.returncode == (1 if " is failing: " in shown else 0), f"{command}\n{result.stderr}"
            assert not shown or words_of(result.stdout) == words_of(shown), command


@pytest.mark.slow
async def test_its_test_passes():
    (command,) = (span.text for span in spans(PAGE) if span.text.startswith("pytest "))
    (test,) = (block.text for block in blocks("python", page=PAGE) if "async def test_" in block.text)
    await asyncio.to_thread(Path(command.split()[-1]).write_text, test)
    result = await shell(command, timeout=240)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
