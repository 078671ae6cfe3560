"""Keeping a ClusterCatalog's content loaded."""

from upwell import Context, Failure, cause_of
from upwell.operators._shared import now
from upwell.operators.extension.catalog.parse import INVALID_CATALOG
from upwell.operators.extension.catalog.shelf import Content, Slot, shelf
from upwell.operators.extension.content.fetch import Fetcher, fetcher
from upwell.operators.extension.content.reference import Reference
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.catalog import (
    CatalogSource,
    ResolvedDirectory,
    ResolvedImage,
    ResolvedSource,
)


async def reconcile_catalog(catalog: ClusterCatalog, ctx: Context) -> None:
    """Load the catalog's content. If that fails, what was loaded before is still served."""
    slots, source = ctx.service(shelf), catalog.spec.source
    if catalog.spec.availability_mode == "Unavailable":
        _drop(catalog, ctx)
        return
    slot = slots[catalog.metadata.uid]
    ctx.note(slot)
    location = source.image or source.directory
    if location and location.poll_interval_minutes:
        ctx.wake_after(60 * location.poll_interval_minutes)
    try:
        with ctx.step("unpack"):
            slot.content = await _load(source, slot, ctx.service(fetcher))
    finally:
        slot.tried.set()
    if catalog.status.resolved_source != slot.content.source:
        catalog.status.resolved_source = slot.content.source
        catalog.status.last_unpacked = now()


async def finalize_catalog(catalog: ClusterCatalog, ctx: Context) -> None:
    """Free the catalog's content."""
    _drop(catalog, ctx)


def _drop(catalog: ClusterCatalog, ctx: Context) -> None:
    if slot := ctx.service(shelf).pop(catalog.metadata.uid, None):
        slot.tried.set()  # An extension may be waiting for it.


async def _load(source: CatalogSource, slot: Slot, fetch: Fetcher) -> Content:
    if source.directory:
        digest, index = await fetch.folder(source.directory.path, slot.parsed)
        return Content(ResolvedSource(type="Directory", directory=ResolvedDirectory(digest=digest)), index)
    reference = Reference.parse(source.image.ref if source.image else "")
    try:
        digest, index = await fetch.image(reference, slot.parsed)
    except Failure as error:
        if error.reason == INVALID_CATALOG and reference.digest:  # No push can mend it.
            raise Failure.from_cause(cause_of(error).with_terminal(True)) from None
        raise
    return Content(ResolvedSource(type="Image", image=ResolvedImage(ref=reference.pinned(digest))), index)
