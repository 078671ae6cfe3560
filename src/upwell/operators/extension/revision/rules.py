"""RBAC rules as single permissions, and back. Pure."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

from upwell.operators._shared import Object
from upwell.operators.extension.kinds.revision import MissingRule


class Permission(NamedTuple):
    """One verb on one resource, or on a URL. An empty namespace or name means all."""

    verb: str
    group: str = ""
    resource: str = ""
    name: str = ""
    namespace: str = ""
    url: str = ""

    @property
    def attributes(self) -> Object:
        """The part of a SubjectAccessReview that asks for it."""
        if self.url:
            return {"nonResourceAttributes": {"verb": self.verb, "path": self.url}}
        resource, _, subresource = self.resource.partition("/")
        asked = {"verb": self.verb, "group": self.group, "resource": resource, "subresource": subresource}
        return {"resourceAttributes": asked | {"name": self.name, "namespace": self.namespace}}


def granted_by(role: Object, namespace: str) -> Iterator[Permission]:
    """Yield what `role` grants in `namespace`, which whoever creates or binds it must hold."""
    for rule in role.get("rules") or ():
        verbs, names = rule.get("verbs") or (), rule.get("resourceNames") or [""]
        for verb, group, resource, name in product(
            verbs, rule.get("apiGroups") or (), rule.get("resources") or (), names
        ):
            yield Permission(verb, group, resource, name, namespace)
        for verb, url in product(verbs, rule.get("nonResourceURLs") or ()):
            yield Permission(verb, url=url)


def as_rules(permissions: Iterable[Permission]) -> list[MissingRule]:
    """Return few rules that grant just `permissions`, in a fixed order."""
    wanted = set(permissions)
    needed = (each for each in wanted if not (each.name and each._replace(name="") in wanted))
    # Each pass folds one field of the rows that agree in all the others.
    rows: list[tuple[Any, ...]] = [
        (p.namespace, p.url, p.group, bool(p.name), p.resource, p.name, p.verb) for p in needed
    ]
    for _ in ("verbs", "names", "resources"):
        folded: dict[tuple[Any, ...], list[str]] = {}
        for *rest, last in sorted(rows):
            folded.setdefault(tuple(rest), []).append(last)
        rows = [(*rest[:4], tuple(values), *rest[4:]) for rest, values in folded.items()]
    return [
        MissingRule(non_resource_urls=[url], verbs=list(verbs))
        if url
        else MissingRule(
            namespace=namespace or None,
            api_groups=[group],
            resources=list(resources),
            resource_names=list(names) if is_named else None,
            verbs=list(verbs),
        )
        for namespace, url, group, is_named, resources, names, verbs in sorted(rows)
    ]


def describe_rule(rule: MissingRule) -> str:
    """Return `rule` on one line, with resources written as kubectl takes them."""
    group = "".join(rule.api_groups or ())
    parts = (each.partition("/") for each in rule.resources or ())
    resources = [f"{plural}.{group}".rstrip(".") + slash + subresource for plural, slash, subresource in parts]
    what = ", ".join(rule.non_resource_urls or resources)
    named = f" named {', '.join(rule.resource_names)}" if rule.resource_names else ""
    return f"{', '.join(rule.verbs)} on {what}{named}" + (f" in {rule.namespace}" if rule.namespace else "")
