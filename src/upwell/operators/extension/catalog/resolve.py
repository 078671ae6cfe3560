"""Choosing a bundle from catalogs. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from semver import Version

from upwell import Failure, Stalled
from upwell.operators._shared import some_of
from upwell.operators.extension.catalog.index import Bundle, Entry, Offer
from upwell.operators.extension.kinds.extension import BundleId, CatalogFilter
from upwell.operators.extension.versions import Range, Rank, rank_of


@dataclass(frozen=True, slots=True)
class Candidate:
    """A bundle in one channel of one catalog."""

    offer: Offer
    entry: Entry
    bundle: Bundle

    @property
    def is_current(self) -> bool:
        """Whether the bundle is not deprecated."""
        return self.bundle.name not in self.offer.package.bundle_notices


def version_range(wanted: CatalogFilter) -> Range | None:
    """Return the range that is asked for, if any is, or raise `InvalidVersionRange`."""
    try:
        return Range.parse(wanted.version) if wanted.version else None
    except ValueError as error:
        raise Stalled("InvalidVersionRange", f"spec.source.catalog.version: {error}") from None


def resolve(wanted: CatalogFilter, offers: Sequence[Offer], installed: BundleId | None) -> Candidate:
    """Return the bundle to have next. The failure names the filter that left nothing, and what there is.

    `offers` holds the package from each catalog that has it, and is not empty.
    """
    allowed = version_range(wanted)
    in_channels = _in_channels(wanted, offers)
    candidates = [each for each in in_channels if allowed is None or allowed.allows(each.bundle.version)]
    if not candidates:
        message = f"{_scope(wanted)} has no version {wanted.version or 'at all'}; it has {_versions(in_channels)}"
        raise Failure("VersionNotFound", message)
    if installed and wanted.upgrade_constraint_policy == "CatalogProvided":
        candidates = _reachable(wanted, candidates, in_channels, installed)
    return _best(candidates, installed)


def _in_channels(wanted: CatalogFilter, offers: Sequence[Offer]) -> list[Candidate]:
    existing = sorted({name for offer in offers for name in offer.package.channels})
    if wanted.channels and set(wanted.channels).isdisjoint(existing):
        missing = some_of(wanted.channels)
        message = f"{wanted.package_name} has no channel {missing}; it has {some_of(existing) or 'none'}"
        raise Failure("ChannelNotFound", message)
    return [
        Candidate(offer, entry, offer.package.bundles[entry.name])
        for offer in offers
        for name, entries in offer.package.channels.items()
        if not wanted.channels or name in wanted.channels
        for entry in entries
    ]


def _reachable(
    wanted: CatalogFilter, candidates: list[Candidate], in_channels: list[Candidate], installed: BundleId
) -> list[Candidate]:
    name, version = installed.name, Version.parse(installed.version)
    rank = next((each.bundle.rank for each in in_channels if each.bundle.name == name), rank_of(version, version.build))
    if reachable := [each for each in candidates if each.bundle.rank == rank or each.entry.follows(name, version)]:
        return reachable
    successors = [each for each in in_channels if each.bundle.rank != rank and each.entry.follows(name, version)]
    hint = f"its successor is {_versions(successors)}: allow that too" if successors else "it has no successor"
    message = (
        f"{_scope(wanted)} has {_versions(candidates)}, but no upgrade leads there from the installed {version}; "
        f"{hint}, or set upgradeConstraintPolicy to SelfCertified"
    )
    raise Failure("NoUpgradePath", message)


def _best(candidates: list[Candidate], installed: BundleId | None) -> Candidate:
    def preference(candidate: Candidate) -> tuple[bool, Rank, bool, str]:
        # Two bundles can rank the same. Staying with the installed one keeps them from alternating.
        name = candidate.bundle.name
        return candidate.is_current, candidate.bundle.rank, installed is not None and name == installed.name, name

    top = max((each.is_current, each.offer.priority) for each in candidates)
    finalists = [each for each in candidates if (each.is_current, each.offer.priority) == top]
    catalogs = sorted({each.offer.catalog for each in finalists})
    if len(catalogs) > 1:
        message = (
            f"the catalogs {some_of(catalogs)} offer the package at the same priority, {top[1]}; "
            "raise spec.priority on one, or choose one with spec.source.catalog.selector"
        )
        raise Failure("AmbiguousCatalogs", message)
    return max(finalists, key=preference)


def _scope(wanted: CatalogFilter) -> str:
    return f"{wanted.package_name} (channel {some_of(wanted.channels)})" if wanted.channels else wanted.package_name


def _versions(candidates: Iterable[Candidate]) -> str:
    newest_first = sorted({each.bundle.version for each in candidates}, reverse=True)
    return some_of([str(version) for version in newest_first]) or "none"
