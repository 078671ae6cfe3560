"""Kubernetes versions. Pure."""

import re
from dataclasses import dataclass
from typing import Self

from upwell import Stalled
from upwell.operators.cluster.kinds import ClusterSpec, WorkerGroup

DEFAULT_PATCHES = {(1, 31): 4, (1, 32): 3, (1, 33): 4, (1, 34): 3}
"""The release that a minor version stands for."""

_NUMBER = r"(0|[1-9][0-9]{0,3})"
_VERSION = re.compile(rf"v?{_NUMBER}\.{_NUMBER}(?:\.{_NUMBER})?")


@dataclass(frozen=True, slots=True)
class Version:
    major: int
    minor: int
    patch: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Return the version that a person wrote, such as `1.34` or `v1.34.3`, or None if it is not one."""
        found = _VERSION.fullmatch(text)
        return cls(int(found[1]), int(found[2]), None if found[3] is None else int(found[3])) if found else None

    @classmethod
    def reported(cls, text: str | None) -> Self | None:
        """Return the version that a program reports, without the suffix that a vendor may add: `v1.34.3+k3s1`."""
        return cls.parse(re.split("[-+]", text or "")[0])

    @property
    def release(self) -> "Version | None":
        """This version with its patch number, or None if it has none and none is known."""
        patch = DEFAULT_PATCHES.get((self.major, self.minor)) if self.patch is None else self.patch
        return None if patch is None else Version(self.major, self.minor, patch)

    @property
    def series(self) -> tuple[int, int]:
        """The major and the minor version, which are all that the skew rules compare."""
        return self.major, self.minor

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}" + ("" if self.patch is None else f".{self.patch}")


def wanted_release(spec: ClusterSpec, group: WorkerGroup | None = None) -> str:
    """Return the release, such as `1.34.3`, that `spec` asks of the control plane or of a group.

    A version that names no release comes back as it was written, and so equals nothing that runs.
    """
    text = (group and group.kubernetes_version) or spec.kubernetes_version
    version = Version.parse(text)
    return str((version and version.release) or text)


def require_releases(spec: ClusterSpec) -> None:
    """Raise `BundleNotFoundForCluster` unless every version in `spec` names a release."""
    for group in (None, *spec.worker_node_group_configurations):
        version = Version.parse(wanted_release(spec, group))
        if version and version.patch is None:
            known = ", ".join(str(Version(*series)) for series in DEFAULT_PATCHES)
            message = f"no release of {version} is known; name one, such as {version}.0, or use one of {known}"
            raise Stalled("BundleNotFoundForCluster", message)
