"""Running `upwell` and `kubectl` as a user would."""

import asyncio
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, CompletedProcess

from upwell.local import Process

UPWELL = (sys.executable, "-P", "-c", "from upwell.cli.main import main; main()")
"""The command line of this interpreter's upwell, whether or not its script is on PATH."""


class Spawned:
    """An operator that runs as a process of its own."""

    def __init__(self, start: Callable[[], Process]) -> None:
        self._start = start
        self._process = start()
        self._earlier_logs = ""
        self._stopped = False

    @property
    def pid(self) -> int:
        """The process id."""
        return self._process.pid

    @property
    def log(self) -> str:
        """All that it has printed so far."""
        return self._earlier_logs + Path(self._process.record.log).read_text(errors="replace")

    async def wait(self, *, timeout: float = 60) -> int | None:
        """Wait for it to end by itself, and return its exit code.

        Args:
            timeout: Seconds to wait.

        Raises:
            AssertionError: It still runs. The message has its log.
        """
        try:
            async with asyncio.timeout(timeout):
                return await self._process.wait()
        except TimeoutError:
            raise AssertionError(f"the operator still runs after {timeout} s. Its log:\n{self.log}") from None

    async def stop(self) -> int | None:
        """Send SIGTERM, and SIGKILL after 30 seconds, as a kubelet does. Returns the exit code."""
        self._stopped = True
        await self._process.stop(grace=30)
        return self._process.exit_code

    def kill(self) -> None:
        """Send SIGKILL."""
        self.send_signal(signal.SIGKILL)

    def send_signal(self, number: int) -> None:
        """Send a signal, if the process still runs.

        Args:
            number: Such as `signal.SIGSTOP`.
        """
        self._process.send_signal(number)

    async def _wait_until_dead(self) -> None:
        await self._process.wait()

    async def _start_again(self) -> bool:
        """Replace a process that was killed, unless the test has stopped it meanwhile."""
        if not self._stopped:
            self._earlier_logs = self.log
            self._process = self._start()
        return not self._stopped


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
