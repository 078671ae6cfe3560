"""The operator's flags."""

from pathlib import Path

from upwell.content import RegistryOptions


class ReleaseOptions(RegistryOptions):
    """The flags of `upwell run release`."""

    release_dir: Path | None = None
    """The folder that holds the releases. Default: $UPWELL_RELEASE_DIR."""
