"""Deciding whether an extension needs another revision, and of what."""

from collections.abc import AsyncIterator

from semver import Version

from upwell import Context, Failure, Host, Stalled
from upwell.content import ImageReference
from upwell.operators._shared import digest_of
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.parse import BUNDLE, Contents
from upwell.operators.extension.bundle.render import render
from upwell.operators.extension.catalog.resolve import Candidate, version_range
from upwell.operators.extension.fetch import Fetcher
from upwell.operators.extension.install.catalogs import SelectedCatalogs
from upwell.operators.extension.install.dependencies import check_dependencies
from upwell.operators.extension.install.deprecation import Notices
from upwell.operators.extension.install.history import bundle_of
from upwell.operators.extension.install.revisions import (
    Draft,
    check_crds,
    has_wanted_protection,
    protection_of,
    spec_digests,
    target_of,
)
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.extension import BundleId
from upwell.operators.extension.kinds.revision import has_succeeded, is_migrated
from upwell.operators.extension.options import ExtensionOptions

_CACHED_BUNDLES = 64
_NOT_FETCHED = ("SourceUnavailable", "InvalidReference")


async def bundles(_: Host) -> AsyncIterator[Fetcher[Contents]]:
    """The bundles that were read last."""
    yield Fetcher(BUNDLE, size=_CACHED_BUNDLES)


async def next_draft(
    extension: ClusterExtension, current: ClusterExtensionRevision | None, catalogs: SelectedCatalogs, ctx: Context
) -> Draft | None:
    """Return what the next revision is to hold, or None if `current`, the latest one, will do."""
    config, install = extension.spec.config.inline, extension.status.install
    with ctx.step("resolve"):
        kept = _satisfying_bundle(extension, current)
        if kept and not catalogs.selected:
            return None
        installed = install.bundle if install else None
        same = current and bundle_of(current) == installed
        image = current.metadata.annotations.get(keys.BUNDLE_REFERENCE) if current and same else None
        choice = await ctx.run_blocking(catalogs.choose, installed, image)
    ctx.note(Notices(choice.offer.package))
    bundle = BundleId(name=choice.bundle.name, version=str(choice.bundle.version))
    if current and is_migrated(current) and kept and kept.version == bundle.version:
        return None  # The bundle's objects need not be the chart's, and replacing those could restart pods.
    try:
        with ctx.step("unpack"):
            contents = await _fetch(choice, ctx)
        phases = await ctx.run_blocking(render, contents, target_of(extension, bundle.version), config)
    except Failure as error:
        if error.reason not in _NOT_FETCHED:
            error.step = "render"  # A bundle is parsed as it is fetched, so that only the result is cached.
        elif kept == bundle:
            return None
        raise
    with ctx.step("dependencies"):
        await check_dependencies(choice.bundle, contents.manifests, ctx)
    digest = await ctx.run_blocking(digest_of, phases)
    if (
        current
        and bundle_of(current) == bundle
        and current.metadata.annotations.get(keys.CONTENT_DIGEST) == digest
        and has_wanted_protection(current, extension)
    ):
        return None
    annotations = {keys.BUNDLE_REFERENCE: choice.bundle.image, keys.CONTENT_DIGEST: digest}
    draft = Draft(bundle=bundle, phases=phases, protection=protection_of(extension), annotations=annotations)
    if extension.spec.install.preflight.crd_upgrade_safety.enforcement == "Strict":
        with ctx.step("preflight"):
            await check_crds(draft, ctx)
    return draft


def _satisfying_bundle(extension: ClusterExtension, current: ClusterExtensionRevision | None) -> BundleId | None:
    """Return the bundle of `current` if that is installed, and is still what the spec asks for."""
    allowed = version_range(extension.spec.source.catalog)
    bundle = bundle_of(current) if current and has_succeeded(current) else None
    if current is None or bundle is None or (allowed and not allowed.allows(Version.parse(bundle.version))):
        return None
    same_config = current.metadata.annotations.get(keys.CONFIG_DIGEST) == spec_digests(extension)[keys.CONFIG_DIGEST]
    return bundle if same_config else None


async def _fetch(choice: Candidate, ctx: Context) -> Contents:
    fetcher, options, image = ctx.service(bundles), ctx.options(ExtensionOptions), choice.bundle.image
    if not image.startswith("dir:"):
        return (await fetcher.image(ImageReference.parse(image), options))[1]
    if not choice.offer.from_directory:
        message = f"{choice.bundle.name} is at {image}, but a catalog image cannot refer to a folder"
        raise Stalled("InvalidReference", message)
    return (await fetcher.folder(image.removeprefix("dir:"), options))[1]
