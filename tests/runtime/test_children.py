import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    NEVER,
    SECRET,
    Note,
    Widget,
    config_map,
    deployment,
    edit,
    let_the_operator_catch_up,
    operator_of,
    secret,
    until_stored,
    widget,
)

CLAIM = "v1/PersistentVolumeClaim"
CLUSTER_ROLE = "rbac.authorization.k8s.io/v1/ClusterRole"


def controller_of(obj):
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences", ()) if owner.get("controller")]


async def test_a_child_that_is_edited_or_deleted_by_hand_is_repaired_and_others_fields_stay(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", colour="blue", shape="round"))
        await ctx.apply(secret("token", token="long enough"))

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP, SECRET]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    child, wanted = config_map("settings"), {"colour": "blue", "shape": "round"}
    first = await cluster.get(child)
    assert controller_of(first) == [obj.metadata.uid]

    for patch in ({"data": {"colour": "red"}}, {"data": {"shape": None}}, {"data": None}):
        await cluster.patch(child, patch)
        await cluster.until(child, lambda now: now.get("data") == wanted)
    await cluster.patch(child, {"data": {"colour": "red", "theirs": "kept"}})
    await cluster.until(child, lambda now: now["data"] == wanted | {"theirs": "kept"})

    await cluster.patch(child, {"metadata": {"annotations": None}})
    await cluster.until(child, lambda now: now["metadata"].get("annotations"))
    await cluster.patch(secret("token"), {"stringData": {"token": "changed"}})
    await cluster.until(secret("token"), lambda now: now["data"]["token"] == "bG9uZyBlbm91Z2g=")

    await cluster.delete(child)
    await cluster.until(child, lambda now: now["metadata"]["uid"] != first["metadata"]["uid"])


@pytest.mark.parametrize(
    "tampering",
    [
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other:1"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/env/0"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/env/1/value"},
        {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--extra"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/ports/1"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/resources/limits/cpu"},
    ],
    ids=lambda tampering: tampering["path"].rpartition("containers/0/")[2],
)
async def test_drift_deep_in_a_list_is_repaired(cluster, tampering):
    manifest = deployment(
        "web",
        env=[{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
        args=["--serve"],
        ports=[{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
        resources={"limits": {"cpu": "100m"}},
    )
    manifest["spec"]["replicas"] = 0

    async def reconcile(obj, ctx):
        await ctx.apply(manifest)

    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    await cluster.until(await cluster.apply(widget()), ready=True)
    before = (await cluster.get(manifest))["spec"]

    await cluster.patch(manifest, [tampering])
    await cluster.until(manifest, lambda now: now["spec"] == before)


async def test_a_field_that_the_manifest_drops_is_removed(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", **{f"key{number}": "v" for number in range(obj.spec.size)}))

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget(size=2)), ready=True)
    await edit(cluster, obj, size=1)
    await cluster.until(obj, ready=True)
    assert (await cluster.get(config_map("settings")))["data"] == {"key0": "v"}


async def test_a_strangers_object_is_left_untouched_until_it_goes_or_is_adopted(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(
            config_map(obj.metadata.name.removesuffix("-too"), whose="ours"), adopt=obj.spec.mode == "adopt"
        )

    strangers = [await cluster.apply(config_map(name, whose="theirs")) for name in ("goes", "adopted")]
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP], backoff=NEVER))
    goes, adopter = [
        await cluster.until(await cluster.apply(widget(name)), root_cause="AlreadyExists")
        for name in ("goes", "adopted")
    ]
    assert [await cluster.get(stranger) for stranger in strangers] == strangers

    await cluster.delete(strangers[0])
    await cluster.until(goes, ready=True)

    await edit(cluster, adopter, mode="adopt")
    await cluster.until(adopter, ready=True)
    adopted = await cluster.get(strangers[1])
    assert (adopted["data"], controller_of(adopted)) == ({"whose": "ours"}, [adopter.metadata.uid])

    rival = await cluster.until(await cluster.apply(widget("adopted-too", mode="adopt")), root_cause="AlreadyExists")
    assert "controlled by Widget/adopted" in rival.status.failure.message


async def test_a_function_can_take_a_child_over_from_another_parent(cluster):
    async def reconcile(obj, ctx):
        size = obj.spec.size
        await ctx.apply(config_map("shared", size=str(size)), adopt=lambda live: int(live["data"]["size"]) < size)

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    older = await cluster.until(await cluster.apply(widget("older", size=1)), ready=True)
    newer = await cluster.until(await cluster.apply(widget("newer", size=2)), ready=True)
    await cluster.until(older, root_cause="AlreadyExists")
    assert controller_of(await cluster.get(config_map("shared"))) == [newer.metadata.uid]


async def test_a_child_that_cannot_or_must_not_have_an_owner_gets_none_and_is_still_repaired_and_pruned(cluster):
    name = cluster.namespace
    elsewhere = config_map(name, a="b") | {"metadata": {"name": name, "namespace": "default"}}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}
    unowned = config_map("unowned", a="b")

    async def reconcile(obj, ctx):
        await ctx.apply(elsewhere)
        await ctx.apply(role)
        await ctx.apply(unowned, owned=False)

    operator = operator_of(reconcile, owns=[CONFIG_MAP, CLUSTER_ROLE])

    @operator.finalize(Widget)
    async def finalize(obj, ctx):
        await ctx.prune()

    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    for child in (elsewhere, role, unowned):
        live = await cluster.get(child)
        assert "ownerReferences" not in live["metadata"]
        await cluster.delete(live)
        await cluster.until(child, lambda now, live=live: now["metadata"]["uid"] != live["metadata"]["uid"])

    await cluster.delete(obj)
    await cluster.until_gone(obj)
    assert [bool(await cluster.get(child)) for child in (elsewhere, role, unowned)] == [False, False, True]


async def test_prune_waits_for_the_new_children_and_spares_claims_and_strangers(cluster):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    claim["spec"] = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    attempts = []

    async def reconcile(obj, ctx):
        if obj.metadata.name == "w":
            attempts.append(obj)
            if obj.spec.mode == "old":
                await ctx.apply(config_map("old"))
                await ctx.apply(claim, judge=False)
            else:
                await ctx.apply(deployment("new", "pruning:1"))
            await ctx.prune()

    cluster.node.hold("pruning:1")
    stranger = await cluster.apply(config_map("stranger"))
    running = await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP, CLAIM, DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget(mode="old")), ready=True)
    await running.stop()

    await edit(cluster, obj, mode="new")
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP, CLAIM, DEPLOYMENT]))
    await cluster.until(obj, lambda now: now.status.observed_generation == 2 and now.status.waiting_since)
    await let_the_operator_catch_up(cluster)
    assert await cluster.get(config_map("old"))

    cluster.node.heal("pruning:1")
    await cluster.until(obj, ready=True)
    assert await cluster.get(config_map("old")) is None
    assert "deletionTimestamp" not in (await cluster.get(claim))["metadata"]
    assert await cluster.get(stranger) == stranger


