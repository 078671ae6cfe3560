"""Processes that run apart from their starter, and that a later run can find again without mistaking a reused pid."""

import asyncio
import functools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

import msgspec
import psutil

from upwell.errors import SetupError
from upwell.local import launcher
from upwell.status.text import clip

_LOG_TAIL_BYTES = 256 * 1024  # Past the usage text that some programs print after their error.
_LOG_PREFIX = re.compile(
    r"[IWEF]\d{4} [\d:.]+ +\d+ \S+:\d+\] "  # klog
    r"|\d{4}[-/]\d\d[-/]\d\d [\d:.]+ ([A-Z] \| )?"  # etcd 3.4, and Go's own log
)
_ERROR_LINE = re.compile(r"""[EF]\d{4}\ |[Ee]rror:|panic:|\S+\ \S+\ [CE]\ \||\{"level":"(error|fatal|panic)""")


class ProcessRecord(msgspec.Struct, frozen=True, kw_only=True):
    """What to store, as JSON, to find a process again."""

    pid: int
    start_time: float
    program: str
    log: str
    boot: str = ""
    """On Linux, which boot the start time counts from."""


class ProcessExited(SetupError):
    """A program ended when it should have served."""

    def __init__(self, program: str, exit_code: int | None, last_error: str) -> None:
        how = "exited" if exit_code is None else f"exited with code {exit_code}"
        super().__init__(f"{program} {how}: {last_error}" if last_error else f"{program} {how}")
        self.program = program
        self.exit_code = exit_code
        self.last_error = last_error


class Process:
    """A process that is only ever signalled while its pid and start time match its record.

    `Process(record)` adopts one that an earlier run started. It is tied to no event loop or thread.
    """

    def __init__(self, record: ProcessRecord) -> None:
        self.record = record
        self.exit_code: int | None = None
        """Known once it has ended, and only to the process that started it. Negative for a signal."""

    @classmethod
    def start(
        cls,
        command: Sequence[str | Path],
        *,
        log: Path,
        env: Mapping[str, str] | None = None,
        group: int | None = None,
        keep: Callable[[ProcessRecord], None] | None = None,
        tether: Path | None = None,
    ) -> Self:
        """Start `command`, whose first word is a path, with its output replacing `log` and only `env` as environment.

        It gets a session of its own and so outlives this process, unless `group` names a process group to join.
        The program runs only once `keep` has returned, so that no crash can leave it running with no record stored.
        With `tether`, it is killed when that file no longer exists, whatever has become of this process.
        """
        program = Path(command[0])
        with ExitStack() as stack:
            stdin = go = None
            if keep or tether:
                stdin, go = os.pipe()
                stack.callback(os.close, stdin)
                stack.callback(os.close, go)
                command = [sys.executable, "-I", "-S", launcher.__file__, tether or "", *command]
            try:
                pid = _spawn(command, stdin=stdin, log=log, env=env or {}, group=group)
            except OSError as error:
                raise SetupError(f"cannot run {program} with its log in {log.parent}: {error.strerror}") from None
            record = record_of(pid, program.name, log)
            if keep:
                keep(record)
            if go is not None:
                os.write(go, b"!")
        return cls(record)

    @property
    def pid(self) -> int:
        return self.record.pid

    @property
    def running(self) -> bool:
        """Whether the recorded process still runs. Asking reaps it if it is our child and has ended."""
        if self.exit_code is not None or _start_time(self.pid) != self.record.start_time:
            return False
        if self.record.boot not in ("", _boot()):
            return False
        try:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
        except ChildProcessError:
            return not _is_zombie(self.pid)
        if pid:
            self.exit_code = os.waitstatus_to_exitcode(status)
        return not pid

    def check(self) -> None:
        """Raise `ProcessExited`, with the last error in the log, unless the process runs."""
        if not self.running:
            raise ProcessExited(self.record.program, self.exit_code, last_error_line(Path(self.record.log)))

    def send_signal(self, number: int) -> None:
        """Signal the process, if it still runs."""
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def wait(self) -> int | None:
        """Wait until the process has ended, and return `exit_code`."""
        delay = 0.005
        while self.running:  # Polled, since no portable event tells of the end of a process that is not our child.
            await asyncio.sleep(delay)
            delay = min(delay * 1.3, 0.5)
        return self.exit_code

    async def stop(self, *, grace: float = 15) -> None:
        """End the process: with SIGTERM, and with SIGKILL after `grace` seconds."""
        if grace > 0:
            self.send_signal(signal.SIGTERM)
            with suppress(TimeoutError):
                async with asyncio.timeout(grace):
                    await self.wait()
        self.send_signal(signal.SIGKILL)
        await self.wait()


def record_of(pid: int, program: str, log: Path) -> ProcessRecord:
    """Return the record of the process that has this pid now."""
    return ProcessRecord(pid=pid, start_time=_start_time(pid) or 0, program=program, log=str(log), boot=_boot())


async def run_to_end(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    stdin: IO[bytes] | None = None,
    through: Sequence[str] = (),
) -> str:
    """Run a program, by way of the command `through`, and return its output. Raises `ProcessExited` if it fails."""
    pipe = subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *through, *command, env=env, stdin=stdin or subprocess.DEVNULL, stdout=pipe, stderr=pipe
    )
    try:
        output, errors = (stream.decode(errors="replace") for stream in await process.communicate())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise ProcessExited(Path(command[0]).name, process.returncode, errors.strip().rpartition("\n")[2])
    return output


def _spawn(
    command: Sequence[str | Path], *, stdin: int | None, log: Path, env: Mapping[str, str], group: int | None
) -> int:
    # Not os.posix_spawn, which cannot start a session in some builds of Python, such as conda's.
    with os.fdopen(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as output:
        child = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL if stdin is None else stdin,
            stdout=output,
            stderr=output,
            start_new_session=group is None,
            process_group=group,
        )
    child.returncode = 0  # `Process` waits for it. Popen would warn that it still runs, and then reap it first.
    return child.pid


def last_error_line(log: Path) -> str:
    """Return the last error in a log, or else its last line, without the time and pid that differ on every run.

    Args:
        log: A program's log. One that does not exist yet counts as empty.

    Raises:
        OSError: If it exists and cannot be read.

    Example:
        ```python
        from pathlib import Path

        from upwell import Failure
        from upwell.local import last_error_line


        def etcd_failure(folder: Path) -> Failure:
            return Failure("EtcdExited", last_error_line(folder / "etcd.log"))
        ```
    """
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
    lines = [line for line in reversed(text.splitlines()) if line.strip()]
    line = next(filter(_ERROR_LINE.match, lines), lines[0] if lines else "").strip()
    return clip(_without_prefix(line), max_bytes=1024)


def _without_prefix(line: str) -> str:
    if prefix := _LOG_PREFIX.match(line):
        return line[prefix.end() :]
    try:
        entry = msgspec.json.decode(line, type=dict[str, object])  # etcd 3.5 and later
    except msgspec.DecodeError:
        return line
    return ": ".join(str(entry[key]) for key in ("msg", "error") if key in entry) or line


@functools.cache
def _boot() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else ""


def _start_time(pid: int) -> float | None:
    # Linux counts from boot, and psutil adds a boot time that moves whenever the clock is set: take it off again.
    origin = psutil.boot_time() if sys.platform == "linux" else 0
    try:
        return round(psutil.Process(pid).create_time() - origin, 2)
    except psutil.Error:
        return None


def _is_zombie(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        # The first thread turns zombie before the others have ended and let go of their ports and files.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
