"""A ClusterVersion's own conditions, all from one outcome. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from upwell import Cause, Outcome
from upwell.operators._shared import some_of
from upwell.operators.release.history import last_completed, mode_of
from upwell.operators.release.kinds import ClusterVersion, ClusterVersionSpec, ClusterVersionStatus
from upwell.operators.release.payloads.capabilities import requested
from upwell.operators.release.payloads.load import Payload
from upwell.operators.release.reporting.issues_json import issues_json
from upwell.operators.release.reporting.judgement import OPERATOR_PHRASES, SLOW, Issue
from upwell.operators.release.reporting.tree import MAX_LISTED, branches_of, members_of, plural, tree_of

IMPLICIT_CAPABILITIES = "ImplicitlyEnabledCapabilities"
ISSUES = "ReconciliationIssues"
ISSUES_GATE = "ReconciliationIssuesCondition"


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """All that an attempt found, before any bound."""

    payload: Payload | None = None
    """The one that is being applied."""
    refusals: Sequence[Cause] = ()
    """Why the desired release is not accepted; and, if so, why the accepted one cannot be loaded."""
    issues: Sequence[Issue] = ()
    """In payload order."""
    redacted: Sequence[Cause] = ()
    """The node of each refusal and each failing task, fit to be stored."""
    upgrade_blocker: Cause | None = None

    @property
    def failure(self) -> Cause | None:
        return tree_of([*self.refusals, *(issue.node for issue in self.issues if not issue.is_wait)])

    @property
    def pending(self) -> list[Issue]:
        return [issue for issue in self.issues if issue.since]


def feature_gates(spec: ClusterVersionSpec) -> frozenset[str]:
    """Return the gates that are on: those named, and those that the feature set implies."""
    implied = [ISSUES_GATE] if spec.feature_set in ("TechPreviewNoUpgrade", "DevPreviewNoUpgrade") else []
    return frozenset([*spec.feature_gates, *implied])


def working_towards(cluster: ClusterVersion, pending: Sequence[Issue]) -> tuple[str, str]:
    """Return the reason and the message of an install or an update that is under way."""
    message = f"Working towards {_version(cluster)}"
    if progress := cluster.status.progress:
        message += f": {progress.done} of {progress.total} done ({100 * progress.done // progress.total}% complete)"
    if not pending:
        return "Applying", message
    names = [each.manifest.ref.name if each.manifest.expected else str(each.manifest.ref) for each in pending]
    reason = pending[0].reason
    is_shared = reason in OPERATOR_PHRASES and any(each.reason == reason for each in pending[1:])
    return plural(reason) if is_shared else reason, f"{message}, waiting on {some_of(names, limit=MAX_LISTED)}"


def project_version(cluster: ClusterVersion, outcome: Outcome) -> None:
    """Set every condition but the standard three."""
    status = cluster.status
    # No findings: the attempt is still running, or it ended in an error of its own, which is then all there is to say.
    noted = outcome.noted(Findings)
    findings = noted or Findings(refusals=[outcome.failure] if outcome.failure else [])
    failing = _failing(findings, outcome.failure)

    if completed := last_completed(status.history):
        status.set_condition("Available", True, "AsExpected", f"Done applying {completed.version}")
    else:
        status.set_condition("Available", False, "Applying", "No release has been fully applied yet")
    _set_progressing(cluster, findings, failing)
    if noted:
        _set_acceptance(status, noted)
        _set_implicit_capabilities(cluster)
    if outcome.finished:
        _set_failing(status, findings, failing)
    else:
        _set_undecided(status, "Failing")
    if ISSUES_GATE not in feature_gates(cluster.spec):
        status.remove_condition(ISSUES)
    elif not outcome.finished:
        _set_undecided(status, ISSUES)
    elif message := issues_json(_every_error(findings, outcome.failure), findings.issues):
        status.set_condition(ISSUES, True, "IssuesFound", message)
    else:
        status.set_condition(ISSUES, False, "NoIssues", "No issues found during reconciliation")


def _every_error(findings: Findings, failure: Cause | None) -> Cause | None:
    """Return the tree with all that the bounds of status have cut from it."""
    is_cut = failure is not None and any(node.omitted for node in failure.walk())
    # Otherwise in the words of status, since those stay the same while a fault lasts.
    return tree_of(findings.redacted) if is_cut and findings.redacted else failure


def _failing(findings: Findings, failure: Cause | None) -> Cause | None:
    """Return the root of the tree without the nodes that Failing has patience with."""
    failures = [issue for issue in findings.issues if not issue.is_wait]
    if all(issue.counts_as_failing for issue in failures):
        return failure
    # In the words of status wherever the bounds left them, since those stay the same while a fault lasts.
    stored = {(node.object, node.step): node for branch in branches_of(failure)[0] for node in members_of(branch)}
    nodes = [*findings.refusals, *(issue.node for issue in failures if issue.counts_as_failing)]
    return tree_of(stored.get((node.object, node.step), node) if node.object else node for node in nodes)


def _set_failing(status: ClusterVersionStatus, findings: Findings, failing: Cause | None) -> None:
    if failing:
        status.set_condition("Failing", True, failing.reason, failing.message)
    elif slow := tree_of(issue.node for issue in findings.issues if issue.reason == SLOW):
        status.set_condition("Failing", None, SLOW, slow.message)
    else:
        status.set_condition("Failing", False, "AsExpected")


def _set_undecided(status: ClusterVersionStatus, type: str) -> None:
    """The early write of a long attempt drops `failure`. What told of it is then neither true nor known to be false."""
    if (condition := status.condition(type)) and condition.status != "False":
        status.set_condition(type, None, "Applying", "A changed spec is being applied")


def _set_progressing(cluster: ClusterVersion, findings: Findings, failing: Cause | None) -> None:
    status, version = cluster.status, _version(cluster)
    if mode_of(status.history) != "Reconciling":
        if failing:
            status.set_condition("Progressing", True, failing.reason, f"Unable to apply {version}: {failing.message}")
        else:
            status.set_condition("Progressing", True, *working_towards(cluster, findings.pending))
    elif failing and any(issue.counts_as_failing for issue in findings.issues):
        message = f"Error while reconciling {version}: {failing.message}"
        status.set_condition("Progressing", False, failing.reason, message)
    else:
        status.set_condition("Progressing", False, "AsExpected", f"Cluster version is {version}")


def _set_acceptance(status: ClusterVersionStatus, findings: Findings) -> None:
    if findings.refusals:
        refusal = findings.refusals[0]
        status.set_condition("ReleaseAccepted", False, refusal.step or refusal.reason, refusal.message)
    elif payload := findings.payload:
        included = f"{len(payload.manifests)} of {len(payload.manifests) + payload.left_out} manifests are included"
        message = f"Loaded {payload.release.version} from {payload.release.image}; {included}"
        if payload.disabled:
            enabled = status.capabilities.enabled_capabilities if status.capabilities else ()
            names = some_of(sorted(payload.capabilities.difference(enabled)), limit=MAX_LISTED)
            message += f"; {len(payload.disabled)} left out for capabilities that are not enabled: {names}"
        status.set_condition("ReleaseAccepted", True, "PayloadLoaded", message)
    if blocker := findings.upgrade_blocker:
        status.set_condition("Upgradeable", False, blocker.reason, blocker.message)
    else:
        status.remove_condition("Upgradeable")


def _set_implicit_capabilities(cluster: ClusterVersion) -> None:
    status, enabled = (
        cluster.status,
        cluster.status.capabilities.enabled_capabilities if cluster.status.capabilities else [],
    )
    if implicit := sorted(set(enabled) - requested(cluster.spec.capabilities, known=enabled)):
        message = f"Enabled though the spec does not ask for it, since their objects are in use: {some_of(implicit)}"
        status.set_condition(IMPLICIT_CAPABILITIES, True, "CapabilitiesImplicitlyEnabled", message)
    else:
        status.remove_condition(IMPLICIT_CAPABILITIES)


def _version(cluster: ClusterVersion) -> str:
    asked = cluster.spec.desired_update
    return cluster.status.desired.version if cluster.status.desired else asked.version or asked.image
