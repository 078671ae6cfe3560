"""The programs of a real node, and what must be mounted in the seal for them to run."""

import asyncio
import os
import shutil
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from upwell.errors import CannotSeal, SetupError
from upwell.local import conda, debian
from upwell.local.cache import cache_folder
from upwell.local.programs import program
from upwell.local.sealed.seal import SYSTEM_PATH, Mount, make_readable

_FROM_DEBIAN = {"containerd": "containerd", "nft": "nftables", "busybox": "busybox-static"}
_ELF_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Tools:
    """Programs by name, and the folder of the CNI plugins."""

    programs: dict[str, Path]
    cni: Path
    minor: int
    """Of Kubernetes."""

    @classmethod
    async def find(cls, version: str) -> Self:
        """Find or install all that a node of this Kubernetes minor version needs."""
        programs = {name: await _from_path_or_debian(name, package) for name, package in _FROM_DEBIAN.items()}
        programs["ctr"] = programs["containerd"].with_name("ctr")
        programs |= {name: await program(name, version) for name in ("kubelet", "kube-proxy")}
        programs |= {name: await program(name) for name in ("runc", "coredns", "crane")}
        return cls(programs, await conda.install(["cni-plugins"], None) / "lib" / "cni", int(version.split(".")[1]))

    @property
    def environment(self) -> dict[str, str]:
        """For every program inside: containerd calls runc, and kube-proxy calls nft."""
        folders = (str(self.programs[name].parent) for name in ("runc", "containerd", "nft"))
        libraries = (str(path) for home in _homes(self.programs["nft"]) for path in debian.library_path(home))
        return {"PATH": ":".join([*folders, SYSTEM_PATH]), "LD_LIBRARY_PATH": ":".join(libraries), "HOME": "/root"}


async def find_busybox() -> Path:
    return await _from_path_or_debian("busybox", _FROM_DEBIAN["busybox"])


def mounts_for(programs: Iterable[Path]) -> list[Mount]:
    """Return the read-only mounts that let `programs` run inside a seal."""
    homes = {home for path in programs for each in (path, path.resolve()) for home in _homes(each)}
    for home in homes:
        if home.is_relative_to(cache_folder()) and not home.stat().st_mode & stat.S_IXOTH:
            make_readable(home)
    return [Mount(home) for home in sorted(homes)]


def _homes(program: Path) -> list[Path]:
    """Return the folders that hold a program and its libraries."""
    cache = cache_folder() / "programs"
    if program.is_relative_to(cache):
        return [cache / program.relative_to(cache).parts[0]]
    if program.resolve().is_relative_to("/usr"):  # Every seal has it.
        return []
    return [folder for folder in (program.parent, program.parent.parent / "lib") if folder.is_dir()]


async def _from_path_or_debian(name: str, package: str) -> Path:
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), SYSTEM_PATH]))
    # busybox goes into an image that has no libraries.
    if found and (name != "busybox" or await asyncio.to_thread(_is_static, Path(found))):
        return Path(found)
    try:
        prefix = await debian.unpack(package)
    except SetupError as error:
        raise CannotSeal(str(error)) from None
    return next(path for folder in SYSTEM_PATH.split(":") if (path := Path(f"{prefix}{folder}", name)).exists())


def _is_static(executable: Path) -> bool:
    with executable.open("rb") as file:
        return b"/ld-" not in file.read(_ELF_HEADER_BYTES)  # A dynamic one names its loader there.
