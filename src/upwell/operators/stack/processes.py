"""Running git, pip and Pulumi so that nothing they start outlives them."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# All that a child takes from the operator's own environment. Credentials are not among it.
_INHERITED = (
    "LANG",
    "LC_ALL",
    "PATH",
    "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION",
    "PYTHONPATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TMPDIR",
    "TZ",
    "USER",
)
_KEPT_BYTES = 16 * 1024 * 1024
_LAST_OUTPUT_SECONDS = 2

OnLine = Callable[[bytes], None]


class CannotRun(Exception):
    """A program did not start, or did not end in time. The message says which, in one line."""


@dataclass(frozen=True, slots=True)
class Exit:
    """How a program ended. `code` is negative for a signal."""

    code: int
    stdout: str
    stderr: str


class Child(asyncio.SubprocessProtocol):
    """A running program.

    Not `asyncio.subprocess.Process`, whose `wait` also waits for pipes that an orphaned plugin can hold open.
    """

    pid: int

    def __init__(self, on_line: OnLine | None, on_error_line: OnLine | None) -> None:
        self.exited = asyncio.Event()
        self._drained = asyncio.Event()
        self._listeners = {1: on_line, 2: on_error_line}
        self._unended = {1: bytearray(), 2: bytearray()}
        self._output = {1: bytearray(), 2: bytearray()}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport, self.pid = transport, transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        output, unended = self._output[fd], self._unended[fd]
        output += data
        if listener := self._listeners[fd]:
            unended += data
            if b"\n" in data:
                *lines, unended[:] = bytes(unended).split(b"\n")
                for line in lines:
                    listener(line)
        del output[:-_KEPT_BYTES], unended[:-_KEPT_BYTES]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    async def result(self) -> Exit:
        """Wait for the program's end, kill what it left behind, and return the last of its output."""
        await self.exited.wait()
        kill_session(self.pid)
        with suppress(TimeoutError):  # A daemon that left the session may hold the pipes for ever.
            async with asyncio.timeout(_LAST_OUTPUT_SECONDS):
                await self._drained.wait()
        stdout, stderr = (output.decode(errors="replace") for output in self._output.values())
        return Exit(self._transport.get_returncode() or 0, stdout, stderr)


@asynccontextmanager
async def started(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: bytes = b"",
    on_line: OnLine | None = None,
    on_error_line: OnLine | None = None,
) -> AsyncIterator[Child]:
    """Run `argv`, with no shell, in a session that ends with the block. The callbacks take lines of output."""
    try:
        transport, child = await asyncio.get_running_loop().subprocess_exec(
            lambda: Child(on_line, on_error_line),
            *argv,
            stdin=subprocess.PIPE,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise CannotRun(f"cannot run {Path(argv[0]).name}: {getattr(error, 'strerror', error)}") from None
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.close()
        yield child
    finally:
        if not child.exited.is_set():
            kill_session(child.pid)
            await child.exited.wait()
        transport.close()


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes = b"",
    on_line: OnLine | None = None,
) -> Exit:
    """Run `argv` to its end, or raise `CannotRun`. `on_line` takes the lines of both its outputs."""
    running = started(argv, cwd=cwd, env=env, stdin=stdin, on_line=on_line, on_error_line=on_line)
    try:
        async with asyncio.timeout(timeout), running as child:
            return await child.result()
    except TimeoutError:
        raise CannotRun(f"{Path(argv[0]).name} did not finish within {timeout:g}s") from None


async def interrupt(leader: int, *, grace: float) -> None:
    """End the Pulumi CLI that leads a session, in the way that most likely lets it release its lock.

    One SIGINT makes it finish the steps in flight, and a second makes it give them up. Any other signal leaves the
    lock behind, so that comes last.
    """
    for patience in (grace, max(min(grace, 30), 10)):
        with suppress(ProcessLookupError, TimeoutError):
            os.kill(leader, signal.SIGINT)
            async with asyncio.timeout(patience):
                while _is_running(leader):  # noqa: ASYNC110 - it need not be our child, so no event tells of its end
                    await asyncio.sleep(0.05)
        if not _is_running(leader):
            break
    kill_session(leader)


def kill_session(leader: int) -> None:
    """Kill every process in a session. Pulumi's plugins have process groups of their own, so a group is too little."""
    for pid in psutil.pids():
        with suppress(ProcessLookupError, PermissionError):
            if pid and os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


def inherited_environment() -> dict[str, str]:
    """Return the harmless part of this process's environment."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
