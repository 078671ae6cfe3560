"""Which rules follow from which declarations."""

import pytest

from tests.manifests.support import declaring, permissions
from upwell import Resource
from upwell.examples.shop import Shop
from upwell.manifests.installation import Installation
from upwell.manifests.rbac import rbac_rules
from upwell.manifests.resources import Target, Targets
from upwell.manifests.roles import rbac_objects

READ = ("get", "list", "watch")
RBAC = "rbac.authorization.k8s.io"
EVENTS = ("events.k8s.io", "events", "create")


class Octopus(Resource, group="sea.example.com", version="v1", plural="octopodes", scope="Cluster", external=True):
    pass


def on(group, resource, *verbs):
    return {(group, resource, verb) for verb in verbs}


def added_by(**declarations):
    return permissions(rbac_rules(declaring(Shop, **declarations))) - permissions(rbac_rules(declaring(Shop)))


def roles(operator, **place):
    objects = rbac_objects(Installation(operators=[operator], namespace="ops", **place))
    return {each["metadata"].get("namespace"): permissions(each["rules"]) for each in objects if "rules" in each}


def test_an_operator_that_declares_nothing_may_only_watch_its_kind_and_report():
    assert permissions(rbac_rules(declaring(Shop))) == {
        *on("example.upwell.dev", "shops", *READ),
        ("example.upwell.dev", "shops/status", "patch"),
        EVENTS,
    }


def test_someone_elses_kind_is_not_written_unless_it_gets_a_finalizer():
    operator = declaring("apps/v1/Deployment")
    assert permissions(rbac_rules(operator)) == {*on("apps", "deployments", *READ), EVENTS}

    @operator.finalize("apps/v1/Deployment")
    async def finalize(obj, ctx):
        pass

    assert permissions(rbac_rules(operator)) == {*on("apps", "deployments", *READ, "patch"), EVENTS}


@pytest.mark.parametrize(
    ("declarations", "expected"),
    [
        ({"reads": ["v1/Secret"]}, on("", "secrets", *READ)),
        ({"uses": {"v1/ServiceAccount/token": ["create"]}}, on("", "serviceaccounts/token", "create")),
        ({"uses": {"apps/v1/Deployment": ["delete"]}}, on("apps", "deployments", "delete")),
        (
            {"uses": {"v1/Secret": ["create"]}},
            on("", "secrets", "create") | on("example.upwell.dev", "shops/finalizers", "update"),
        ),
        ({"reads": [Octopus]}, on("sea.example.com", "octopodes", *READ) | on("", "events", "list")),
        (
            {"uses": {Octopus: ["get"], "sea.example.com/v1/Octopus/scale": ["patch"]}},
            {("sea.example.com", "octopodes", "get"), ("sea.example.com", "octopodes/scale", "patch")},
        ),
        ({"reads": ["sea.example.com/*", Octopus]}, on("sea.example.com", "*", *READ) | on("", "events", "list")),
        ({"reads": ["*", "apps/v1/Deployment"]}, on("*", "*", *READ)),
        (
            {"reads": ["batch/v1/CronJob"]},
            on("batch", "cronjobs", *READ)
            | on("batch", "jobs", "get", "list")
            | on("", "persistentvolumeclaims", "get", "list")
            | {("", "pods", "list"), ("", "events", "list")},
        ),
    ],
)
def test_a_declaration_adds_just_what_it_needs(declarations, expected):
    assert added_by(**declarations) == expected


def test_only_an_owner_of_everything_may_grant_what_it_does_not_hold():
    assert (RBAC, "clusterroles", "escalate") in added_by(owns="*")
    assert not {verb for *_, verb in added_by(owns=[f"{RBAC}/v1/Role"], reads="*")} & {"bind", "escalate"}


def test_a_confined_operator_has_cluster_wide_rights_only_on_cluster_scoped_kinds():
    assert set(roles(declaring(Shop, owns=["apps/v1/Deployment"]), watched="web")) == {"ops", "web"}

    places = roles(declaring(Octopus, reads=["v1/Node", "v1/Secret"]), watched="web")
    assert places[None] == on("sea.example.com", "octopodes", *READ) | on("", "nodes", *READ)
    assert places["web"] == on("", "secrets", *READ)
    assert places["default"] == {EVENTS, ("", "events", "list")}  # Where Events about such objects are.


def test_a_role_does_not_repeat_the_cluster_role():
    assert set(roles(declaring(Shop, reads=["v1/Node", "v1/Pod"]))) == {None, "ops"}


async def test_every_built_in_kind_gets_the_plural_and_the_scope_that_the_server_gives_it(cluster):
    crds = await cluster.client.list("apiextensions.k8s.io/v1/CustomResourceDefinition")
    custom = {crd["spec"]["group"] for crd in crds}
    served = {
        f"{each.api_version}/{each.kind}": Target(each.group, each.plural, each.namespaced)
        for each in await cluster.client.resources()
        if each.group not in custom
    }
    assert len(served) > 50
    assert {kind: Targets([])[kind] for kind in served} == served
