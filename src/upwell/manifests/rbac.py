"""The least RBAC that operators need: what their handlers declare, and what the runtime does on their behalf."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from upwell.diagnose.walk.scope import OPERATOR
from upwell.healthcheck.builtin.kinds import has_no_status
from upwell.manifests.resources import ANY, Target, Targets
from upwell.objects.kinds import GroupKind
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import CHECKED_VERBS, READ_VERBS, group_kind, is_wildcard, kind_name
from upwell.runtime.operator import Operator, declared_kinds_of, hooks_of, reconcilers_of

PolicyRule = dict[str, Any]

RBAC_GROUP = "rbac.authorization.k8s.io"

_VERB_ORDER = ("get", "list", "watch", "create", "update", "patch", "delete", *sorted(CHECKED_VERBS))
_RECORDED_EVENTS = Target("events.k8s.io", "events")
_READ_EVENTS = Target("", "events")


class Grant(NamedTuple):
    """One verb on one target. `namespace` is set if it is needed there, whichever namespace is watched."""

    target: Target
    verb: str
    namespace: str | None = None

    def covers(self, other: "Grant") -> bool:
        """Whether `other` adds nothing to this, where both are in one role."""
        return self.verb == other.verb and self.target.covers(other.target)


def rbac_rules(*operators: Operator) -> list[PolicyRule]:
    """Return the least rules under which `operators` run, as the `rules` of a ClusterRole or a Role.

    They cover the declared kinds, the status, finalizers, Events, and the look below a child that is not ready.
    They cover neither leader election, nor `--install-crds`, nor the registration and certificates of webhooks.

    Args:
        *operators: Those that run under one service account.

    Example:
        ```python
        role = {"kind": "ClusterRole", "metadata": {"name": "website"}, "rules": rbac_rules(operator)}
        ```
    """
    return as_rules(grants_of(operators)) + migration_rules(operators)


def migration_rules(operators: Sequence[Operator]) -> list[PolicyRule]:
    """Return the rules for trimming the `storedVersions` of the kinds that have several versions."""
    names = [versions.crd_name for versions in hooks_of(operators).versions]
    return [
        {"apiGroups": ["apiextensions.k8s.io"], "resources": [resource], "resourceNames": names, "verbs": [verb]}
        for resource, verb in (("customresourcedefinitions", "get"), ("customresourcedefinitions/status", "patch"))
        if names
    ]


def lease_rules(name: str) -> list[PolicyRule]:
    """Return the rules for leader election through the Lease `name`."""
    leases = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]}
    # A create has no name when it is authorized, so RBAC cannot limit it to one.
    return [leases | {"verbs": ["create"]}, leases | {"resourceNames": [name], "verbs": ["get", "update"]}]


def grants_of(operators: Sequence[Operator]) -> set[Grant]:
    """Return all that `operators` may ask of the API server when they run in one process."""
    targets = Targets(kind for operator in operators for kind in declared_kinds_of(operator))
    reconcilers = [reconciler for operator in operators for reconciler in reconcilers_of(operator)]
    # Such an object's status tells all, so nothing below it is read.
    keep_the_contract = {group_kind(reconciler.kind) for reconciler in reconcilers if reconciler.own_type}
    grants: set[Grant] = set()
    for reconciler in reconcilers:
        grants.update(Grant(targets[kind], verb) for kind, verbs in reconciler.rights for verb in verbs)
        grants.update(_to_report(reconciler, targets))
        for kind in _judged_kinds(reconciler):
            grants.update(_to_look_below(kind, targets, keep_the_contract))
        if reconciler.scope.enrich:
            grants.add(Grant(Target("", "pods/log"), "get"))
    hooks = hooks_of(operators)
    for hook in hooks.admission:
        grants.update(Grant(targets[kind], verb) for kind, verbs in hook.rights for verb in verbs)
    for versions in hooks.versions:  # A migration is of every namespace's objects, whichever are watched.
        everywhere = targets[kind_name(versions.stored)]._replace(namespaced=False)
        grants.update(Grant(everywhere, verb) for verb in ("list", "patch"))
    if any(ANY in reconciler.owns for reconciler in reconcilers):
        # Without these the server refuses any role that grants more than its author holds.
        roles = (Target(RBAC_GROUP, "roles"), Target(RBAC_GROUP, "clusterroles"))
        grants.update(Grant(role, verb) for role in roles for verb in ("bind", "escalate"))
    return grants


def as_rules(grants: Collection[Grant], *, held: Collection[Grant] = ()) -> list[PolicyRule]:
    """Return `grants` as few rules in a fixed order, without what is `held` already or a wildcard among them covers."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for grant in grants:
        wider = (other for other in grants if other.covers(grant) and not grant.covers(other))
        if not any(wider) and not any(other.covers(grant) for other in held):
            verbs.setdefault((grant.target.group, grant.target.resource), set()).add(grant.verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), these in sorted(verbs.items()):
        resources.setdefault((group, tuple(sorted(these, key=_VERB_ORDER.index))), []).append(resource)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(these)} for (group, these), names in resources.items()
    ]


def _to_report(reconciler: Reconciler, targets: Targets) -> Iterator[Grant]:
    target = targets[kind_name(reconciler.kind)]
    yield _on_events(_RECORDED_EVENTS, "create", about=target)
    if reconciler.own_type:
        yield Grant(target.below("status"), "patch")
    if reconciler.patches_its_objects:
        yield Grant(target, "patch")
    if reconciler.owns or _writes_others(reconciler):
        # OwnerReferencesPermissionEnforcement asks for this before an object may block its owner's deletion.
        yield Grant(target.below("finalizers"), "update")


def _writes_others(reconciler: Reconciler) -> bool:
    """Whether a handler may write an owner reference itself, through `ctx.api`."""
    written = {kind for kind, verbs in reconciler.rights if verbs & {"create", "update", "patch"}}
    return any(is_wildcard(kind) or "/" not in group_kind(kind).kind for kind in written - {kind_name(reconciler.kind)})


def _judged_kinds(reconciler: Reconciler) -> set[str]:
    """Return the kinds whose health may count: children, and what is read and so can be required."""
    read = {kind for kind, verbs in reconciler.rights if verbs >= READ_VERBS}
    return (read - {kind_name(reconciler.kind)}) | set(reconciler.owns)


def _to_look_below(kind: str, targets: Targets, keep_the_contract: set[GroupKind]) -> Iterator[Grant]:
    key = None if is_wildcard(kind) else group_kind(kind)
    if key and (key in keep_the_contract or has_no_status(key) or "/" in key.kind):
        return
    target = targets[kind]
    yield _on_events(_READ_EVENTS, "list", about=target)
    for (group, name), lower in OPERATOR.rights.items():
        if key == (group, name) or (key is None and target.group == group):
            for below, verbs in lower.items():
                yield from (Grant(targets[below], verb) for verb in verbs)
                yield from _to_look_below(below, targets, keep_the_contract)


def _on_events(events: Target, verb: str, *, about: Target) -> Grant:
    return Grant(events, verb, None if about.namespaced else "default")
