"""Reconciling and finalizing a ClusterExtension."""

from upwell import Cause, Context, Failure, Waiting
from upwell.operators._shared import controller_uid, some_of
from upwell.operators.extension import keys
from upwell.operators.extension.failures import classifying_errors
from upwell.operators.extension.install.catalogs import select_catalogs
from upwell.operators.extension.install.conditions import FromRevisions
from upwell.operators.extension.install.deprecation import Notices
from upwell.operators.extension.install.history import History, bundle_of
from upwell.operators.extension.install.migration import draft_from_helm, hide_from_helm
from upwell.operators.extension.install.revisions import (
    account_of,
    create_revision,
    has_wanted_protection,
    spec_digests,
)
from upwell.operators.extension.install.upgrade import next_draft
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.extension import InstallStatus
from upwell.operators.extension.kinds.revision import has_succeeded, is_stalled
from upwell.operators.extension.objects import controlled_by
from upwell.operators.extension.revision.conditions import ROLLING_OUT


async def reconcile_extension(extension: ClusterExtension, ctx: Context) -> None:
    """Make the next revision if one is due, and report the state of all of them."""
    history = await _list_revisions(extension, ctx)
    try:
        with classifying_errors("reconciling"):
            await _sync_revisions(extension, history, ctx)
            await _advance(extension, history, ctx)
    except Failure as error:
        if history.failures:
            # Its own error stays the first root cause.
            own = error.causes or (Cause(reason=error.reason, message=error.message, terminal=error.terminal),)
            error.causes = (*own, *history.failures)
        raise
    except Waiting:
        if not history.failures:
            raise
    await _report_revisions(await _list_revisions(extension, ctx), ctx)


async def finalize_extension(extension: ClusterExtension, ctx: Context) -> None:
    """Uninstall: delete the revisions, which delete their objects, CRDs included."""
    if "orphan" in extension.metadata.finalizers:
        return
    history = await _list_revisions(extension, ctx)
    own = History(revision for revision in history.all if controller_uid(revision) == extension.metadata.uid)
    with classifying_errors("uninstalling"):
        for revision in own.all:
            if revision.metadata.deletion_timestamp is None:
                await ctx.api.delete(revision)
    if own.all:
        ctx.note(FromRevisions())
        if failures := own.failures:
            raise Failure.from_causes(failures[0].reason, failures)
        raise Waiting("Uninstalling", f"waiting for the teardown of {some_of([r.metadata.name for r in own.all])}")


async def _list_revisions(extension: ClusterExtension, ctx: Context) -> History:
    """Return the extension's revisions, and record what must outlive them."""
    with classifying_errors("listing the revisions"):
        history = History(await ctx.list(ClusterExtensionRevision, labels={keys.OWNER_NAME: extension.metadata.name}))
    ctx.note(history)
    status = extension.status
    status.last_revision = max(status.last_revision, history.last_number)
    if history.installed and (bundle := bundle_of(history.installed)):
        status.install = InstallStatus(bundle=bundle)
    return history


async def _sync_revisions(extension: ClusterExtension, history: History, ctx: Context) -> None:
    for revision in history.all:
        if revision.metadata.controller is None and revision.metadata.deletion_timestamp is None:
            # An earlier extension of this name was deleted with --cascade=orphan.
            owners = [*revision.metadata.owner_references, controlled_by(extension)]
            await ctx.api.patch(revision, {"metadata": {"ownerReferences": owners}})
    account = account_of(extension)
    for revision in history.active:
        if revision.spec.service_account != account:
            await ctx.api.patch(revision, {"spec": {"serviceAccount": account}})
    minutes = extension.spec.progress_deadline_minutes
    if history.newest and history.newest.spec.progress_deadline_minutes != minutes:
        await ctx.api.patch(history.newest, {"spec": {"progressDeadlineMinutes": minutes}})


async def _advance(extension: ClusterExtension, history: History, ctx: Context) -> None:
    catalogs = await select_catalogs(extension.spec.source.catalog, ctx)
    preferred = max(catalogs.offers, key=lambda offer: offer.priority, default=None)
    ctx.note(Notices(preferred.package if preferred else None))
    last, release = extension.status.last_revision, extension.metadata.annotations.get(keys.MIGRATE_FROM_HELM)
    # If the latest revision was deleted or archived, an older one does not stand in for it.
    current = history.newest if history.newest and history.newest.spec.revision == last else None
    if release and not last:
        with ctx.step("migrate"):
            draft = await draft_from_helm(extension, release, catalogs, ctx)
        await create_revision(extension, draft, history, ctx)
    elif current and (_is_under_way(current, extension) or not await hide_from_helm(extension, current, ctx)):
        return
    elif upgrade := await next_draft(extension, current, catalogs, ctx):
        await create_revision(extension, upgrade, history, ctx)
    elif current and not _matches_spec(current, extension):
        await ctx.api.patch(current, {"metadata": {"annotations": spec_digests(extension)}})


def _is_under_way(revision: ClusterExtensionRevision, extension: ClusterExtension) -> bool:
    """Whether a rollout is to go on, whatever the catalogs say by now."""
    return (
        not has_succeeded(revision)
        and not is_stalled(revision)
        and _matches_spec(revision, extension)
        and has_wanted_protection(revision, extension)
    )


def _matches_spec(revision: ClusterExtensionRevision, extension: ClusterExtension) -> bool:
    return spec_digests(extension).items() <= revision.metadata.annotations.items()


async def _report_revisions(history: History, ctx: Context) -> None:
    """Raise if a revision is failing or still rolling out."""
    ctx.note(FromRevisions())
    await ctx.require(history.relevant, reason=lambda failure: failure.reason, waiting=ROLLING_OUT)
    if history.outdated:
        raise Waiting(ROLLING_OUT, f"{history.outdated[0].ref}: not yet done")
