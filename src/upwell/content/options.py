"""The flags of an operator that pulls images."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from upwell.content.reference import parse_mirror
from upwell.model import Model


class RegistryOptions(Model):
    """How to reach registries. An operator's options inherit these flags, and operators in one process share them."""

    registry_auth_file: Path | None = None
    """Credentials for image registries, in Docker's config format."""
    registry_ca_file: Path | None = None
    """Certificate authorities of registries to trust besides the system's, as PEM."""
    registry_mirror: list[str] = []
    """PREFIX=MIRROR, as in docker.io=mirror.example/hub: try there first for the images below PREFIX."""
    plain_http: list[str] = []
    """A registry, as host or host:port, to reach without TLS."""
    max_content_mib: Annotated[int, Meta(ge=1)] = 1024
    """The most that one image or folder may hold, unpacked."""

    def __post_init__(self) -> None:
        if self.registry_auth_file and not self.registry_auth_file.is_file():
            raise ValueError(f"--registry-auth-file {self.registry_auth_file} is not a file; give a Docker config.json")
        if self.registry_ca_file and not self.registry_ca_file.is_file():
            raise ValueError(f"--registry-ca-file {self.registry_ca_file} is not a file; give one of PEM certificates")
        for rule in self.registry_mirror:
            parse_mirror(rule)
