"""Reconciling and finalizing a ClusterExtensionRevision."""

from contextlib import AbstractContextManager

from upwell import Cause, Context, Failure, Waiting
from upwell.operators._shared import controller_uid, now, some_of
from upwell.operators.extension.failures import classifying_errors
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.common import AVAILABLE, PROGRESSING
from upwell.operators.extension.kinds.revision import extension_name, has_succeeded, is_migrated, reason_for
from upwell.operators.extension.revision.account import reviewing_account
from upwell.operators.extension.revision.conditions import ARCHIVED, MIGRATED, PROBE_FAILURE, Probed, Unprobed
from upwell.operators.extension.revision.live import active_siblings
from upwell.operators.extension.revision.loading import RETRY_SECONDS, load
from upwell.operators.extension.revision.probes import NOT_OBSERVED
from upwell.operators.extension.revision.rollout import FailedProbe, Rollout
from upwell.operators.extension.revision.teardown import Purpose, Teardown

MINUTE_SECONDS = 60
_MIGRATING = "taking over the objects of a Helm release"


async def reconcile_revision(revision: ClusterExtensionRevision, ctx: Context) -> None:
    """Roll an Active revision out and keep it so; tear an Archived one down."""
    if revision.spec.lifecycle_state == "Archived":
        await _retire(revision, ctx)
        return
    if is_migrated(revision) and not has_succeeded(revision):
        ctx.note(Unprobed())
        raise Waiting(MIGRATED, _MIGRATING, after=0)
    with classifying_errors("looking after its siblings"):
        successors = await _archive_predecessors(revision, ctx)
    if successors and not has_succeeded(revision):
        await _wait_for_successors(revision, successors, ctx)
    with _first_rollout_deadline(revision, ctx), classifying_errors("reconciling"):
        phases = await load(revision, ctx)
        async with reviewing_account(revision, phases, ctx):
            unmet = await Rollout(revision, ctx).run(phases)
        await _judge(revision, unmet, ctx)
    if not has_succeeded(revision):
        ctx.wake_after(0)  # To archive the older ones, but only once Succeeded is stored: one is always installed.


async def finalize_revision(revision: ClusterExtensionRevision, ctx: Context) -> None:
    """Delete or retain a deleted revision's objects. Only an uninstall deletes those that hold data."""
    if revision.spec.lifecycle_state == "Archived":
        await _retire(revision, ctx)
        return
    name = extension_name(revision)
    with classifying_errors("reading its extension"):
        # Not from the cache, which may see the extension's deletion after the garbage collector has acted on it.
        extension = await ctx.api.get(ClusterExtension, name) if name else None
    await Teardown(revision, _purpose_of_deleting(revision, extension), ctx).run()


def _first_rollout_deadline(revision: ClusterExtensionRevision, ctx: Context) -> AbstractContextManager[None]:
    minutes = None if has_succeeded(revision) else revision.spec.progress_deadline_minutes
    return ctx.deadline(
        minutes and minutes * MINUTE_SECONDS,
        since=revision.metadata.creation_timestamp or now(),
        terminal=True,
        summary=f"not rolled out within {minutes} minute{'s' * (minutes != 1)}",
        after=RETRY_SECONDS,  # The rollout goes on, and may still succeed.
    )


def _purpose_of_deleting(revision: ClusterExtensionRevision, extension: ClusterExtension | None) -> Purpose:
    if any("orphan" in obj.metadata.finalizers for obj in (revision, extension) if obj):
        return Purpose.RELEASE
    if extension is None:
        return Purpose.RETIRE
    uninstalling = extension.metadata.deletion_timestamp and extension.metadata.uid == controller_uid(revision)
    return Purpose.UNINSTALL if uninstalling else Purpose.RELEASE


async def _retire(revision: ClusterExtensionRevision, ctx: Context) -> None:
    if reason_for(revision, PROGRESSING) != ARCHIVED:
        await Teardown(revision, Purpose.RETIRE, ctx).run()


async def _archive_predecessors(revision: ClusterExtensionRevision, ctx: Context) -> list[ClusterExtensionRevision]:
    """Archive the older Active siblings if this revision has succeeded, and return the newer ones."""
    active, number = await active_siblings(revision, ctx), revision.spec.revision
    for sibling in active:
        if has_succeeded(revision) and sibling.spec.revision < number:
            await ctx.api.patch(sibling, {"spec": {"lifecycleState": "Archived"}})
    return [sibling for sibling in active if sibling.spec.revision > number]


async def _wait_for_successors(
    revision: ClusterExtensionRevision, successors: list[ClusterExtensionRevision], ctx: Context
) -> None:
    """Only probe. A superseded revision reports neither its errors nor its deadline."""
    with classifying_errors("probing"):
        unmet = await Rollout(revision, ctx, probe_only=True).run(await load(revision, ctx))
    ctx.note(Probed(_describe(unmet)))
    raise Waiting("Superseded", f"it gives way to {some_of([successor.metadata.name for successor in successors])}")


async def _judge(revision: ClusterExtensionRevision, unmet: list[FailedProbe], ctx: Context) -> None:
    """Return if all probes pass. Waiting for a first rollout is no failure, unless what is awaited reports one."""
    if reason_for(revision, AVAILABLE) == MIGRATED and {each.assertion for each in unmet} == {NOT_OBSERVED}:
        ctx.note(Unprobed())  # Taking a Deployment over gives it a new generation, though no pod changes.
        raise Waiting(MIGRATED, _MIGRATING)
    faults = [(each, cause) for each in unmet if not each.handed_over and (cause := await _fault(revision, each, ctx))]
    failing = _describe(unmet)
    ctx.note(Probed(failing))
    if faults:
        first, cause = faults[0]
        message = cause.message if cause.reason == PROBE_FAILURE else _with_root_cause(first, cause)
        raise Failure(PROBE_FAILURE, message, causes=[cause for _, cause in faults], step=first.phase)
    if failing:
        raise Waiting(PROBE_FAILURE, failing)


async def _fault(revision: ClusterExtensionRevision, unmet: FailedProbe, ctx: Context) -> Cause | None:
    if unmet.live and (failure := (await ctx.inspect(unmet.live)).failure):
        return failure.with_terminal(False)  # It may yet recover, and then so does the rollout.
    if has_succeeded(revision):
        return Cause(object=unmet.ref, reason=PROBE_FAILURE, message=unmet.message, terminal=False)
    return None


def _with_root_cause(unmet: FailedProbe, cause: Cause) -> str:
    return f"phase {unmet.phase}: {unmet.ref}: {cause.root_cause.message}"


def _describe(unmet: list[FailedProbe]) -> str | None:
    return some_of([each.message for each in unmet], limit=3, separator="; ") or None
