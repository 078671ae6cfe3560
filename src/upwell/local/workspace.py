"""A temporary folder and the processes that work in it, none of which outlive this process."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec

from upwell.local import watchdog
from upwell.local.processes import Process


class Workspace:
    """A context manager. If this process dies inside the block, a watchdog does what leaving it would have done."""

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="upwell-"))
        self._processes: list[Process] = []
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, str(os.getpid()), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        return self

    @property
    def group(self) -> int:
        """The process group that the watchdog kills."""
        return self._watchdog.pid

    def start(self, command: Sequence[str | Path], *, env: Mapping[str, str], through: Sequence[str] = ()) -> Process:
        """Start a program, with its log in the folder. Ctrl-C in a terminal does not reach it.

        `through` is a command that runs it, such as nsenter.
        """
        name = Path(command[0]).name
        process = Process.start([*through, *command], log=self.folder / f"{name}.log", env=env, group=self.group)
        process.record = msgspec.structs.replace(process.record, program=name)
        self._processes.append(process)
        return process

    def check(self) -> None:
        """Raise `ProcessExited` if any of its programs has ended."""
        for process in self._processes:
            process.check()

    def __exit__(self, *exc_info: object) -> None:
        # Nothing here is worth a graceful stop. Blocking, for some milliseconds, so that no cancellation cuts it short.
        with self._watchdog:
            for process in self._processes:
                process.send_signal(signal.SIGKILL)
            while any(process.running for process in self._processes):
                time.sleep(0.005)
            shutil.rmtree(self.folder, ignore_errors=True)
            self._watchdog.kill()
