"""A revision's Available, Progressing and Succeeded, from the outcome of an attempt. Pure."""

from dataclasses import dataclass

from upwell import Outcome
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.common import AVAILABLE, BLOCKED, PROGRESSING, RETRYING, SUCCEEDED
from upwell.operators.extension.kinds.revision import RevisionStatus, reason_for

ARCHIVED = "Archived"
DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"
MIGRATED = "Migrated"
PROBE_FAILURE = "ProbeFailure"
ROLLING_OUT = "RollingOut"
FAILING_REASONS = (RETRYING, BLOCKED, DEADLINE_EXCEEDED)
"""The reasons of Progressing that say that something is wrong."""


@dataclass(frozen=True, slots=True)
class Probed:
    """The attempt got to read the probes, with no error on the way."""

    failing: str | None


@dataclass(frozen=True, slots=True)
class Unprobed:
    """The revision was made from a Helm release, and its objects have not been probed yet."""


def project_revision(revision: ClusterExtensionRevision, outcome: Outcome) -> None:
    """Set the revision's own conditions."""
    status, failure = revision.status, outcome.failure
    message = shown.message if (shown := failure or outcome.waiting) else ""
    if not outcome.finished:
        if reason_for(revision, PROGRESSING) in (None, *FAILING_REASONS):
            status.set_condition(PROGRESSING, True, ROLLING_OUT, message)
    elif outcome.noted(Unprobed):
        status.set_condition(AVAILABLE, None, MIGRATED, message)
        status.set_condition(PROGRESSING, True, ROLLING_OUT, message)
        status.set_condition(SUCCEEDED, True, SUCCEEDED, "it was rolled out by Helm")
    elif probed := outcome.noted(Probed):
        _project_probes(revision, probed, outcome, message)
    elif outcome.state == "ready":
        _project_archived(status)
    else:
        status.set_condition(AVAILABLE, None, "Reconciling", message)
        status.set_condition(PROGRESSING, outcome.state != "stalled", _reason_unless(RETRYING, outcome), message)


def _project_probes(revision: ClusterExtensionRevision, probed: Probed, outcome: Outcome, message: str) -> None:
    status = revision.status
    if probed.failing:
        status.set_condition(AVAILABLE, False, PROBE_FAILURE, probed.failing)
    else:
        status.set_condition(AVAILABLE, True, "ProbesSucceeded", "every object exists and passes its probes")
    if outcome.state == "ready":
        message = f"revision {revision.spec.revision} is rolled out"
        status.set_condition(PROGRESSING, True, SUCCEEDED, message)
        status.set_condition(SUCCEEDED, True, SUCCEEDED, message)
    else:
        status.set_condition(PROGRESSING, outcome.state != "stalled", _reason_unless(ROLLING_OUT, outcome), message)


def _project_archived(status: RevisionStatus) -> None:
    message = "the revision is archived"
    status.set_condition(AVAILABLE, None, ARCHIVED, message)
    status.set_condition(PROGRESSING, False, ARCHIVED, message)
    status.set_condition("Ready", True, ARCHIVED, message)


def _reason_unless(usual: str, outcome: Outcome) -> str:
    """Return `usual`, unless the failure is terminal."""
    if outcome.failure is None or not outcome.failure.terminal:
        return usual
    return DEADLINE_EXCEEDED if outcome.failure.reason == DEADLINE_EXCEEDED else BLOCKED
