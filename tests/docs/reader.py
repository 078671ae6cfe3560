"""Following a page as a reader would, on the control plane that `upwell dev` starts."""

import asyncio
import os
import re
import shlex
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from tests.docs.samples import blocks, spans
from upwell.testing.commands import run_command

ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def steps(page):
    """Yield each command after a prompt, and the output that is shown for it."""
    for block in blocks("console", page=page):
        for step in re.split(r"^\$ ", block.text, flags=re.M)[1:]:
            command, _, shown = step.partition("\n")
            yield command, shown


async def shell(script, timeout=120):
    return await run_command(["sh", "-c", script], env=ENVIRONMENT, stdin="", timeout=timeout)


@asynccontextmanager
async def upwell_dev(page, stderr=None):
    """Run the page's `upwell dev`, and yield the `export` lines that it prints."""
    (command,) = (block.text for block in blocks("sh", page=page) if block.text.startswith("upwell dev"))
    dev = await asyncio.create_subprocess_exec(
        *shlex.split(command), env=ENVIRONMENT, stdout=asyncio.subprocess.PIPE, stderr=stderr
    )
    try:
        count = 1 if shutil.which("kubectl", path=ENVIRONMENT["PATH"]) else 2
        exports = b"".join([await dev.stdout.readline() for _ in range(count)]).decode()
        assert exports.startswith("export KUBECONFIG=")
        yield f"{exports}export KUBECACHEDIR=kubectl-cache\n"
    finally:
        if dev.returncode is None:
            dev.terminate()
        await dev.wait()


async def assert_its_test_passes(page):
    (command,) = (span.text for span in spans(page) if span.text.startswith("pytest "))
    (test,) = (block.text for block in blocks("python", page=page) if "def test_" in block.text)
    await asyncio.to_thread(Path(command.split()[-1]).write_text, test)
    result = await shell(command, timeout=240)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
