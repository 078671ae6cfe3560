"""What a catalog says, once it is read."""

from dataclasses import dataclass, field

from semver import Version

from upwell.operators.extension.catalog.requirements import Constraint
from upwell.operators.extension.versions import Range, Rank, rank_of


@dataclass(frozen=True, slots=True)
class Bundle:
    """One version of a package, and where its files are."""

    name: str
    version: Version
    image: str
    release: str | None = None
    """Which rebuild of the version it is. Catalogs write that as the version's build metadata, or on its own."""
    needs: tuple[Constraint, ...] = ()

    @property
    def rank(self) -> Rank:
        return rank_of(self.version, self.release)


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


@dataclass(slots=True)
class Index:
    """A catalog's packages, and what had to be left out."""

    packages: dict[str, Package] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The packages that are left out, each with its first problem."""
    problems: list[str] = field(default_factory=list)
    documents: bytes = field(default=b"", compare=False, repr=False)
    """The smallest catalog file that gives `packages` again."""


@dataclass(frozen=True, slots=True)
class Offer:
    """One package, as one catalog has it."""

    catalog: str
    priority: int
    package: Package
    from_directory: bool = False
