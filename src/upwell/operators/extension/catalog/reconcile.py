"""Keeping a ClusterCatalog's content loaded."""

from upwell import Context, Failure, cause_of
from upwell.content import ImageReference
from upwell.operators._shared import now
from upwell.operators.extension.catalog.cache import CatalogCache, Content
from upwell.operators.extension.catalog.parse import INVALID_CATALOG
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.catalog import (
    CatalogSource,
    ResolvedDirectory,
    ResolvedImage,
    ResolvedSource,
)
from upwell.operators.extension.options import ExtensionOptions


async def reconcile_catalog(catalog: ClusterCatalog, ctx: Context) -> None:
    """Load the catalog's content. If that fails, what was loaded before is still served."""
    cache, source = ctx.memory(CatalogCache), catalog.spec.source
    if catalog.spec.availability_mode == "Unavailable":
        cache.clear()
        return
    ctx.note(cache)
    location = source.image or source.directory
    if location and location.poll_interval_minutes:
        ctx.wake_after(60 * location.poll_interval_minutes)
    try:
        with ctx.step("unpack"):
            cache.content = await _load(source, cache, ctx.options(ExtensionOptions))
    finally:
        cache.tried.set()
    if catalog.status.resolved_source != cache.content.source:
        catalog.status.resolved_source = cache.content.source
        catalog.status.last_unpacked = now()


async def finalize_catalog(catalog: ClusterCatalog, ctx: Context) -> None:
    """Free the catalog's content."""
    ctx.memory(CatalogCache).clear()


async def _load(source: CatalogSource, cache: CatalogCache, options: ExtensionOptions) -> Content:
    if source.directory:
        digest, index = await cache.fetcher.folder(source.directory.path, options)
        return Content(ResolvedSource(type="Directory", directory=ResolvedDirectory(digest=digest)), index)
    reference = ImageReference.parse(source.image.ref if source.image else "")
    try:
        digest, index = await cache.fetcher.image(reference, options)
    except Failure as error:
        if error.reason == INVALID_CATALOG and reference.digest:  # No push can mend it.
            raise Failure.from_cause(cause_of(error).with_terminal(True)) from None
        raise
    return Content(ResolvedSource(type="Image", image=ResolvedImage(ref=str(reference.pinned(digest)))), index)
