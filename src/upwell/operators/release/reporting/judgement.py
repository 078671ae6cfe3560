"""What keeps a task from passing, and how much that matters. Pure."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial

from msgspec.structs import replace

from upwell import ApiError, Cause, Health, ObjectRef, cause_of
from upwell import health as health_of
from upwell.operators._shared import Object, dig
from upwell.operators.release.kinds import ClusterOperatorStatus, Effect, Mode, Timeouts
from upwell.operators.release.payloads.manifest import Manifest

SLOW = "SlowClusterOperator"

OPERATOR_PHRASES = {
    "ClusterOperatorNoVersions": ("does not declare expected versions", "do not declare expected versions"),
    "ClusterOperatorUpdating": ("is updating versions", "are updating versions"),
    "ClusterOperatorNotAvailable": ("is not available", "are not available"),
    "ClusterOperatorDegraded": ("is degraded", "are degraded"),
    SLOW: ("is slow to update", "are slow to update"),
}
"""What is said of one operator with this reason, and of several."""

_DEGRADED_EFFECTS: dict[Mode, Effect] = {
    "Initializing": "Report",
    "Updating": "FailAfterInterval",
    "Reconciling": "Fail",
}
_REFUSALS = {
    401: "UpdatePayloadClusterUnauthorized",
    403: "UpdatePayloadResourceForbidden",
    404: "UpdatePayloadResourceNotFound",
    409: "UpdatePayloadResourceConflict",
    422: "UpdatePayloadResourceInvalid",
    429: "UpdatePayloadClusterOverloaded",
    500: "UpdatePayloadClusterError",
    **dict.fromkeys((0, 502, 503, 504), "UpdatePayloadClusterDown"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Issue:
    """A task that has not passed: a wait if `effect` is "None", and otherwise a failure."""

    manifest: Manifest
    reason: str
    summary: str
    """In this operator's own words, which hold no secret and stay the same from one attempt to the next."""
    detail: str = ""
    """The words of the server or of the object."""
    cause: Cause | None = None
    effect: Effect = "Fail"
    terminal: bool = False
    blocks: bool = True
    """Whether the tasks that need this one are held back."""
    done: bool = False
    """Whether the release may complete in spite of it."""
    since: datetime | None = None
    """When the object was first seen unhealthy. None for a refused write, which leaves no object to wait for."""
    worsens_at: datetime | None = None
    """When a timeout will change its meaning, if that is still to come."""

    @property
    def is_wait(self) -> bool:
        return self.effect == "None"

    @property
    def counts_as_failing(self) -> bool:
        """Whether the condition Failing is to be True for it. That condition is more patient than Ready."""
        return not (self.is_wait or self.reason == SLOW or self.worsens_at)

    @property
    def node(self) -> Cause:
        """The task's node in the tree."""
        return Cause(
            object=self.manifest.ref,
            step=self.manifest.file,
            reason=self.reason,
            message=f"{self.summary}: {self.detail}" if self.detail else self.summary,
            terminal=self.terminal,
            causes=(replace(self.cause, object=None),) if self.cause else (),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Clock:
    """How long one object has been unhealthy, against the timeouts."""

    since: datetime
    now: datetime
    timeouts: Timeouts

    @property
    def slow_at(self) -> datetime | None:
        """When a wait becomes a failure; None if it has."""
        return self._upcoming(self.timeouts.slow_seconds)

    @property
    def degraded_at(self) -> datetime | None:
        """When the patience with a degraded operator ends; None if it has."""
        return self._upcoming(self.timeouts.degraded_seconds)

    def _upcoming(self, seconds: int) -> datetime | None:
        when = self.since + timedelta(seconds=seconds)
        return when if when > self.now else None


class Hold(Enum):
    """What an object holds back while it is not healthy."""

    CHAIN = auto()
    """The release's completion, and once it fails or is slow, the tasks that need it."""
    COMPLETION = auto()
    READY = auto()
    """Only the condition Ready."""
    NOTHING = auto()
    """It is not waited for. A failure is still reported."""


def hold_of(manifest: Manifest, live: Object, mode: Mode) -> Hold:
    """Return what `live` holds back. OpenShift's manifests count on most kinds not being waited for."""
    kind, status = (manifest.ref.group, manifest.ref.kind), live.get("status")
    follows_contract = dig(status, "contract") == "upwell.dev/v1" or dig(status, "observedGeneration") == -1
    if manifest.is_job or manifest.is_definition or follows_contract:
        return Hold.CHAIN
    if kind == ("apps", "Deployment"):
        # Its pods may need what follows it, such as the Service for which their certificate is issued.
        conditions = {(each["type"], each["status"]) for each in dig(status, "conditions") or ()}
        is_stuck = conditions & {("ReplicaFailure", "True"), ("Progressing", "False")}
        return Hold.CHAIN if is_stuck and mode != "Initializing" else Hold.COMPLETION
    # One node that is down keeps a DaemonSet from ever being ready.
    return {("apps", "StatefulSet"): Hold.COMPLETION, ("apps", "DaemonSet"): Hold.READY}.get(kind, Hold.NOTHING)


def is_only_suspected(live: Object, inspected: Health) -> bool:
    """Whether all that speaks against a custom resource is that objects which its spec names do not exist.

    That may be as it should: a payload has a CredentialsRequest for each cloud, and only one cloud's accounts are made.
    """
    failure = inspected.failure
    return bool(
        failure
        and "." in ObjectRef.of(live).group
        and all(cause.reason == "NotFound" for cause in failure.root_causes)
        and health_of(live).verdict != "failing"
    )


def refused_write(manifest: Manifest, error: Exception, *, number: int, total: int) -> Issue:
    """Return the issue of a request that failed. It is never terminal: the cluster may change its mind."""
    reason = "UpdatePayloadFailed"
    if isinstance(error, ApiError):
        missing = error.reason == "KindNotServed"
        reason = "UpdatePayloadResourceTypeMissing" if missing else _REFUSALS.get(error.code, reason)
    cause = cause_of(error).with_terminal(False)
    summary = f"Could not update {manifest} ({number} of {total})"
    return Issue(manifest=manifest, reason=reason, summary=summary, detail=cause.message, cause=cause)


def judge_object(manifest: Manifest, health: Health, clock: Clock, hold: Hold = Hold.CHAIN) -> Issue | None:
    """Return what is wrong with an applied object, if anything."""
    if health.verdict in ("ready", "unknown") or (hold is Hold.NOTHING and not health.failure):
        return None
    done = hold in (Hold.READY, Hold.NOTHING)
    effect: Effect = "Report" if done else "Fail"
    issue = partial(Issue, manifest=manifest, since=clock.since, effect=effect, blocks=hold is Hold.CHAIN, done=done)
    if failure := health.failure:
        # When the runtime cannot look below an object, it hands back the node that status has for it: this one.
        if failure.reason == "WorkloadNotProgressing" and failure.step == manifest.file and failure.causes:
            failure = failure.causes[0]
        return issue(
            reason="WorkloadNotProgressing",
            summary=f"{manifest} is failing",
            detail=failure.root_cause.message,
            cause=failure,
            terminal=failure.terminal,
        )
    state = Cause(reason=health.reason or "NotReady", message=health.message or health.verdict, terminal=False)
    if clock.slow_at is None:
        summary = f"{manifest} did not become ready in time"
        return issue(reason="WorkloadNotAvailable", summary=summary, detail=state.message, cause=state)
    return issue(
        reason="WorkloadProgressing",
        summary=f"{manifest} is not ready yet",
        detail=state.message,
        effect="None",
        blocks=manifest.is_job or manifest.is_definition,
        worsens_at=clock.slow_at,
    )


def judge_operator(manifest: Manifest, live: ClusterOperatorStatus, mode: Mode, clock: Clock) -> Issue | None:
    """Return why a ClusterOperator is not where its manifest expects it, if it is not."""

    def issue(reason: str, cause: Cause | None, effect: Effect = "Fail", *, lenient: bool = False) -> Issue:
        if effect == "None" and clock.slow_at is None:
            reason, effect = SLOW, "Fail"
        return Issue(
            manifest=manifest,
            reason=reason,
            summary=f"Cluster operator {manifest.ref.name} {OPERATOR_PHRASES[reason][0]}",
            cause=cause,
            effect=effect,
            terminal=cause is None,
            blocks=not lenient,
            done=lenient,
            since=clock.since,
            worsens_at={"None": clock.slow_at, "FailAfterInterval": clock.degraded_at}.get(effect),
        )

    # Components need each other to come up, so an install that waited for each to be perfect would never end.
    lenient = mode == "Initializing"
    expected = manifest.expected and manifest.expected.versions
    if not expected:
        return issue("ClusterOperatorNoVersions", None)
    if not live.conditions:
        return issue("ClusterOperatorUpdating", _said(live, "NoConditions", "it has not reported yet"), "None")
    if cause := _unless(live, "Available", "True"):
        return issue("ClusterOperatorNotAvailable", cause)
    if cause := _unless(live, "Degraded", "False"):
        return issue("ClusterOperatorDegraded", cause, _DEGRADED_EFFECTS[mode], lenient=lenient)
    reached = {each.name: each.version for each in live.versions}
    if behind := [each for each in expected if reached.get(each.name) != each.version]:
        gaps = (f"{each.name} is at {reached.get(each.name, 'no version')}, not {each.version}" for each in behind)
        return issue("ClusterOperatorUpdating", _said(live, "VersionBehind", "; ".join(gaps)), "None", lenient=lenient)
    return None


def _unless(live: ClusterOperatorStatus, type: str, wanted: str) -> Cause | None:
    condition = live.condition(type)
    if condition is None:
        return _said(live, "ConditionMissing", f"it reports no condition {type}")
    if condition.status == wanted:
        return None
    reason = condition.reason or f"{type}{condition.status}"
    return _said(live, reason, condition.message or f"its condition {type} is {condition.status}")


def _said(live: ClusterOperatorStatus, reason: str, message: str) -> Cause:
    """Return what an operator says, with the failure tree that it reports, if any, below."""
    return Cause(reason=reason, message=message, terminal=False, causes=(live.failure,) if live.failure else ())
