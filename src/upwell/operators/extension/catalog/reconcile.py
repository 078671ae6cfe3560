"""Keeping a ClusterCatalog's content loaded."""

from contextlib import suppress

from upwell import ApiError, Context, Failure, cause_of, clip
from upwell.content import ImageReference
from upwell.operators._shared import now, some_of
from upwell.operators.extension.catalog import backup
from upwell.operators.extension.catalog.cache import CatalogCache, Content
from upwell.operators.extension.catalog.parse import INVALID_CATALOG
from upwell.operators.extension.failures import classifying_errors
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.catalog import (
    CatalogSource,
    ResolvedDirectory,
    ResolvedImage,
    ResolvedSource,
)
from upwell.operators.extension.options import ExtensionOptions

_LISTED = 50


async def reconcile_catalog(catalog: ClusterCatalog, ctx: Context) -> None:
    """Load the catalog's content. If that fails, what was loaded before is still served."""
    cache, source = ctx.memory(CatalogCache), catalog.spec.source
    if catalog.spec.availability_mode == "Unavailable":
        cache.clear()
        with classifying_errors("deleting its backup"):
            await backup.discard(catalog, ctx)
        return
    ctx.note(cache)
    location = source.image or source.directory
    if location and location.poll_interval_minutes:
        ctx.wake_after(60 * location.poll_interval_minutes)
    try:
        if cache.content is None:
            await _restore(catalog, cache, ctx)
        with ctx.step("unpack"):
            cache.content = await _load(source, cache, ctx.options(ExtensionOptions))
    finally:
        cache.tried.set()
    problems, status = cache.content.index.problems, catalog.status
    if _record_source(catalog, cache.content) and problems:
        await ctx.event("ContentSkipped", some_of(problems, limit=3, separator="; "), warning=True)
    status.skipped = [clip(problem, max_bytes=512) for problem in problems[:_LISTED]] or None
    if status.skipped and len(problems) > _LISTED:
        status.skipped.append(f"and {len(problems) - _LISTED} more")
    if cache.saved != cache.content.source:
        with classifying_errors("backing up its content"):
            await backup.save(catalog, cache.content, ctx)
        cache.saved = cache.content.source


async def finalize_catalog(catalog: ClusterCatalog, ctx: Context) -> None:
    """Free the catalog's content."""
    ctx.memory(CatalogCache).clear()


async def _restore(catalog: ClusterCatalog, cache: CatalogCache, ctx: Context) -> None:
    with suppress(ApiError):  # The source may serve all the same, and saving will report the error.
        if content := await backup.restore(catalog, ctx):
            cache.content, cache.saved = content, content.source
            _record_source(catalog, content)


def _record_source(catalog: ClusterCatalog, content: Content) -> bool:
    """Say in the status what is served, and return whether that has changed."""
    changed = catalog.status.resolved_source != content.source
    if changed:
        catalog.status.resolved_source, catalog.status.last_unpacked = content.source, now()
    return changed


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
