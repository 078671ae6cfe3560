"""What an adopted child keeps and loses of what its earlier manager wrote."""

import json

import pytest

from tests.runtime.widgets import DEPLOYMENT, SECRET, deployment, edit, operator_of, secret, widget


@pytest.mark.parametrize("how", ["create", "apply"])
async def test_a_dropped_field_goes_though_the_earlier_manager_set_it_too_and_theirs_stay(cluster, how):
    def manifest(*, old, theirs=False):
        variables = [{"name": name, "value": "1"} for name in ["KEPT", *["OLD"] * old, *["THEIRS"] * theirs]]
        body = deployment("web", env=variables, **({"args": ["--old"]} if old else {}))
        if old:
            body["spec"]["template"]["spec"]["containers"].append({"name": "helper", "image": "web:1"})
            body["metadata"]["labels"] = {"old": "1"} | ({"theirs": "1"} if theirs else {})
        return body

    async def reconcile(obj, ctx):
        await ctx.apply(manifest(old=obj.spec.size == 1), adopt=True)

    create = cluster.apply if how == "apply" else cluster.client.create
    child = await create(manifest(old=True, theirs=True))
    running = await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, obj, size=2)
    await cluster.until(obj, lambda now: now.status.observed_generation == 2, ready=True)

    live = await cluster.get(child)
    (container,) = live["spec"]["template"]["spec"]["containers"]
    assert ([each["name"] for each in container["env"]], "args" in container) == (["KEPT", "THEIRS"], False)
    assert live["metadata"]["labels"] == {"theirs": "1"}
    # The adoption, the change of owners, and the apply.
    assert sum((write.resource, write.code) == ("deployments", 200) for write in await running.writes()) == 3


@pytest.mark.parametrize("how", ["create", "apply"])
async def test_a_probe_changes_its_kind_or_goes_and_a_replaced_manager_loses_all(cluster, how):
    def manifest(probe, **more):
        return deployment("web", **({"readinessProbe": {probe: {"port": 80}}} if probe else {}), **more)

    async def reconcile(obj, ctx):
        await ctx.apply(manifest(obj.spec.mode), adopt=True, replaces=["earlier"] * (obj.spec.size - 1))

    async def container_after(**spec):
        await edit(cluster, obj, **spec)
        now = await cluster.until(obj, lambda now: now.status.failure or now.status.is_true("Ready"))
        assert now.status.failure is None
        return (await cluster.get(old))["spec"]["template"]["spec"]["containers"][0]

    old = manifest("httpGet", args=["--old"], livenessProbe={"tcpSocket": {"port": 80}})
    if how == "apply":
        await cluster.client.apply(old, manager="earlier")
    else:
        path = f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments"
        await cluster.client.request("POST", path, params={"fieldManager": "earlier"}, body=json.dumps(old).encode())
    await cluster.patch(old, {"metadata": {"labels": {"theirs": "1"}}})
    running = await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget(mode="httpGet")), ready=True)

    assert (await container_after(mode="tcpSocket"))["readinessProbe"].keys() & {"httpGet", "tcpSocket"} == {
        "tcpSocket"
    }
    assert (await container_after(mode="")).keys() & {"args", "readinessProbe"} == {"args"}
    assert (await container_after(size=2)).keys() & {"args", "livenessProbe"} == set()
    writes = len(await running.writes())
    await container_after(size=3)
    assert [write.resource for write in await running.writes()][writes:].count("deployments") == 0
    assert (await cluster.get(old))["metadata"]["labels"] == {"theirs": "1"}


async def test_keys_that_were_applied_as_string_data_stay_until_their_manager_is_replaced(cluster):
    async def reconcile(obj, ctx):
        keys = {"ours": "1"} if obj.spec.size != 2 else {}
        await ctx.apply(secret("login", **keys), adopt=True, replaces=["earlier"] * (obj.spec.size == 3))

    child = await cluster.client.apply(secret("login", theirs="1"), manager="earlier")
    await cluster.run(operator_of(reconcile, owns=[SECRET]))
    for size, keys in enumerate([{"ours", "theirs"}, {"theirs"}, {"ours"}], 1):
        await cluster.until(await cluster.apply(widget(size=size)), ready=True)
        assert (await cluster.get(child))["data"].keys() == keys
