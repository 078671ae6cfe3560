"""What an adopted child loses when its manifest drops a field."""

import pytest

from tests.runtime.widgets import DEPLOYMENT, deployment, edit, operator_of, widget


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