async def test_a_dry_run_finds_a_refusal_and_writes_nothing(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", **{obj.spec.mode: "value"}), dry_run=True)

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget(mode="not a key")), root_cause="Invalid")
    await edit(cluster, obj, mode="key")
    await cluster.until(obj, ready=True)
    assert await cluster.get(config_map("settings")) is None


async def test_a_manifest_without_a_name_says_so(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}})

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="InvalidManifest")
    assert "missing required field `name`" in obj.status.failure.message


async def test_a_field_that_was_applied_empty_is_repaired_and_others_keys_in_one_cost_no_write(cluster):
    attempts = []
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny", "labels": {}}}
    policy["spec"] = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": []}
    note = {"apiVersion": "runtime.test.upwell.dev/v1", "kind": "Note", "metadata": {"name": "note"}}
    note["spec"] = {"free": {"allow": [], "options": {}}}

    async def reconcile(obj, ctx):
        await ctx.apply(policy)
        await ctx.apply(note, judge=False)
        attempts.append(obj)

    operator = operator_of(reconcile, owns=["networking.k8s.io/v1/NetworkPolicy", Note])
    running = await cluster.run(operator)
    await cluster.until(await cluster.apply(widget()), ready=True)
    for child, spec in [
        (policy, {"ingress": [{}]}),
        (policy, {"podSelector": {"matchLabels": {"a": "b"}}}),
        (note, {"free": {"allow": ["all"]}}),
        (note, {"free": {"allow": None}}),
        (note, {"free": {"options": None}}),
    ]:
        before = (await cluster.get(child))["spec"]
        await cluster.patch(child, {"spec": spec})
        await until_stored(cluster, child, lambda now, before=before: now["spec"] == before)
    await running.stop()

    await cluster.patch(policy, {"metadata": {"labels": {"theirs": "kept"}}})
    attempts.clear()
    restarted = await cluster.run(operator)
    await cluster.eventually(lambda: attempts)
    assert await restarted.writes() == []
