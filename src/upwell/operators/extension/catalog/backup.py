"""A catalog's last good content in a ConfigMap, so that it outlives the process."""

import base64
import lzma

import msgspec

from upwell import Context, Failure, ObjectRef, controller_of, to_wire
from upwell.operators._shared import Object, canonical, digest_of
from upwell.operators.extension.catalog.cache import Content
from upwell.operators.extension.catalog.parse import parse_catalog
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.catalog import ResolvedSource
from upwell.operators.extension.objects import CONFIG_MAP, controlled_by
from upwell.operators.extension.options import ExtensionOptions
from upwell.operators.extension.system import create_in_system_namespace

MAX_BYTES = 1000 * 2**10
_DOCUMENTS = "catalog.json.xz"


async def restore(catalog: ClusterCatalog, ctx: Context) -> Content | None:
    """Return what was saved for this very catalog, if anything was and it is whole."""
    ref = _ref(catalog, ctx)
    saved = await ctx.api.get(CONFIG_MAP, ref.name, namespace=ref.namespace)
    owner = controller_of(saved) if saved else None
    if saved is None or owner is None or owner.uid != catalog.metadata.uid:
        return None
    try:
        return await ctx.run_blocking(_decode, saved, ctx.options(ExtensionOptions).max_content_mib << 20)
    except (KeyError, ValueError, lzma.LZMAError, Failure):
        await ctx.event("BackupUnreadable", f"{ref} is damaged; the next good load replaces it", warning=True)
        return None


async def save(catalog: ClusterCatalog, content: Content, ctx: Context) -> None:
    """Replace what was saved. One object holds it all, so that a crash cannot leave half of it."""
    ref = _ref(catalog, ctx)
    packed = await ctx.run_blocking(lzma.compress, content.index.documents, preset=2)
    data = {
        "source.json": canonical(to_wire(content.source)).decode(),
        "unreadable.json": canonical(content.index.unreadable).decode(),
    }
    if len(packed) + len(canonical(data)) > MAX_BYTES:
        await discard(catalog, ctx)
        await ctx.event("BackupTooLarge", "the content is too large to be kept across a restart", warning=True)
        return
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": ref.name, "namespace": ref.namespace, "ownerReferences": [controlled_by(catalog)]},
        "data": data,
        "binaryData": {_DOCUMENTS: base64.b64encode(packed).decode()},
    }
    if not await create_in_system_namespace(config_map, ctx):
        await ctx.api.patch(ref, config_map)


async def discard(catalog: ClusterCatalog, ctx: Context) -> None:
    """Delete what was saved."""
    await ctx.api.delete(_ref(catalog, ctx))


def _ref(catalog: ClusterCatalog, ctx: Context) -> ObjectRef:
    name = catalog.metadata.name
    short = name if len(name) <= 200 else digest_of(name)[-32:]
    namespace = ctx.options(ExtensionOptions).system_namespace
    return ObjectRef(api_version="v1", kind="ConfigMap", name=f"catalog-{short}", namespace=namespace)


def _decode(saved: Object, limit: int) -> Content:
    documents = lzma.LZMADecompressor().decompress(base64.b64decode(saved["binaryData"][_DOCUMENTS]), limit)
    index = parse_catalog({"catalog.json": documents})
    index.unreadable = msgspec.json.decode(saved["data"]["unreadable.json"], type=dict[str, str])
    return Content(msgspec.json.decode(saved["data"]["source.json"], type=ResolvedSource), index)
