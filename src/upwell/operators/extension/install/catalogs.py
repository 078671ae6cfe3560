"""What the catalogs that an extension selects have to offer it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from upwell import Context, Failure, Waiting
from upwell.operators._shared import some_of
from upwell.operators.extension import keys
from upwell.operators.extension.catalog.cache import CatalogCache
from upwell.operators.extension.catalog.index import Offer
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.extension import CatalogFilter

_FIRST_LOAD_SECONDS = 20


@dataclass(slots=True)
class Survey:
    """The selected catalogs, and the package as each of them has it."""

    wanted: CatalogFilter
    selected: list[str] = field(default_factory=list)
    not_serving: list[ClusterCatalog] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)

    def require_all(self) -> None:
        """Raise unless every catalog serves: the one that is missing may be the one that would have won."""
        failures = [replace(each.status.failure, object=each.ref) for each in self.not_serving if each.status.failure]
        names = some_of([catalog.metadata.name for catalog in self.not_serving])
        if failures:
            message = f"the catalog {names} has no content: {failures[0].message}"
            raise Failure("CatalogNotServing", message, causes=failures)
        if names:
            raise Waiting("CatalogLoading", f"waiting for the catalog {names} to load", after=1, keep_failure=True)

    def require_offers(self) -> list[Offer]:
        """Return the offers of all the catalogs, of which there is at least one."""
        self.require_all()
        if not self.offers:
            where = f"the catalogs are {some_of(self.selected)}" if self.selected else "no ClusterCatalog is selected"
            raise Failure("PackageNotFound", f"no catalog has the package {self.wanted.package_name}; {where}")
        return self.offers


async def survey(wanted: CatalogFilter, ctx: Context) -> Survey:
    """Look the package up in each catalog that is selected and switched on."""
    loads = [ctx.memory(CatalogCache, of=catalog).tried for catalog in await _selected(wanted, ctx)]
    # After a restart the content is back in a moment, and an extension that waits for it has nothing to report.
    with suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_LOAD_SECONDS):
            for tried in loads:
                await tried.wait()
    found = Survey(wanted)
    for catalog in await _selected(wanted, ctx):
        name, content = catalog.metadata.name, ctx.memory(CatalogCache, of=catalog).content
        found.selected.append(name)
        if content is None:
            found.not_serving.append(catalog)
        elif package := content.index.get(wanted.package_name):
            found.offers.append(Offer(name, catalog.spec.priority, package, content.source.type == "Directory"))
    return found


async def _selected(wanted: CatalogFilter, ctx: Context) -> list[ClusterCatalog]:
    return [
        catalog
        for catalog in await ctx.list(ClusterCatalog)
        if catalog.spec.availability_mode == "Available"
        and catalog.metadata.deletion_timestamp is None
        and wanted.selector.matches(catalog.metadata.labels | {keys.CATALOG_NAME: catalog.metadata.name})
    ]
