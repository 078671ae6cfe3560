"""Unpacking Debian packages into the user's cache folder, for programs that conda-forge lacks. It needs no root."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from upwell.local.cache import DownloadFailed, ProgramNotFound, installed, say

_TO_INSTALL = re.compile(r"^Inst (\S+)", re.MULTILINE)


async def unpack(*packages: str) -> Path:
    """Return a folder that holds the files of `packages`, and of whatever they need that this machine lacks.

    Raises `ProgramNotFound` where there is no apt, and `DownloadFailed` if apt cannot fetch them.
    """

    async def fill(prefix: Path, downloads: Path) -> None:
        await asyncio.to_thread(_unpack, packages, prefix, downloads)

    return await installed("debian-" + "+".join(packages), fill)


def library_path(prefix: Path) -> list[Path]:
    """Return the folders of an unpacked prefix that hold shared libraries."""
    return [*prefix.glob("usr/lib/*-linux-*"), *prefix.glob("lib/*-linux-*")]


def _unpack(packages: Sequence[str], prefix: Path, downloads: Path) -> None:
    names = " ".join(packages)
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise ProgramNotFound(f"{names} is not on PATH, and there is no apt to fetch it: install it")

    def run(*command: str | Path) -> str:
        env = os.environ | {"LC_ALL": "C"}
        done = subprocess.run(command, cwd=downloads, env=env, capture_output=True, errors="replace", check=False)
        if done.returncode:
            why = done.stderr.strip().rpartition("\n")[2]
            raise DownloadFailed(f"apt could not fetch {names} ({why}): run apt-get update, or install it")
        return done.stdout

    needed = _TO_INSTALL.findall(run("apt-get", "install", "--simulate", "--no-install-recommends", *packages))
    say(f"Downloading {names} with apt into {prefix.parent}")
    run("apt-get", "download", "--quiet", *{*packages, *needed})
    for archive in downloads.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, prefix)
