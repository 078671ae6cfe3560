"""What a catalog says, once it is read."""

from dataclasses import dataclass, field

from semver import Version

from upwell.operators.extension.versions import Range


@dataclass(frozen=True, slots=True)
class Bundle:
    """One version of a package, and where its files are."""

    name: str
    version: Version
    image: str
    dependencies: tuple[str, ...] = ()
    """The types of those of its properties that ask for other packages."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A bundle's place in a channel: what it may be upgraded from."""

    name: str
    supersedes: tuple[str, ...] = ()
    skip_range: Range | None = None

    def follows(self, name: str, version: Version) -> bool:
        """Whether this is a direct successor of that bundle."""
        return name in self.supersedes or (self.skip_range is not None and self.skip_range.spans(version))


@dataclass(slots=True)
class Package:
    """A package, with the notices of whatever is deprecated."""

    bundles: dict[str, Bundle] = field(default_factory=dict)
    channels: dict[str, list[Entry]] = field(default_factory=dict)
    notice: str | None = None
    channel_notices: dict[str, str] = field(default_factory=dict)
    bundle_notices: dict[str, str] = field(default_factory=dict)


Index = dict[str, Package]


@dataclass(frozen=True, slots=True)
class Offer:
    """One package, as one catalog has it."""

    catalog: str
    priority: int
    package: Package
    from_directory: bool = False
