"""Whether an object is far enough along for the next phase to start. Pure."""

from collections.abc import Callable, Iterator, Sequence

from upwell.operators._shared import Object, canonical, dig
from upwell.operators.extension.kinds.revision import Assertion, Probe, ProbeSelector
from upwell.operators.extension.objects import CRD_KIND, GroupKind, group_kind

NOT_OBSERVED = "status.observedGeneration is behind metadata.generation"

_WORKLOADS = frozenset({("apps", "Deployment"), ("apps", "StatefulSet")})


def probe(live: Object | None, probes: Sequence[Probe]) -> str | None:
    """Return the first assertion that fails on `live`, in words that hold no changing count; None if all pass."""
    if live is None:
        return "it does not exist"
    if dig(live, "metadata", "deletionTimestamp"):
        return "it is being deleted"
    built_in = _BUILT_IN.get(group_kind(live))
    assertions = [assertion for each in probes if _selects(each.selector, live) for assertion in each.assertions]
    if (built_in or assertions) and _is_behind(live):
        return NOT_OBSERVED
    failures = [built_in(live) if built_in else None, *(_check(assertion, live) for assertion in assertions)]
    return next(filter(None, failures), None)


def _is_behind(live: Object) -> bool:
    observed = dig(live, "status", "observedGeneration")
    if not isinstance(observed, int):
        return group_kind(live) in _WORKLOADS
    return bool(observed < (dig(live, "metadata", "generation") or 0))


def _selects(selector: ProbeSelector, live: Object) -> bool:
    if selector.group_kind:
        return group_kind(live) == (selector.group_kind.group, selector.group_kind.kind)
    return selector.label is not None and selector.label.matches(dig(live, "metadata", "labels") or {})


def _check(assertion: Assertion, live: Object) -> str | None:
    if condition := assertion.condition_equal:
        return _condition(live, condition.type, condition.status)
    if field := assertion.field_value:
        return _value(live, field.field_path, field.value)
    if fields := assertion.fields_equal:
        first, second = _at(live, fields.field_a), _at(live, fields.field_b)
        return f"{fields.field_a} does not equal {fields.field_b}" if first is None or first != second else None
    return None


def _at(live: Object, path: str) -> object:
    return dig(live, *path.removeprefix(".").split("."))


def _condition(live: Object, type: str, status: str) -> str | None:
    conditions = dig(live, "status", "conditions")
    stated = ((dig(each, "type"), dig(each, "status")) for each in (conditions if isinstance(conditions, list) else ()))
    return None if (type, status) in stated else f"its condition {type} is not {status}"


def _value(live: Object, path: str, expected: str) -> str | None:
    value = _at(live, path)
    text = value if isinstance(value, str) or value is None else canonical(value).decode()
    return None if text == expected else f"{path} is not {expected}"


def _counts(live: Object, *fields: str) -> Iterator[int]:
    return (dig(live, "status", field) or 0 for field in fields)


def _deployment(live: Object) -> str | None:
    # Not its condition Available, which old pods, or a generous maxUnavailable, keep True.
    if set(_counts(live, "replicas", "updatedReplicas", "availableReplicas")) == {dig(live, "spec", "replicas")}:
        return None
    return "status.replicas, updatedReplicas and availableReplicas do not all equal spec.replicas"


def _stateful_set(live: Object) -> str | None:
    wanted, strategy = dig(live, "spec", "replicas"), dig(live, "spec", "updateStrategy")
    ready, updated = _counts(live, "readyReplicas", "updatedReplicas")
    if ready != wanted:
        return "status.readyReplicas does not equal spec.replicas"
    if dig(strategy, "type") != "OnDelete" and updated < wanted - (dig(strategy, "rollingUpdate", "partition") or 0):
        return "status.updatedReplicas is below spec.replicas less the partition"
    return None


_BUILT_IN: dict[GroupKind, Callable[[Object], str | None]] = {
    CRD_KIND: lambda live: _condition(live, "Established", "True"),
    ("cert-manager.io", "Issuer"): lambda live: _condition(live, "Ready", "True"),
    ("cert-manager.io", "Certificate"): lambda live: _condition(live, "Ready", "True"),
    ("", "Namespace"): lambda live: _value(live, "status.phase", "Active"),
    ("", "PersistentVolumeClaim"): lambda live: _value(live, "status.phase", "Bound"),
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
}
