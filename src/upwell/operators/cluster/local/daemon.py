"""One program of a control plane: started again at once if it had worked, and ever more slowly if it had not."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from upwell.local import Process, ProcessExited, ProcessRecord

_LONGEST_PAUSE = 60


class Daemon:
    def __init__(self, record: ProcessRecord | None, *, tether: Path | None = None) -> None:
        self.process = Process(record) if record else None
        self.fault: ProcessExited | None = None
        """How the last start failed. It stands, through further starts, until the program has worked."""
        self._tether = tether
        self._started_at: float | None = None  # Only while that start has yet to prove itself.
        self._failed_starts = 0
        self._next_start = 0.0

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def should_start(self) -> bool:
        """Whether it is down, and any pause after a failed start is over."""
        if self.running:
            return False
        if self._started_at is not None:
            self.fault, self._started_at = self.exit(), None
            self._next_start = time.monotonic() + min(2**self._failed_starts, _LONGEST_PAUSE)
            self._failed_starts += 1
        return time.monotonic() >= self._next_start

    def exit(self) -> ProcessExited | None:
        """Return how the process ended, if it has."""
        try:
            if self.process:
                self.process.check()
        except ProcessExited as exited:
            return exited
        return None

    def start(
        self,
        command: Sequence[str],
        *,
        log: Path,
        keep: Callable[[ProcessRecord], None],
        env: Mapping[str, str] | None = None,
    ) -> None:
        def named(record: ProcessRecord) -> ProcessRecord:
            return replace(record, program=log.stem)  # The command may begin with nsenter or Python.

        self.process = Process.start(command, log=log, env=env, keep=lambda new: keep(named(new)), tether=self._tether)
        self.process.record = named(self.process.record)
        self._started_at = time.monotonic()

    def has_worked(self) -> None:
        """Note that it does its job."""
        self.fault, self._started_at, self._failed_starts, self._next_start = None, None, 0, 0.0

    def trust_after(self, seconds: float) -> None:
        """Take it to do its job if it has run for that long."""
        if self._started_at is not None and time.monotonic() - self._started_at >= seconds and self.running:
            self.has_worked()

    async def stop(self, *, grace: float) -> None:
        """End the process, which is then no failed start."""
        self.has_worked()
        if self.process:
            await self.process.stop(grace=grace)
