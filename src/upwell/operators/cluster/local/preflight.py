"""Finding out whether an API server accepts its flags, without starting it."""

import asyncio
import tempfile
from collections.abc import Mapping
from pathlib import Path

from upwell.local import Process, ProcessExited, last_error_line

_TIMEOUT = 60


async def objection(program: Path, flags: Mapping[str, str]) -> ProcessExited | None:
    """Return how `program` refuses `flags`, if it does. It checks them, feature gates too, before `--version`."""
    with tempfile.TemporaryDirectory(prefix="upwell-preflight-") as folder:
        log = Path(folder, "log")
        arguments = [f"--{name}={value}" for name, value in flags.items()]
        process = Process.start([program, *arguments, "--version"], log=log)
        try:
            async with asyncio.timeout(_TIMEOUT):
                exit_code = await process.wait()
        except TimeoutError:
            raise TimeoutError(f"{program} --version did not end within {_TIMEOUT}s") from None
        finally:
            await process.stop(grace=0)
        if exit_code == 0:
            return None
        exited = ProcessExited(program.name, exit_code, last_error_line(log))
    if exit_code is None or exit_code < 0:
        raise exited  # Killed, which is not the flags' fault.
    return exited
