"""The objects that a bundle stands for. The same input always gives the same output."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from upwell import Stalled
from upwell.operators._leniency import with_unique_variables
from upwell.operators._shared import DNS_LABEL, Object, dig, digest_of
from upwell.operators.extension.bundle.csv import ClusterServiceVersion, Deployment, Permission
from upwell.operators.extension.bundle.deployment_config import DeploymentConfig, configured
from upwell.operators.extension.bundle.parse import Contents
from upwell.operators.extension.bundle.phases import CLUSTER_SCOPED, RBAC, Phases, into_phases
from upwell.operators.extension.bundle.webhooks import with_webhooks
from upwell.operators.extension.objects import group_kind

INVALID_CONFIGURATION = "InvalidConfiguration"

_WATCH, _DEPLOYMENT_CONFIG = "watchNamespace", "deploymentConfig"
_READ_NAMESPACES = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]}
_HOW_TO_CHOOSE = {
    "AllNamespaces": "leave it unset",
    "OwnNamespace": "set it to {namespace}",
    "SingleNamespace": "set it to a namespace other than {namespace}",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """Where a bundle goes, and how its objects are marked."""

    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


def render(bundle: Contents, target: Target, config: Mapping[str, Any]) -> Phases:
    """Return the bundle's objects in phases, or raise `InvalidConfiguration` or `BundleTooLarge`."""
    csv, namespace = bundle.csv, target.namespace
    watched = _watched_namespace(config, namespace, csv.install_modes)
    strategy = csv.spec.install.spec
    objects = [
        *(placed(obj, None if group_kind(obj) in CLUSTER_SCOPED else namespace) for obj in bundle.manifests),
        *(_deployment(deployment, csv, namespace, watched) for deployment in csv.deployments),
        *_service_accounts(bundle, namespace),
    ]
    grants: list[tuple[Permission, str | None]] = [(each, None) for each in strategy.cluster_permissions or ()]
    for each in strategy.permissions or ():
        cluster_wide = Permission(each.service_account_name, [*(each.rules or ()), _READ_NAMESPACES])
        grants.append((each, watched) if watched else (cluster_wide, None))
    for permission, scope in {digest_of(grant): grant for grant in grants}.values():
        objects += _role_and_binding(permission, csv.metadata.name, namespace, scope)
    objects = with_webhooks(objects, csv, namespace, watched)
    if (changes := _deployment_config(config)) is not None:
        objects = [configured(obj, changes) if group_kind(obj) == ("apps", "Deployment") else obj for obj in objects]
    return into_phases(marked(obj, target) for obj in objects)


def placed(obj: Object, namespace: str | None) -> Object:
    """Return `obj` in `namespace`, without its status and without any metadata that a server would write."""
    metadata = {name: obj["metadata"].get(name) for name in ("name", "labels", "annotations")}
    metadata["namespace"] = namespace
    body = {name: value for name, value in obj.items() if name != "status"}
    return body | {"metadata": {name: value for name, value in metadata.items() if value}}


def marked(obj: Object, target: Target) -> Object:
    """Return `obj` with the labels and annotations of `target`."""
    metadata = obj["metadata"]
    labels = {**metadata.get("labels", {}), **target.labels}
    annotations = {**metadata.get("annotations", {}), **target.annotations}
    return obj | {"metadata": metadata | {"labels": labels, "annotations": annotations}}


def _watched_namespace(config: Mapping[str, Any], namespace: str, modes: list[str]) -> str | None:
    if unknown := sorted(config.keys() - {_WATCH, _DEPLOYMENT_CONFIG}):
        message = f"spec.config.inline has the unknown key {unknown[0]!r}; it takes {_WATCH} and {_DEPLOYMENT_CONFIG}"
        raise Stalled(INVALID_CONFIGURATION, message)
    field, watched = f"spec.config.inline.{_WATCH}", config.get(_WATCH)
    if watched is not None and not (isinstance(watched, str) and re.fullmatch(DNS_LABEL, watched)):
        raise Stalled(INVALID_CONFIGURATION, f"{field} is {watched!r}, which is not the name of a namespace")
    mode = "AllNamespaces" if watched is None else "OwnNamespace" if watched == namespace else "SingleNamespace"
    if mode not in modes:
        fixes = ", or ".join(_HOW_TO_CHOOSE[supported].format(namespace=namespace) for supported in modes)
        message = f"{field} is {watched or 'unset'}, but the bundle does not support the install mode {mode}; {fixes}"
        raise Stalled(INVALID_CONFIGURATION, message)
    return watched


def _deployment_config(config: Mapping[str, Any]) -> DeploymentConfig | None:
    written = config.get(_DEPLOYMENT_CONFIG)
    try:
        return None if written is None else msgspec.convert(written, DeploymentConfig)
    except msgspec.ValidationError as error:
        raise Stalled(INVALID_CONFIGURATION, f"spec.config.inline.{_DEPLOYMENT_CONFIG}: {error}") from None


def _deployment(deployment: Deployment, csv: ClusterServiceVersion, namespace: str, watched: str | None) -> Object:
    template = deployment.spec["template"]
    annotations = {
        **(csv.metadata.annotations or {}),
        **(dig(template, "metadata", "annotations") or {}),
        "olm.targetNamespaces": watched or "",
        "olm.operatorNamespace": namespace,
    }
    metadata = {name: value for name, value in (template.get("metadata") or {}).items() if value is not None}
    pod = dict(template["spec"])
    for field in ("containers", "initContainers"):
        if pod.get(field):
            pod[field] = [with_unique_variables(container) for container in pod[field]]
    template = template | {"metadata": metadata | {"annotations": annotations}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": deployment.name, "namespace": namespace, "labels": deployment.label or {}},
        "spec": deployment.spec | {"revisionHistoryLimit": 1, "template": template},
    }


def _service_accounts(bundle: Contents, namespace: str) -> Iterator[Object]:
    strategy = bundle.csv.spec.install.spec
    named = {
        each.service_account_name for each in (*(strategy.permissions or ()), *(strategy.cluster_permissions or ()))
    }
    shipped = {obj["metadata"]["name"] for obj in bundle.manifests if group_kind(obj) == ("", "ServiceAccount")}
    for name in named - shipped - {"", "default"}:
        yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}


def _role_and_binding(permission: Permission, csv_name: str, namespace: str, scope: str | None) -> list[Object]:
    account = permission.service_account_name or "default"
    name = f"{f'{csv_name}-{account}'[:52]}-{digest_of(permission).removeprefix('sha256:')[:10]}"
    kind = "Role" if scope else "ClusterRole"
    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name} | ({"namespace": scope} if scope else {})}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }
    return [{**head, "kind": kind, "rules": permission.rules or []}, {**head, "kind": f"{kind}Binding", **binding}]
