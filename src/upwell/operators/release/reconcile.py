"""Reconciling a ClusterVersion."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from upwell import Cause, Context, Failure, ObjectRef, Waiting, clip
from upwell.operators._shared import now
from upwell.operators.release import history
from upwell.operators.release.acceptance import Memory, choose_payload
from upwell.operators.release.applying.components import list_components
from upwell.operators.release.applying.tasks import Pass
from upwell.operators.release.kinds import GROUP, OPENSHIFT_OPERATOR, VERSION, ClusterVersion, Pending, Progress
from upwell.operators.release.payloads.load import Payload
from upwell.operators.release.preconditions import upgrade_blocker
from upwell.operators.release.reporting.conditions import Findings, working_towards
from upwell.operators.release.reporting.judgement import Issue

RESYNC = 120
_MAX_PENDING = 100
_MAX_PENDING_MESSAGE_BYTES = 256

log = logging.getLogger(__name__)


async def reconcile_version(cluster: ClusterVersion, ctx: Context) -> None:
    """Accept a release, go through its task graph, and report all that was found."""
    memory, accepted = ctx.memory(Memory), cluster.status.desired
    if memory.accepted is None:  # Nothing has been applied since the start of this process.
        memory.since = {_task_of(each.object): each.since for each in cluster.status.pending}
    operators, openshift = await list_components(ctx)
    payload, refusals = await choose_payload(cluster, ctx, memory, operators)
    if cluster.status.desired != accepted:
        # An attempt of its own, so that the whole status tells of a new release before any of it is applied.
        ctx.note(Findings(payload=payload, upgrade_blocker=upgrade_blocker(cluster, operators)))
        raise Waiting(*working_towards(cluster, []), after=0)
    issues = await _apply(cluster, ctx, memory, payload, openshift=openshift) if payload else []

    blocker = upgrade_blocker(cluster, operators)
    errors = [ctx.redacted(node) for node in (*refusals, *(issue.node for issue in issues if not issue.is_wait))]
    _log_new_errors(errors, memory)
    findings = Findings(payload=payload, refusals=refusals, issues=issues, redacted=errors, upgrade_blocker=blocker)
    cluster.status.pending = [_pending(issue, issue.since) for issue in issues if issue.since][:_MAX_PENDING]
    ctx.note(findings)
    _set_timers(ctx, issues)
    if failure := findings.failure:
        # The recovery of an object is seen by a watch. That of a refused write or release is seen only by trying.
        is_watched = not refusals and all(issue.since for issue in issues)
        raise Failure.from_cause(failure, after=RESYNC if is_watched else None)
    if issues:
        reason, message = working_towards(cluster, issues)
        if history.mode_of(cluster.status.history) == "Reconciling":
            reason, message = issues[0].reason, issues[0].node.message
        raise Waiting(reason, message)


async def _apply(
    cluster: ClusterVersion, ctx: Context, memory: Memory, payload: Payload, *, openshift: bool
) -> list[Issue]:
    """Make one pass over `payload`, record how far it got, and return what did not pass."""
    status = cluster.status
    mode = history.mode_of(status.history)
    if mode != "Reconciling":
        await ctx.save()  # No request, unless the new entry of the history is still unwritten.
    results = await Pass(ctx, cluster, payload, memory.since, openshift=openshift).run()
    for ref, issue in results.items():
        if issue is None:
            memory.since.pop(ref, None)
        elif issue.since:
            memory.since[ref] = issue.since
    jobs = {manifest.ref for manifest in payload.manifests if manifest.is_job}
    status.completed_jobs = [each for each in status.completed_jobs if each.object in jobs]
    issues = [issue for issue in results.values() if issue]
    done, total = len(results) - sum(not issue.done for issue in issues), len(payload.manifests)
    if done == total and mode != "Reconciling":
        status.history = history.complete(status.history, now=now())
        if issues:  # What an install lets pass is judged more strictly from here on.
            return await _apply(cluster, ctx, memory, payload, openshift=openshift)
    status.version_hash = payload.digest
    status.progress = Progress(mode=history.mode_of(status.history), done=done, total=total)
    return issues


def _log_new_errors(errors: Sequence[Cause], memory: Memory) -> None:
    """Status has room for only some of many errors. The runtime logs a lone one."""
    for error in errors:
        if len(errors) > 1 and (error.object, error.reason) not in memory.logged:
            root = error.root_cause.message
            detail = "" if root in error.message else f" (root cause: {root})"
            log.warning("%s: %s: %s%s", error.step, error.reason, error.message, detail)
    memory.logged = frozenset((error.object, error.reason) for error in errors)


def _task_of(ref: ObjectRef) -> ObjectRef:
    """A ClusterOperator's task goes by our kind, whichever its component reports on."""
    return replace(ref, api_version=f"{GROUP}/{VERSION}") if ref.qualified_kind == OPENSHIFT_OPERATOR else ref


def _pending(issue: Issue, since: datetime) -> Pending:
    return Pending(
        object=issue.manifest.ref,
        file=issue.manifest.file,
        reason=issue.reason,
        message=clip(issue.summary, max_bytes=_MAX_PENDING_MESSAGE_BYTES),
        effect=issue.effect,
        since=since,
    )


def _set_timers(ctx: Context, issues: Sequence[Issue]) -> None:
    ctx.wake_after(RESYNC)  # Also when stalled: no watch sees a folder change.
    if timeouts := [issue.worsens_at for issue in issues if issue.worsens_at]:
        ctx.wake_after(max((min(timeouts) - datetime.now(UTC)).total_seconds(), 0))
