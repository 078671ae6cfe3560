"""A real kopf operator is stopped, and its port takes its objects over."""

import asyncio
import os
import sys

from tests.runtime import kopf_operator
from tests.runtime.widgets import DEPLOYMENT, SECRET, deployment, secret
from upwell import Model, Operator, Resource, crd_for, rbac_rules

KOPFS_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"


class SiteSpec(Model):
    env: dict[str, str]
    probe: str


class Site(Resource, group="kopf.test.upwell.dev", version="v1"):
    spec: SiteSpec


def site(name, probe="httpGet", **env):
    body = {"metadata": {"name": name}, "spec": {"probe": probe, "env": env}}
    return {"apiVersion": "kopf.test.upwell.dev/v1", "kind": "Site"} | body


def port(finalized):
    operator = Operator("sites")

    @operator.reconcile(Site, owns=[DEPLOYMENT, SECRET], drains=[KOPFS_FINALIZER])
    async def reconcile(obj, ctx):
        await ctx.apply(kopf_operator.deployment(obj.metadata.name, obj.to_dict()["spec"]))
        await ctx.apply(secret(obj.metadata.name, **obj.spec.env), adopt=True)

    @operator.finalize(Site)
    async def finalize(obj, ctx):
        finalized.append(obj.metadata.name)

    return operator


async def run_kopf(cluster, *sites):
    crd = crd_for(Site)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd["spec"]["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    await cluster.apply(crd)
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", cluster.namespace, kopf_operator.__file__]
    process = await asyncio.create_subprocess_exec(*command, env={**os.environ, "KUBECONFIG": str(cluster.kubeconfig)})
    try:
        for each in sites:
            await cluster.until(await cluster.apply(each), lambda live: live["status"]["create"], timeout=120)
    finally:
        process.kill()
        await process.wait()
    await cluster.apply(crd_for(Site))


async def test_no_pod_restarts_a_removed_field_goes_a_probe_changes_its_kind_and_deletion_finishes(cluster):
    async def pods():
        found = await cluster.client.list("v1/Pod", namespace=cluster.namespace, labels={"app": "shop"})
        return [pod["metadata"]["uid"] for pod in found]

    shop, doomed, finalized = site("shop", KEPT="1", REVOKED="2"), site("doomed"), []
    await run_kopf(cluster, shop, doomed)
    await cluster.until(deployment("shop"), ready=True)
    before = await pods()
    await cluster.delete(doomed)
    assert (await cluster.get(doomed))["metadata"]["finalizers"] == [KOPFS_FINALIZER]

    operator = port(finalized)
    await cluster.run(operator, kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    await cluster.until_gone(doomed)
    for each in (shop, await cluster.apply(site("new"))):
        assert (await cluster.until(each, ready=True))["metadata"]["finalizers"] == ["upwell.dev/sites"]
    assert (await pods(), finalized) == (before, ["doomed"])

    await cluster.until(await cluster.apply(site("shop", "tcpSocket", KEPT="1")), ready=True)
    (container,) = (await cluster.get(deployment("shop")))["spec"]["template"]["spec"]["containers"]
    assert (container["env"], list((await cluster.get(secret("shop")))["data"])) == (
        [{"name": "KEPT", "value": "1"}],
        ["KEPT"],
    )
    assert container["readinessProbe"].keys() & {"httpGet", "tcpSocket"} == {"tcpSocket"}

    await cluster.delete(shop)
    await cluster.until_gone(shop)
    assert finalized == ["doomed", "shop"]
