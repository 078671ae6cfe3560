"""Installing conda-forge packages into the user's cache folder."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import filelock
import platformdirs

from upwell._extras import naming_missing_extras
from upwell.errors import SetupError
from upwell.status.redaction import Redactor
from upwell.status.text import clip

_COMPLETE = ".complete"


class ProgramNotFound(SetupError):
    """No such program or version exists for this platform. Trying again will not help."""


class DownloadFailed(SetupError):
    """A program could not be fetched or stored. Trying again may help."""


def cache_folder() -> Path:
    """Where downloaded programs are kept."""
    chosen = os.environ.get("UPWELL_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("upwell")


async def install(packages: Sequence[str], version: str | None) -> Path:
    """Return a prefix that holds `packages`, the first of them at `version`; install them unless that is done."""
    name = "+".join(packages) + (f"@{version}" if version else "")
    prefix = cache_folder() / "programs" / name
    try:
        if not _is_complete(prefix):
            async with _exclusively(prefix):
                if not _is_complete(prefix):
                    await _install_afresh(packages, version, prefix)
    except OSError as error:
        raise DownloadFailed(
            f"cannot install {packages[0]} in {prefix.parent}: {error.strerror or error}; "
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
        _say(f"Waiting for another download of {prefix.name}")
        held = await lock.acquire()
    async with held:
        yield


async def _install_afresh(packages: Sequence[str], version: str | None, prefix: Path) -> None:
    # Packages have their prefix written into them, so it cannot be built elsewhere and renamed. A marker, written
    # last, tells a whole install from an interrupted one.
    downloads = Path(f"{prefix}.downloads")
    for leftover in (prefix, downloads):
        await asyncio.to_thread(shutil.rmtree, leftover, ignore_errors=True)
    await asyncio.to_thread(downloads.mkdir)
    try:
        await _download(packages, version, prefix, downloads)
    finally:
        await asyncio.to_thread(shutil.rmtree, downloads, ignore_errors=True)
    (prefix / _COMPLETE).touch()


async def _download(packages: Sequence[str], version: str | None, prefix: Path, downloads: Path) -> None:
    with naming_missing_extras():  # Imported late: it is large, and most runs download nothing.
        import rattler
        from rattler.exceptions import SolverError

    channel = os.environ.get("UPWELL_CONDA_CHANNEL") or "conda-forge"
    wanted = f"{packages[0]} {version}" if version else packages[0]
    specs = [f"{wanted}.*" if version else wanted, *packages[1:]]
    try:
        client = rattler.Client([rattler.networking.RetryMiddleware()])
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        _say(f"Downloading {wanted} ({megabytes:.0f} MB) from {_one_line(channel)} into {prefix.parent}")
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", client=client, show_progress=sys.stderr.isatty()
        )
    except SolverError as error:
        raise ProgramNotFound(
            f"{_one_line(channel)} cannot supply {wanted} for this platform ({_one_line(error)}): "
            "ask for another version, or put the program on PATH"
        ) from None
    except Exception as error:  # Rattler's errors share no base class.
        raise DownloadFailed(
            f"could not download {wanted} from {_one_line(channel)} ({_one_line(error)}): check the network, "
            "HTTPS_PROXY and SSL_CERT_FILE and try again, set UPWELL_CONDA_CHANNEL to a mirror, "
            "or put the program on PATH"
        ) from None


def _one_line(value: object) -> str:
    return clip(Redactor().text(" ".join(str(value).split())), max_bytes=400).rstrip(".")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
