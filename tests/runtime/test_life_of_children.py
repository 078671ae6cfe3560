"""Children that are recreated, shared with others, or pruned while a sibling fails."""

import pytest

from tests.runtime.widgets import CONFIG_MAP, DEPLOYMENT, SECRET, config_map, deployment, edit, operator_of, widget
from upwell import ApiError
from upwell.runtime.handler.children.immutable import immutable_fields

STATEFUL_SET, CLAIM = "apps/v1/StatefulSet", "v1/PersistentVolumeClaim"


async def changes(running, resource):
    return [write.verb for write in await running.writes() if write.resource == resource and write.code < 300]


def claim(mode):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}


async def test_an_immutable_field_stalls_in_short_unless_the_child_may_be_recreated(cluster):
    caught = []

    async def reconcile(obj, ctx):
        settings = config_map("settings", **{"size" if obj.spec.size < 9 else "not a key": str(obj.spec.size)})
        try:
            await ctx.apply(settings | {"immutable": True}, recreate=obj.spec.mode != "ok")
        except ApiError as error:
            caught.append(error.code)
            raise
        await ctx.apply(
            claim("ReadWriteMany" if obj.spec.mode == "claim" else "ReadWriteOnce"), recreate=True, judge=False
        )

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP, CLAIM]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    data = await cluster.get(claim(""))
    await edit(cluster, obj, size=2)
    failure = (await cluster.until(obj, root_cause="Invalid")).status.failure
    assert (failure.terminal, caught) == (True, [422])
    assert failure.message == (
        "data of ConfigMap/settings is immutable; undo the change, delete it, or apply it with recreate=True"
    )

    await edit(cluster, obj, mode="recreate")
    await cluster.until(obj, ready=True)
    second = await cluster.get(config_map("settings"))
    assert second["data"] == {"size": "2"}
    assert "Recreated" in [event["reason"] for event in await cluster.events(obj)]

    await edit(cluster, obj, size=9)  # Its successor would be refused.
    await cluster.until(obj, root_cause="Invalid")
    assert await cluster.get(second) == second

    await edit(cluster, obj, size=2, mode="claim")
    failure = (await cluster.until(obj, root_cause="Invalid")).status.failure
    assert "spec.accessModes of PersistentVolumeClaim/data is immutable; deleting it would delete" in failure.message
    assert (await cluster.get(data))["metadata"]["uid"] == data["metadata"]["uid"]


async def test_each_wording_of_an_immutable_field_leads_to_a_new_child(cluster):
    async def reconcile(obj, ctx):
        spec, size = {"containers": [{"name": "a", "image": "web:1"}]}, obj.spec.size
        changes = {
            "containers": [{"name": name, "image": "web:1"} for name in "ab"[:size]],
            "tolerations": [{"key": f"k{size}", "operator": "Exists"}],
        }
        for name, value in changes.items():
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec | {name: value}}
            await ctx.apply(pod, recreate=True)

    await cluster.run(operator_of(reconcile, owns=["v1/Pod"]))
    for size in (1, 2):
        await cluster.until(await cluster.apply(widget(size=size)), ready=True)
    containers, tolerations = (pod["spec"] for pod in await cluster.client.list("v1/Pod", namespace=cluster.namespace))
    assert (len(containers["containers"]), tolerations["tolerations"][0]["key"]) == (2, "k2")


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ("cannot be modified after creation", ["spec.size"]),
        ("can't be changed", ["spec.size"]),
        ("cannot be changed while a backup runs", []),
        ("cannot shrink", []),
    ],
)
def test_a_rule_that_allows_some_changes_makes_no_field_immutable(message, fields):
    error = ApiError(422, "Invalid", message, {"causes": [{"field": "spec.size", "message": message}]})
    assert immutable_fields(error, {}, {}) == fields


async def test_an_object_that_was_never_applied_is_not_recreated(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("theirs", key="new") | {"immutable": True}, adopt=True, recreate=True)

    theirs = await cluster.apply(config_map("theirs", key="old") | {"immutable": True})
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    failure = (await cluster.until(await cluster.apply(widget()), root_cause="Invalid")).status.failure
    assert "only a child that this operator has applied is recreated" in failure.message
    assert await cluster.get(theirs) == theirs


