"""The operator's flags."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from upwell import Model
from upwell.operators.extension.kinds.common import DnsLabel


class ExtensionOptions(Model):
    """The flags of `upwell run extension`."""

    content_root: Path | None = None
    """The folder that Directory catalogs and dir: bundles are read from."""
    system_namespace: DnsLabel = "upwell-system"
    """Where the objects of revisions are stored, in Secrets. It is created if it is missing."""
    registry_auth_file: Path | None = None
    """Credentials for image registries, in Docker's config format."""
    plain_http: list[str] = []
    """A registry, as host or host:port, to reach without TLS."""
    max_content_mib: Annotated[int, Meta(ge=1)] = 1024
    """The most that one image or folder may hold, unpacked."""

    def __post_init__(self) -> None:
        if self.content_root and not self.content_root.is_dir():
            raise ValueError(
                f"--content-root {self.content_root} is not a folder; give the one that holds the catalogs"
            )
        if self.registry_auth_file and not self.registry_auth_file.is_file():
            raise ValueError(f"--registry-auth-file {self.registry_auth_file} is not a file; give a Docker config.json")
