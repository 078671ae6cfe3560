"""Running `upwell` and `kubectl` as a user would."""

import asyncio
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, CompletedProcess

from upwell import local

UPWELL = (sys.executable, "-P", "-c", "from upwell.cli.main import main; main()")
"""The command line of this interpreter's upwell, whether or not its script is on PATH."""


class Process:
    """An operator that runs as a process of its own."""

    def __init__(self, process: local.Process) -> None:
        self._process = process

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def log(self) -> str:
        """All that it has printed so far."""
        return Path(self._process.record.log).read_text(errors="replace")

    async def wait(self, *, timeout: float = 60) -> int | None:
        """Wait for it to end by itself, and return its exit code."""
        try:
            return await asyncio.wait_for(self._process.wait(), timeout)
        except TimeoutError:
            raise AssertionError(f"the operator still runs after {timeout} s. Its log:\n{self.log}") from None

    async def stop(self) -> int | None:
        """Send SIGTERM, and SIGKILL after 30 seconds, as a kubelet does. Returns the exit code."""
        await self._process.stop(grace=30)
        return self._process.exit_code

    def kill(self) -> None:
        """Send SIGKILL."""
        self._process.send_signal(signal.SIGKILL)


async def run_command(
    command: Sequence[str | Path], *, env: Mapping[str, str], stdin: str, timeout: float
) -> CompletedProcess[str]:
    """Run `command` to its end and capture its output. Past `timeout` it is killed, and the test fails."""
    __tracebackhide__ = True
    process = await asyncio.create_subprocess_exec(*command, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    output = asyncio.create_task(process.communicate(stdin.encode()))
    try:
        finished, _ = await asyncio.wait([output], timeout=timeout)
    finally:
        if process.returncode is None:
            process.kill()
        stdout, stderr = (stream.decode(errors="replace") for stream in await output)
    if not finished:
        raise AssertionError(f"the command did not end within {timeout} s. It printed:\n{stdout}{stderr}")
    return CompletedProcess(command, await process.wait(), stdout, stderr)
