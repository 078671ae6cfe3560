"""Under the generated rules nothing is refused, and without one of them the operator says which."""

import pytest

from tests.manifests.support import make_shop, permissions, permissions_used
from upwell import Operator
from upwell.errors import SetupError
from upwell.examples import shop
from upwell.kube import Client, load_config
from upwell.manifests.rbac import RBAC_GROUP, lease_rules, rbac_rules
from upwell.runtime.process.election import LeaderElection
from upwell.runtime.process.serve import serve

GROUP = "example.upwell.dev"


def without(rules, permission):
    assert permission in permissions(rules)
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": [verb]}
        for group, resource, verb in permissions(rules) - {permission}
    ]


@pytest.mark.parametrize(
    "missing",
    [
        (GROUP, "shops", "list"),
        (GROUP, "shops/status", "patch"),
        (GROUP, "components", "create"),
        ("apps", "deployments", "watch"),
        ("apps", "deployments", "patch"),
        ("apps", "replicasets", "list"),
        ("", "pods", "list"),
        ("", "events", "list"),
        ("events.k8s.io", "events", "create"),
    ],
    ids=lambda permission: "-".join(filter(None, permission)),
)
async def test_a_missing_rule_is_named_in_the_status_or_the_log(cluster, caplog, missing):
    group, resource, verb = missing
    account = await cluster.account(without(rbac_rules(shop.operator), missing), namespaced=True)
    (cluster.node.hold if verb == "list" else cluster.node.fail_pull)("web:1")
    said = []
    try:
        await cluster.run(shop.operator, kubeconfig=account.kubeconfig)
    except SetupError as refusal:
        said.append(str(refusal))
    created = await cluster.apply(make_shop(web="web:1"))

    async def the_rule_is_named():
        status = (await cluster.get(created)).status
        texts = [*said, caplog.text, *(condition.message for condition in status.conditions)]
        return any(f'cannot {verb} resource "{resource}" in API group "{group}"' in text for text in texts)

    await cluster.eventually(the_rule_is_named, timeout=20)


async def test_the_rules_for_one_lease_do_not_reach_another_and_the_refusal_names_the_rule(cluster):
    await cluster.install(*shop.operator.kinds)
    account = await cluster.account([*rbac_rules(shop.operator), *lease_rules("another")])

    async with Client(load_config(account.kubeconfig)) as client:
        with pytest.raises(SetupError, match=r"grant the operator the RBAC rule .*resources: \[leases\]"):
            async with serve(shop.operator, client=client, leader_election=LeaderElection()):
                await cluster.eventually(lambda: False, timeout=20)


async def test_an_owner_of_everything_can_apply_a_role_with_more_than_it_holds(cluster):
    operator = Operator("installer")

    @operator.reconcile(shop.Shop, owns="*")
    async def reconcile(obj, ctx):
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["update"]}]
        metadata = {"name": "wider"}
        await ctx.apply({"apiVersion": f"{RBAC_GROUP}/v1", "kind": "Role", "metadata": metadata, "rules": rules})

    account = await cluster.account(rbac_rules(operator), namespaced=True)
    await cluster.run(operator, kubeconfig=account.kubeconfig)
    await cluster.until(await cluster.apply(make_shop()), ready=True)


def pod(name, claims, **spec):
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    containers = [{"name": "main", "image": "web:1"}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, "volumes": volumes, **spec}}


def workload(name, claims):
    return {"selector": {"matchLabels": {"app": name}}, "template": pod(name, claims)}


def ingress(name, services):
    backends = ({"service": {"name": service, "port": {"number": 80}}} for service in services)
    return {"rules": [{"http": {"paths": [{"pathType": "Prefix", "path": "/", "backend": each} for each in backends]}}]}


SPECS = {
    "apps/v1/Deployment": workload,
    "apps/v1/DaemonSet": workload,
    "apps/v1/StatefulSet": lambda name, claims: workload(name, claims) | {"serviceName": name},
    "batch/v1/Job": lambda name, claims: {"template": pod(name, claims, restartPolicy="Never")},
    "networking.k8s.io/v1/Ingress": ingress,
    "v1/ReplicationController": lambda name, claims: {"template": pod(name, claims)},
}


@pytest.mark.parametrize("kind", SPECS)
async def test_the_look_below_an_unready_child_uses_every_rule_given_for_it_and_no_other(cluster, kind):
    operator = Operator("below")
    api_version, _, name = kind.rpartition("/")

    @operator.reconcile(shop.Shop, owns=[kind])
    async def reconcile(obj, ctx):
        # One name is fetched by itself, and many by a list.
        for child, names in {"one": ["n0"], "many": [f"n{index}" for index in range(9)]}.items():
            spec = SPECS[kind](child, names)
            await ctx.apply({"apiVersion": api_version, "kind": name, "metadata": {"name": child}, "spec": spec})

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    await cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "n0"}, "spec": claim}
    )
    rules = rbac_rules(operator)
    declared = {"shops", (await cluster.client.resolve(kind)).plural}
    for_looking = {each for each in permissions(rules) if each[2] in ("get", "list") and each[1] not in declared}
    account = await cluster.account(rules, namespaced=True)
    running = await cluster.run(operator, kubeconfig=account.kubeconfig)
    await cluster.apply(make_shop())

    async def all_are_used():
        assert for_looking - permissions_used(await running.requests()) == set()
        return True

    await cluster.eventually(all_are_used, timeout=20)
    assert [request for request in await running.requests() if request.code == 403] == []
