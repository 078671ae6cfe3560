"""The user's cache folder of downloaded programs: each is installed once, whole, by one process at a time."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import filelock
import platformdirs

from upwell.errors import SetupError

Fill = Callable[[Path, Path], Awaitable[None]]

_COMPLETE = ".complete"


class ProgramNotFound(SetupError):
    """No such program or version exists for this platform. Trying again will not help."""


class DownloadFailed(SetupError):
    """A program could not be fetched or stored. Trying again may help."""


def cache_folder() -> Path:
    """Where downloaded programs are kept."""
    chosen = os.environ.get("UPWELL_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("upwell")


async def installed(name: str, fill: Fill) -> Path:
    """Return the prefix `name`. Unless it is there already, `fill` is awaited with it and a scratch folder."""
    prefix = cache_folder() / "programs" / name
    try:
        if not _is_complete(prefix):
            async with _exclusively(prefix):
                if not _is_complete(prefix):
                    await _install_afresh(prefix, fill)
    except OSError as error:
        raise DownloadFailed(
            f"cannot install {name} in {prefix.parent}: {error.strerror or error}; "
            "set UPWELL_CACHE_DIR to a folder that you can write, with room to spare"
        ) from None
    return prefix


def _is_complete(prefix: Path) -> bool:
    return (prefix / _COMPLETE).exists()


@asynccontextmanager
async def _exclusively(prefix: Path) -> AsyncIterator[None]:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Each try is a non-blocking flock, so it needs no thread, and a cancellation cannot leave the lock held.
    lock = filelock.AsyncFileLock(f"{prefix}.lock", run_in_executor=False)
    try:
        held = await lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"Waiting for another download of {prefix.name}")
        held = await lock.acquire()
    async with held:
        yield


async def _install_afresh(prefix: Path, fill: Fill) -> None:
    # Packages have their prefix written into them, so it cannot be built elsewhere and renamed. A marker, written
    # last, tells a whole install from an interrupted one.
    downloads = Path(f"{prefix}.downloads")
    for leftover in (prefix, downloads):
        await asyncio.to_thread(shutil.rmtree, leftover, ignore_errors=True)
    await asyncio.to_thread(downloads.mkdir)
    try:
        await fill(prefix, downloads)
    finally:
        await asyncio.to_thread(shutil.rmtree, downloads, ignore_errors=True)
    (prefix / _COMPLETE).touch()


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
