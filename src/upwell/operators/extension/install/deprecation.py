"""The catalog's deprecation notices, as conditions. They inform, and are never a failure. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from upwell.operators.extension.catalog.index import Package
from upwell.operators.extension.kinds.extension import ExtensionStatus


@dataclass(frozen=True, slots=True)
class Notices:
    """The package as the catalog in use has it, or None if no catalog does."""

    package: Package | None


def set_deprecations(status: ExtensionStatus, package: Package | None, channels: Sequence[str]) -> None:
    """Set Deprecated, and the three conditions that it sums up."""
    installed = status.install.bundle.name if status.install else None
    notices: dict[str, list[str | None]] = {
        "PackageDeprecated": [package.notice] if package else [],
        "ChannelDeprecated": [package.channel_notices.get(channel) for channel in channels] if package else [],
        "BundleDeprecated": [package.bundle_notices.get(installed)] if package and installed else [],
    }
    for type, messages in {"Deprecated": [each for some in notices.values() for each in some], **notices}.items():
        if type == "BundleDeprecated" and installed is None:
            status.set_condition(type, None, "Absent", "no bundle is installed")
        elif package is None:
            status.set_condition(type, None, "DeprecationStatusUnknown", "no catalog has the package")
        elif any(messages):
            status.set_condition(type, True, "Deprecated", "\n".join(filter(None, messages)))
        else:
            status.set_condition(type, False, "NotDeprecated")
