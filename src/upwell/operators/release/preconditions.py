"""Whether the cluster may move to another release. Pure."""

from collections.abc import Iterable, Iterator, Sequence

from semver import Version

from upwell import Cause
from upwell.operators.release.history import mode_of
from upwell.operators.release.kinds import ClusterVersion, Component, HistoryEntry
from upwell.operators.release.reporting.tree import bullets


def upgrade_blocker(cluster: ClusterVersion, operators: Iterable[Component]) -> Cause | None:
    """Return what speaks against a new minor version: the reason and message of `Upgradeable` False."""
    blockers = list(_blockers(cluster, operators))
    if len(blockers) <= 1:
        return next(iter(blockers), None)
    lines = bullets([blocker.message for blocker in blockers])
    return _check("MultipleReasons", f"Several things prevent an update to a new minor version:{lines}", *blockers)


def failed_checks(history: Sequence[HistoryEntry], version: str, blocker: Cause | None) -> list[Cause]:
    """Return the preconditions that the move from the newest entry of `history` to `version` fails."""
    if not history:
        return []
    current, target = Version.parse(history[0].version), Version.parse(version)
    minor, target_minor = (current.major, current.minor), (target.major, target.minor)
    move = f"{current} to {target}"
    failed = []
    if target.major > current.major:
        failed.append(_check("MajorVersionUpdate", f"{move} changes the major version"))
    if target.major == current.major and target.minor > current.minor + 1:
        step = f"{current.major}.{current.minor + 1}"
        failed.append(_check("MultipleMinorVersionsUpdate", f"{move} skips a minor version; update to {step} first"))
    is_rollback = target_minor == minor and len(history) > 1 and history[1].version == version
    if target < current and not is_rollback:
        message = f"{move} is a downgrade; only the previous release, within the same minor version, can be returned to"
        failed.append(_check("LowDesiredVersion", message))
    if target_minor > minor and blocker:
        failed.append(blocker)
    return failed


def _blockers(cluster: ClusterVersion, operators: Iterable[Component]) -> Iterator[Cause]:
    objections = []
    for operator in operators:
        if (condition := operator.status.condition("Upgradeable")) and condition.status == "False":
            said = ": ".join(filter(None, (condition.reason, condition.message))) or "it gives no reason"
            message = f"Cluster operator {operator.ref.name} is not upgradeable: {said}"
            reason = condition.reason or "NotUpgradeable"
            objections.append(Cause(object=operator.ref, reason=reason, message=message, terminal=True))
    if objections:
        yield _check("ClusterOperatorsNotUpgradeable", "; ".join(each.message for each in objections), *objections)
    if any(override.unmanaged for override in cluster.spec.overrides):
        yield _check("ClusterVersionOverridesSet", "spec.overrides leaves objects unmanaged; remove the overrides")
    if mode_of(cluster.status.history) == "Updating":
        yield _check("UpdateInProgress", f"The update to {cluster.status.history[0].version} has not completed")


def _check(reason: str, message: str, *causes: Cause) -> Cause:
    return Cause(reason=reason, message=message, terminal=True, causes=causes)
