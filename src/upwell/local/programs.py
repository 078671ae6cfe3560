"""Finding a program: in `KUBEBUILDER_ASSETS`, on `PATH`, or else from conda-forge."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from upwell.errors import SetupError
from upwell.local.cache import DownloadFailed, ProgramNotFound
from upwell.local.conda import install

__all__ = ["DEFAULT_VERSION", "DownloadFailed", "ProgramNotFound", "program", "version_of"]

DEFAULT_VERSION = "1.34.3"
"""The Kubernetes version that is installed when none is asked for."""

_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,63}", re.IGNORECASE)
_REQUESTED_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})")
_REPORTED_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")


@dataclass(frozen=True)
class _Source:
    packages: tuple[str, ...]
    """The version asked for is that of the first."""
    version_arguments: tuple[str, ...] = ("--version",)
    default_version: str | None = None


_KUBERNETES_SERVER = _Source(("kubernetes-server",), default_version=DEFAULT_VERSION)
_KUBERNETES_NODE = _Source(("kubernetes-node",), default_version=DEFAULT_VERSION)
_SOURCES = {
    "kube-apiserver": _KUBERNETES_SERVER,
    "kube-controller-manager": _KUBERNETES_SERVER,
    "kube-scheduler": _KUBERNETES_SERVER,
    "kubelet": _KUBERNETES_NODE,
    "kube-proxy": _KUBERNETES_NODE,
    "kubectl": _Source(("kubernetes-client",), ("version", "--client"), DEFAULT_VERSION),
    "helm": _Source(("kubernetes-helm",), ("version", "--short")),
    "pulumi": _Source(("pulumi-core", "pulumi-sdk-python"), ("version",)),
    "crane": _Source(("crane",), ("version",)),
}


async def program(name: str, version: str | None = None, *, packages: Sequence[str] = ()) -> Path:
    """Return the path of the program `name`, installing it from conda-forge if this machine lacks it.

    Args:
        name: The program, such as `kubectl`.
        version: Exact (`1.34.3`) or a prefix (`1.34`). A program that reports another is passed over.
        packages: The conda-forge packages to install, for a program that is not known here and is not named after its
            package.

    Raises:
        ProgramNotFound: If there is no such program or version.
        DownloadFailed: If trying again may help.

    Example:
        ```python
        from upwell.local import program


        async def list_pods() -> list[str]:
            return [str(await program("kubectl", "1.34")), "get", "pods"]
        ```
    """
    source = _SOURCES.get(name) or _Source((name,))
    packages = tuple(packages) or source.packages
    for text in (name, *packages):
        if not _NAME.fullmatch(text):
            raise ProgramNotFound(f"{text!r} is not the name of a program or package: give a name such as 'kubectl'")
    if version is not None:
        version = _plain_version(version)
    for path in _on_this_machine(name):
        if version is None or _matches(await version_of(path), version):
            return path
    if source.default_version and (version is None or _matches(source.default_version, version)):
        version = source.default_version  # So that 1.34 and 1.34.3 share one download.
    path = await install(packages, version) / "bin" / name
    if not os.access(path, os.X_OK):
        raise ProgramNotFound(f"{' and '.join(packages)} holds no program {name!r}: name its package in packages=")
    return path


async def version_of(path: Path) -> str | None:
    """Return the version that a program reports, such as `1.34.3`; None if it does not run or reports none."""
    source = _SOURCES.get(path.name) or _Source(())
    try:
        result = await asyncio.to_thread(
            subprocess.run,
            [str(path), *source.version_arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=30,
            # Asking for a version must not reach the user's cluster or an update server.
            env=os.environ | {"KUBECONFIG": os.devnull, "PULUMI_SKIP_UPDATE_CHECK": "true"},
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = _REPORTED_VERSION.search(result.stdout)
    return found[0] if found else None


def _on_this_machine(name: str) -> Iterator[Path]:
    assets = os.environ.get("KUBEBUILDER_ASSETS", "")
    if assets and not Path(assets).is_dir():
        raise SetupError(f"KUBEBUILDER_ASSETS is {assets!r}, which is not a folder: correct it or unset it")
    for folder in (assets, *os.get_exec_path()):
        if folder and (found := shutil.which(name, path=folder)):
            yield Path(found).absolute()


def _plain_version(version: object) -> str:
    # A float is refused too: 1.30 would mean 1.3.
    if not isinstance(version, str) or not (found := _REQUESTED_VERSION.fullmatch(version)):
        raise ProgramNotFound(f"{version!r} is not a version: give a string such as '{DEFAULT_VERSION}' or '1.34'")
    return found[1]


def _matches(version: str | None, wanted: str) -> bool:
    return f"{version}.".startswith(f"{wanted}.")
