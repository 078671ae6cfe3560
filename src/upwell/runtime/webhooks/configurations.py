"""The webhook configurations, and the names that `upwell manifests` and the running operator agree on. Pure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from upwell.errors import SetupError
from upwell.model.versions import Versions
from upwell.runtime.declare.reconciler import RECORD_INFIX
from upwell.runtime.declare.rights import Kind, kind_name
from upwell.runtime.declare.selection import Selection
from upwell.runtime.declare.webhooks import AdmissionHook

GROUP = "admissionregistration.k8s.io"
KINDS = {"mutate": "MutatingWebhookConfiguration", "validate": "ValidatingWebhookConfiguration"}
READY_PATH = "/readyz"

_NAMESPACE_NAME = "kubernetes.io/metadata.name"

# The API server evaluates these itself, so such an update passes even while no replica answers.
_SAME_BODY = (
    "object.all(k, k == 'metadata' || k in oldObject && object[k] == oldObject[k]) && size(object) == size(oldObject)"
)
_SAME_LABELS = "object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})"
_SAME_ANNOTATIONS = " && ".join(  # But for the runtime's record of Jobs and contributions.
    f"{one}.metadata.?annotations.orValue({{}}).all(k, k.contains('{RECORD_INFIX}') || "
    f"{other}.metadata.?annotations[?k] == {one}.metadata.?annotations[?k])"
    for one, other in (("object", "oldObject"), ("oldObject", "object"))
)
_DELETING = "has(oldObject.metadata.deletionTimestamp)"
_FEWER_FINALIZERS = "size(object.metadata.?finalizers.orValue([])) < size(oldObject.metadata.?finalizers.orValue([]))"
_EXEMPT = {
    "not-only-bookkeeping": f"({_DELETING} || {_SAME_LABELS} && {_SAME_ANNOTATIONS}) && {_SAME_BODY}",
    "not-a-finalizers-removal": f"{_DELETING} && {_FEWER_FINALIZERS}",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Placement:
    """Which objects one process is asked about, and how it is reached."""

    client_config: Callable[[str], dict[str, Any]]
    """From a path."""
    plural: Callable[[Kind], str]
    home: str | None = None
    """The namespace that it runs in, if it runs in the cluster."""
    watched: Sequence[str] = ()
    selector: str | None = None


def configuration_name(service: str, namespace: str) -> str:
    """Return the name of both configurations of a Service."""
    return f"{service}.{namespace}"


def own_secret_name(service: str) -> str:
    """Return the name of the Secret in which the operator keeps a Service's certificates."""
    return f"{service}-webhooks"


def conversion_path(versions: Versions) -> str:
    """Return where a kind's conversions are served."""
    return f"/convert/{versions.crd_name}"


def webhooks_by_kind(hooks: Sequence[AdmissionHook], placement: Placement) -> dict[str, list[dict[str, Any]]]:
    """Return the `webhooks` of each kind of configuration that `hooks` need."""
    entries: dict[str, list[dict[str, Any]]] = {}
    for hook in hooks:
        entries.setdefault(KINDS[hook.action], []).append(_webhook(hook, placement))
    return entries


def configuration(kind: str, metadata: dict[str, Any], webhooks: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a configuration of one of the two `KINDS`."""
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "webhooks": webhooks}


def entry(name: str, client_config: dict[str, Any], api_version: str, plural: str) -> dict[str, Any]:
    """Return the least entry that is called for the creations and updates of a resource."""
    group, _, version = api_version.rpartition("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "resources": [plural], "operations": ["CREATE", "UPDATE"]}
    return {
        "name": f"{name}.upwell.dev",
        "clientConfig": client_config,
        "rules": [rule],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
    }


def _webhook(hook: AdmissionHook, placement: Placement) -> dict[str, Any]:
    api_version = kind_name(hook.kind).rpartition("/")[0]
    shard = Selection.declared("--selector", placement.selector, None)
    selectors = {
        "namespaceSelector": _namespaces(hook, placement),
        "objectSelector": hook.selection.expressions + shard.expressions,
    }
    client_config = placement.client_config(hook.path)
    return entry(f"{hook.name}.{hook.operator}", client_config, api_version, placement.plural(hook.kind)) | {
        "failurePolicy": "Ignore" if hook.fail_open else "Fail",
        "timeoutSeconds": math.ceil(hook.timeout) + 1,
        **{name: {"matchExpressions": expressions} for name, expressions in selectors.items() if expressions},
        "matchConditions": [
            {"name": name, "expression": f"request.operation != 'UPDATE' || !({exempt})"}
            for name, exempt in _EXEMPT.items()
        ],
    }


def _namespaces(hook: AdmissionHook, placement: Placement) -> list[dict[str, Any]]:
    # A webhook that is down must not refuse what it takes to bring it back: its own pods, and the cluster's.
    spared = sorted({"kube-system", placement.home or "kube-system"}) if hook.is_foreign else []
    if placement.watched and set(placement.watched) <= set(spared):
        raise SetupError(
            f"{hook.name} would never be called: a webhook on someone else's kind spares {' and '.join(spared)}; "
            "watch another namespace"
        )
    terms = {"In": list(placement.watched), "NotIn": spared}
    return [{"key": _NAMESPACE_NAME, "operator": name, "values": values} for name, values in terms.items() if values]
