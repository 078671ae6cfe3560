"""What the catalogs that an extension selects have to offer it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from upwell import Cause, Context, Failure, Waiting
from upwell.operators._shared import some_of
from upwell.operators.extension import keys
from upwell.operators.extension.catalog.cache import CatalogCache
from upwell.operators.extension.catalog.index import Offer
from upwell.operators.extension.catalog.parse import INVALID_CATALOG
from upwell.operators.extension.catalog.resolve import Candidate, resolve
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.extension import BundleId, CatalogFilter

_FIRST_LOAD_SECONDS = 20
_NAME_LABELS = (keys.CATALOG_NAME, "olm.operatorframework.io/metadata.name")


@dataclass(frozen=True, slots=True)
class Outage:
    """A catalog that cannot say whether it has the package. With no cause, it is still loading."""

    catalog: ClusterCatalog
    cause: Cause | None


@dataclass(slots=True)
class SelectedCatalogs:
    """The selected catalogs, and the package as each of them has it."""

    wanted: CatalogFilter
    selected: list[str] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)

    def require_all(self) -> None:
        """Raise unless every catalog serves: the one that is missing may be the one that would have won."""
        if failing := [(each.catalog.metadata.name, each.cause) for each in self.outages if each.cause]:
            names, causes = some_of([name for name, _ in failing]), [cause for _, cause in failing]
            message = f"the catalog {names} cannot serve {self.wanted.package_name}: {causes[0].message}"
            raise Failure("CatalogNotServing", message, causes=causes)
        if names := some_of([each.catalog.metadata.name for each in self.outages]):
            raise Waiting("CatalogLoading", f"waiting for the catalog {names} to load", after=1, keep_failure=True)

    def choose(self, installed: BundleId | None, installed_image: str | None) -> Candidate:
        """Return the bundle to have next.

        While a catalog is out, only those count that outrank it, or that the installed bundle came from.
        """
        offers = [
            offer
            for offer in self.offers
            if all(offer.priority > each.catalog.spec.priority for each in self.outages)
            or _supplied(offer, installed, installed_image)
        ]
        if not offers:
            self.require_all()
            where = f"the catalogs are {some_of(self.selected)}" if self.selected else "no ClusterCatalog is selected"
            raise Failure("PackageNotFound", f"no catalog has the package {self.wanted.package_name}; {where}")
        try:
            return resolve(self.wanted, offers, installed)
        except Failure:
            self.require_all()  # It may have what the others lack.
            raise


def _supplied(offer: Offer, installed: BundleId | None, image: str | None) -> bool:
    bundle = offer.package.bundles.get(installed.name) if installed else None
    return bundle is not None and image in (None, bundle.image)


async def select_catalogs(wanted: CatalogFilter, ctx: Context) -> SelectedCatalogs:
    """Look the package up in each catalog that is selected and switched on."""
    loads = [ctx.memory(CatalogCache, of=catalog).tried for catalog in await _selected(wanted, ctx)]
    # After a restart the content is back in a moment, and an extension that waits for it has nothing to report.
    with suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_LOAD_SECONDS):
            for tried in loads:
                await tried.wait()
    found = SelectedCatalogs(wanted)
    for catalog in await _selected(wanted, ctx):
        name, content = catalog.metadata.name, ctx.memory(CatalogCache, of=catalog).content
        found.selected.append(name)
        if content is None:
            failure = catalog.status.failure
            found.outages.append(Outage(catalog, failure and replace(failure, object=catalog.ref)))
        elif problem := content.index.unreadable.get(wanted.package_name):
            cause = Cause(object=catalog.ref, reason=INVALID_CATALOG, message=problem, terminal=False)
            found.outages.append(Outage(catalog, cause))
        elif package := content.index.packages.get(wanted.package_name):
            found.offers.append(Offer(name, catalog.spec.priority, package, content.source.type == "Directory"))
    return found


async def _selected(wanted: CatalogFilter, ctx: Context) -> list[ClusterCatalog]:
    return [
        catalog
        for catalog in await ctx.list(ClusterCatalog)
        if catalog.spec.availability_mode == "Available"
        and catalog.metadata.deletion_timestamp is None
        and wanted.selector.matches(catalog.metadata.labels | dict.fromkeys(_NAME_LABELS, catalog.metadata.name))
    ]