async def test_a_recreated_stateful_set_keeps_its_pods_and_the_replicas_that_were_left_to_others(cluster):
    def manifest(obj):
        body = deployment("db") | {"kind": "StatefulSet"}
        body["spec"] |= {"replicas": 1, "serviceName": f"db-{obj.spec.size}"}
        if obj.spec.mode == "relabel":
            body["spec"]["selector"]["matchLabels"]["app"] = "other"
        return body

    async def reconcile(obj, ctx):
        await ctx.apply(manifest(obj), recreate=True, leave=["spec.replicas"])

    async def pods():
        return {pod["metadata"]["uid"] for pod in await cluster.client.list("v1/Pod", namespace=cluster.namespace)}

    await cluster.run(operator_of(reconcile, owns=[STATEFUL_SET]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    first = await cluster.get(manifest(obj))
    await cluster.patch(first, {"spec": {"replicas": 2}}, subresource="scale")
    await cluster.until(first, lambda live: live["status"]["readyReplicas"] == 2)
    before = await pods()
    await edit(cluster, obj, size=2)
    await cluster.until(obj, ready=True)
    second = await cluster.get(first)
    assert (second["spec"]["serviceName"], second["spec"]["replicas"], await pods()) == ("db-2", 2, before)

    await edit(cluster, obj, mode="relabel")
    assert "would not find its pods" in (await cluster.until(obj, root_cause="Invalid")).status.failure.message


async def test_a_field_that_is_left_is_set_at_creation_and_then_keeps_its_current_value(cluster):
    async def reconcile(obj, ctx):
        body = deployment("web", f"web:{obj.spec.mode}")
        body["spec"] |= {"replicas": obj.spec.size} if obj.spec.size else {}
        await ctx.apply(body, leave=["spec.replicas"])
        login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
        await ctx.apply(login | {"stringData": {"key": str(obj.metadata.generation)}}, leave=["stringData.key"])

    async def replicas_after(**spec):
        await edit(cluster, obj, **spec)
        await cluster.until(obj, ready=True)
        return (await cluster.get(deployment("web")))["spec"]["replicas"]

    operator = operator_of(reconcile, owns=[DEPLOYMENT, SECRET])
    running = await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget(size=2)), ready=True)
    assert await replicas_after(size=0, mode="2") == 2
    await cluster.patch(deployment("web"), {"spec": {"replicas": 3}}, subresource="scale")
    assert await replicas_after(size=1) == 3
    assert await replicas_after(mode="3") == 3
    assert (len(await changes(running, "deployments")), len(await changes(running, "secrets"))) == (3, 1)

    await running.stop()
    running = await cluster.run(operator)
    assert await replicas_after(size=5) == 3
    assert await changes(running, "deployments") + await changes(running, "secrets") == []


@pytest.mark.parametrize(
    ("kind", "field", "new"), [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")]
)
async def test_a_strategy_displaces_the_one_that_the_server_defaulted(cluster, kind, field, new):
    def manifest(obj):
        body = deployment("web") | {"kind": kind}
        body["spec"] |= {"replicas": 0} | ({field: {"type": new}} if obj.spec.size == 2 else {})
        return body

    async def reconcile(obj, ctx):
        await ctx.apply(manifest(obj), dry_run=True)
        await ctx.apply(manifest(obj))

    await cluster.run(operator_of(reconcile, owns=[f"apps/v1/{kind}"]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    for size, strategy in [(2, new), (1, "RollingUpdate")]:
        await edit(cluster, obj, size=size)
        assert (
            await cluster.until(obj, lambda now: now.status.failure or now.status.is_true("Ready"))
        ).status.failure is None
        assert (await cluster.get(manifest(obj)))["spec"][field]["type"] == strategy


async def test_a_prune_that_is_held_back_says_for_what_and_need_not_wait(cluster):
    async def reconcile(obj, ctx):
        for index in range(obj.spec.size):
            await ctx.apply(deployment(f"w{index}", "web:missing"))
        await ctx.prune(wait=obj.spec.mode == "ok")

    cluster.node.fail_pull("web:missing")
    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget(size=3)), ready=False)
    await edit(cluster, obj, size=1)
    failure = (await cluster.until(obj, verdict="failing")).status.failure
    assert failure.message.endswith("; pruning Deployment/w1 (and 1 more) waits for Deployment/w0 to be ready")

    await edit(cluster, obj, mode="at once")
    assert "pruning" not in (await cluster.until(obj, verdict="failing")).status.failure.message
    left = await cluster.client.list(DEPLOYMENT, namespace=cluster.namespace)
    assert [each["metadata"]["name"] for each in left] == ["w0"]


async def test_the_objects_of_lightkube_and_of_the_kubernetes_client_are_manifests(cluster):
    from kubernetes import client
    from lightkube.generic_resource import create_namespaced_resource
    from lightkube.models.meta_v1 import ObjectMeta
    from lightkube.resources.core_v1 import ConfigMap

    official = client.V1ConfigMap(api_version="v1", kind="ConfigMap", metadata=client.V1ObjectMeta(name="a"))
    official.binary_data = {"snake_key": "AA=="}
    generic = create_namespaced_resource("", "v1", "ConfigMap", "configmaps")
    mixed = config_map("") | {"metadata": client.V1ObjectMeta(name="d", owner_references=[])}
    manifests = [official, ConfigMap(metadata=ObjectMeta(name="b"), data={"snake_key": "1"}), mixed]
    manifests.append(generic(apiVersion="v1", kind="ConfigMap", metadata=ObjectMeta(name="c")))

    async def reconcile(obj, ctx):
        for manifest in manifests:
            await ctx.apply(manifest)
            await ctx.require(manifest)
        for manifest in (official, manifests[1], manifests[3]):
            await ctx.api.patch(manifest, {"metadata": {"labels": {"seen": "yes"}}})

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    await cluster.until(await cluster.apply(widget()), ready=True)
    a, b, c = await cluster.client.list(CONFIG_MAP, namespace=cluster.namespace, labels={"seen": "yes"})
    assert (a["binaryData"], b["data"], c["metadata"]["name"]) == ({"snake_key": "AA=="}, {"snake_key": "1"}, "c")
    assert await cluster.get(config_map("d"))
