"""The Pulumi CLI, as one workspace runs it."""

import logging
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from upwell import Redactor
from upwell.operators.stack import processes
from upwell.operators.stack.agent.agent_pb2 import PulumiErrorInfo
from upwell.operators.stack.agent.classify import Classifier, one_line

ENGINE_PID_FILE = "engine.pid"
"""Names the CLI that may hold a lock, for whoever has to clean up after an agent that was killed."""

_COMMAND_SECONDS = 300
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")

log = logging.getLogger(__name__)


class PulumiError(Exception):
    """A failure that goes to the caller as a result."""

    def __init__(self, info: PulumiErrorInfo) -> None:
        super().__init__(info.message)
        self.info = info

    @staticmethod
    def of(reason: str, message: str) -> "PulumiError":
        """Return a failure that the agent found itself. `message` must be redacted already."""
        return PulumiError(PulumiErrorInfo(reason=reason, message=one_line(message)))


class Pulumi:
    """Where the CLI runs, with which Python, and which values its output must not show."""

    def __init__(self, program: str, home: Path, *, python: str = sys.executable, log_level: int = 0) -> None:
        self.home = home
        self.project_dir = home
        self.base_python = self.python = Path(shutil.which(python) or python)
        self._verbosity = [f"--verbose={log_level}", "--logtostderr"] if log_level else []
        self._program = shutil.which(program) or program
        self._redactor = Redactor()

    def hide(self, values: Iterable[str]) -> None:
        """Redact `values` from now on, as the runtime does those of a Secret."""
        # Output is logged line by line, where a value of several lines would not be recognised.
        parts = [part for value in values for part in (value, *map(str.strip, value.splitlines()))]
        self._redactor.add_secret({"stringData": dict(enumerate(parts))})

    def show(self, output: str | bytes) -> None:
        """Write a program's output to the workspace's log."""
        text = output if isinstance(output, str) else output.decode(errors="replace")
        for line in filter(str.strip, self.redact(text).splitlines()):
            log.info("%s", _CONTROL.sub("", line))

    def redact(self, text: str) -> str:
        """Return `text` without secrets."""
        return self._redactor.text(text)

    @property
    def classifier(self) -> Classifier:
        """Explains failures in the current project."""
        return Classifier(self.redact, str(self.project_dir))

    @property
    def environment(self) -> dict[str, str]:
        """The environment of the CLI, and of pip."""
        # The CLI's folder holds its language hosts. It comes last, because it may hold another Python too.
        first = [str(self.python.parent)] if self.python.is_absolute() else []
        path = [*first, *os.get_exec_path(), str(Path(self._program).absolute().parent)]
        return {
            **os.environ,
            "PATH": os.pathsep.join(path),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",  # The language host runs `pip list` before every program.
            "PULUMI_ENABLE_STREAMING_JSON_PREVIEW": "true",
            "PULUMI_HOME": str(self.home / "pulumi"),
            "PULUMI_PYTHON_CMD": str(self.python),
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }

    async def run(self, *arguments: str, stdin: bytes = b"", otherwise: str = "InitializationFailed") -> str:
        """Return the output of a command that takes no lock, or raise `PulumiError`."""
        try:
            ended = await processes.run(
                self.argv(*arguments), cwd=self.project_dir, env=self.environment, stdin=stdin, timeout=_COMMAND_SECONDS
            )
        except processes.CannotRun as error:
            raise PulumiError(PulumiErrorInfo(reason=otherwise, message=str(error))) from None
        self.show(ended.stderr)
        if ended.code:
            raise PulumiError(self.classifier.explain(ended.code, ended.stderr, otherwise=otherwise))
        return ended.stdout

    @asynccontextmanager
    async def engine(self, *arguments: str, on_line: Callable[[bytes], None]) -> AsyncIterator[processes.Child]:
        """Start a command that streams events. Raises `CannotRun`."""
        argv, record = self.argv(*self._verbosity, *arguments), self.home / ENGINE_PID_FILE
        self.show(f"$ pulumi {' '.join(arguments)}")
        async with processes.started(
            argv, cwd=self.project_dir, env=self.environment, on_line=on_line, on_error_line=self.show
        ) as child:
            try:
                record.write_text(str(child.pid))
                yield child
            finally:
                record.unlink(missing_ok=True)

    def argv(self, *arguments: str) -> list[str]:
        """Return the command line of the CLI with these arguments."""
        return [self._program, "--non-interactive", "--color=never", *arguments]
