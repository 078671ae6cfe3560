"""The ServiceAccount of an installation, and the roles that hold its rules, each as narrow in place as it can be."""

from collections.abc import Iterator
from typing import Any

from upwell.manifests.installation import Installation
from upwell.manifests.rbac import RBAC_GROUP, Grant, PolicyRule, as_rules, grants_of, lease_rules, migration_rules
from upwell.manifests.webhooks import webhook_rules


def rbac_objects(installation: Installation) -> Iterator[dict[str, Any]]:
    """Yield the ServiceAccount, then each ClusterRole or Role with its binding."""
    name, home = installation.name, installation.namespace
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": installation.metadata(name, home)}
    for namespace, rules in _rules_by_namespace(installation).items():
        kind = "Role" if namespace else "ClusterRole"
        metadata = installation.metadata(installation.role_name, namespace)
        yield {"apiVersion": f"{RBAC_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": rules}
        yield {
            "apiVersion": f"{RBAC_GROUP}/v1",
            "kind": f"{kind}Binding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": installation.role_name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
        }


def _rules_by_namespace(installation: Installation) -> dict[str, list[PolicyRule]]:
    """Return the rules for each namespace that needs some. "" stands for the whole cluster."""
    places: dict[str, set[Grant]] = {"": set()}
    for grant in grants_of(installation.operators):
        watched = installation.namespaces if grant.target.namespaced else ()
        for namespace in [grant.namespace] if grant.namespace else watched or [""]:
            places.setdefault(namespace, set()).add(grant)
    rules = {place: as_rules(grants, held=places[""] if place else ()) for place, grants in places.items()}
    rules.setdefault(installation.namespace, []).extend(lease_rules(installation.lease))
    rules[""] += migration_rules(installation.operators)
    for place, rule in webhook_rules(installation) if installation.hooks else ():
        rules[place].append(rule)
    return {place: rules[place] for place in sorted(rules) if rules[place]}
