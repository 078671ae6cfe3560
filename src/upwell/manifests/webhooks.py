"""What an installation needs for its webhooks: a Service, a Secret, the configurations, and the rights to keep them."""

from collections.abc import Iterator
from typing import Any

from upwell.manifests.installation import Installation
from upwell.manifests.resources import Targets
from upwell.model.crd import webhook_conversion
from upwell.runtime.declare.rights import kind_name
from upwell.runtime.declare.webhooks import SERVICE_PORT
from upwell.runtime.operator import declared_kinds_of
from upwell.runtime.webhooks import configurations
from upwell.runtime.webhooks.configurations import GROUP, KINDS, Placement

PORT_NAME = "webhooks"

_KEEP = ["get", "list", "watch", "patch"]


def secret_name(installation: Installation) -> str:
    """Return the name of the Secret with the certificate."""
    own = configurations.own_secret_name(installation.name)
    return f"{installation.name}-tls" if installation.cert_manager else own


def with_conversion(crd: dict[str, Any], installation: Installation) -> dict[str, Any]:
    """Return `crd` with its conversions sent to the installation's Service, if it has several versions."""
    for versions in installation.hooks.versions:
        if versions.crd_name == crd["metadata"]["name"]:
            conversion = webhook_conversion(_client_config(installation, configurations.conversion_path(versions)))
            return crd | {"spec": crd["spec"] | {"conversion": conversion}}
    return crd


def webhook_objects(installation: Installation) -> Iterator[dict[str, Any]]:
    """Yield the Secret or what makes it, the Service, a disruption budget, and the configurations."""
    name, home = installation.name, installation.namespace
    metadata = installation.metadata(name, home)
    if installation.cert_manager:
        yield {"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": metadata, "spec": {"selfSigned": {}}}
        spec = {
            "secretName": secret_name(installation),
            "dnsNames": [f"{name}.{home}.svc"],
            "issuerRef": {"name": name},
        }
        yield {"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": metadata, "spec": spec}
    else:
        # Empty, for the operator to fill. RBAC could not limit a creation to one name.
        yield {"apiVersion": "v1", "kind": "Secret", "metadata": installation.metadata(secret_name(installation), home)}
    port = {"name": PORT_NAME, "port": SERVICE_PORT, "targetPort": PORT_NAME}
    service = {"selector": installation.labels, "ports": [port]}
    yield {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}
    budget = {
        "maxUnavailable": 1,
        "selector": {"matchLabels": installation.labels},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    yield {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget}
    targets = Targets(kind for operator in installation.operators for kind in declared_kinds_of(operator))
    placement = Placement(
        client_config=lambda path: _client_config(installation, path),
        plural=lambda kind: targets[kind_name(kind)].resource,
        home=home,
        watched=installation.namespaces,
        selector=installation.selector,
    )
    metadata = installation.metadata(configurations.configuration_name(name, home), None)
    for kind, webhooks in configurations.webhooks_by_kind(installation.hooks.admission, placement).items():
        yield configurations.configuration(kind, metadata, webhooks)


def webhook_rules(installation: Installation) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each rule for the certificates, with its namespace. All are limited to objects of one name."""
    hooks, home = installation.hooks, installation.namespace
    verbs = ["get", "list", "watch"] + ([] if installation.cert_manager else ["update"])
    yield home, _rule("", ["secrets"], [secret_name(installation)], verbs)
    if resources := sorted({f"{KINDS[hook.action].lower()}s" for hook in hooks.admission}):
        yield "", _rule(GROUP, resources, [configurations.configuration_name(installation.name, home)], _KEEP)
    if crds := [versions.crd_name for versions in hooks.versions]:
        yield "", _rule("apiextensions.k8s.io", ["customresourcedefinitions"], crds, _KEEP)


def _rule(group: str, resources: list[str], names: list[str], verbs: list[str]) -> dict[str, Any]:
    return {"apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": verbs}


def _client_config(installation: Installation, path: str) -> dict[str, Any]:
    # No caBundle: the operator sets it, and applying this again must leave that alone.
    service = {"namespace": installation.namespace, "name": installation.name, "port": SERVICE_PORT, "path": path}
    return {"service": service}
