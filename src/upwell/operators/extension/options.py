"""The operator's flags."""

from pathlib import Path

from upwell.content import RegistryOptions
from upwell.operators.extension.kinds.common import DnsLabel


class ExtensionOptions(RegistryOptions):
    """The flags of `upwell run extension`."""

    content_root: Path | None = None
    """The folder that Directory catalogs and dir: bundles are read from."""
    system_namespace: DnsLabel = "upwell-system"
    """Where the objects of revisions are stored, in Secrets. It is created if it is missing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.content_root and not self.content_root.is_dir():
            raise ValueError(
                f"--content-root {self.content_root} is not a folder; give the one that holds the catalogs"
            )
