"""`ctx.contribute`: fields on someone else's object."""

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    SECRET,
    Widget,
    config_map,
    deployment,
    edit,
    operator_of,
    secret,
    widget,
)
from upwell import rbac_rules


async def contribute_a_key(obj, ctx):
    if obj.spec.size:
        await ctx.contribute(config_map("shared", **{f"{obj.metadata.name}-{obj.spec.mode}": str(obj.spec.size)}))
    await ctx.prune()


OPERATOR = operator_of(contribute_a_key, reads=[CONFIG_MAP], uses={CONFIG_MAP: ["patch"]})


async def test_each_parent_sets_and_withdraws_its_own_fields_and_the_object_is_never_created_or_deleted(cluster):
    async def data_is(**expected):
        await cluster.until(config_map("shared"), lambda live: live["data"] == {"theirs": "x"} | expected)

    await cluster.install(Widget)
    account = await cluster.account(rbac_rules(OPERATOR))
    running = await cluster.run(OPERATOR, kubeconfig=account.kubeconfig)
    a = await cluster.until(await cluster.apply(widget("a")), reason="NotFound")
    assert await cluster.get(config_map("shared")) is None
    theirs = await cluster.apply(config_map("shared", theirs="x"))
    b = await cluster.apply(widget("b"))
    await data_is(**{"a-ok": "1", "b-ok": "1"})
    await cluster.patch(theirs, {"data": {"a-ok": None}})
    await edit(cluster, b, mode="new")
    await data_is(**{"a-ok": "1", "b-new": "1"})
    await cluster.until(b, ready=True)

    await running.stop()
    await cluster.delete(a)
    running = await cluster.run(OPERATOR, kubeconfig=account.kubeconfig)
    await cluster.until_gone(a)
    await data_is(**{"b-new": "1"})
    assert [write.name for write in await running.writes() if write.resource == "configmaps"] == ["shared"]

    await edit(cluster, b, size=0)
    b = await cluster.until(b, ready=True)
    live = await cluster.get(theirs)
    assert (b.metadata.finalizers, b.metadata.annotations) == ([], {})
    assert live | {"metadata": live["metadata"] | {"resourceVersion": theirs["metadata"]["resourceVersion"]}} == theirs
    assert "Withdrawn" in [event["reason"] for event in await cluster.events(b)]


async def test_a_parent_that_leaves_the_selection_is_not_held_and_its_fields_stay(cluster):
    operator = operator_of(contribute_a_key, reads=[CONFIG_MAP], uses={CONFIG_MAP: ["patch"]}, labels="!ignored")
    await cluster.run(operator)
    shared = await cluster.apply(config_map("shared", theirs="x"))
    obj = await cluster.until(await cluster.apply(widget()), lambda now: now.metadata.finalizers, ready=True)
    await cluster.patch(obj, {"metadata": {"labels": {"ignored": ""}}})
    await cluster.until(obj, lambda now: not now.metadata.finalizers)
    assert (await cluster.get(shared))["data"] == {"theirs": "x", "w-ok": "1"}

    await cluster.patch(obj, {"metadata": {"labels": {"ignored": None}}})
    await cluster.until(obj, lambda now: now.metadata.finalizers)
    await cluster.delete(obj)
    await cluster.until(shared, lambda live: live["data"] == {"theirs": "x"})


async def test_two_parents_that_set_one_field_differently_are_a_loop(cluster):
    async def reconcile(obj, ctx):
        await ctx.contribute(config_map("shared", key=obj.metadata.name))

    await cluster.apply(config_map("shared"))
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]), check=False)
    objects = [await cluster.apply(widget(name)) for name in "ab"]

    async def a_failure():
        return next(filter(None, [(await cluster.get(each)).status.failure for each in objects]), None)

    failure = await cluster.eventually(a_failure)
    assert (failure.reason, "data.key of ConfigMap/shared" in failure.message) == ("ReconcileLoop", True)


async def test_a_field_without_which_the_object_is_invalid_stays_and_holds_nobody(cluster):
    async def reconcile(obj, ctx):
        pod = {"spec": {"containers": [{"name": "web", "image": "web:2"}]}}
        await ctx.contribute(deployment("theirs") | {"spec": {"template": pod}})

    theirs = await cluster.apply(deployment("theirs"))
    await cluster.run(operator_of(reconcile, reads=[DEPLOYMENT], uses={DEPLOYMENT: ["patch"]}))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await cluster.delete(obj)
    await cluster.until_gone(obj)
    live = await cluster.get(theirs)
    assert live["spec"]["template"]["spec"]["containers"][0]["image"] == "web:2"
    assert obj.metadata.uid not in str(live)
    assert [event["reason"] for event in await cluster.events(obj)] == ["NotWithdrawn"]


async def test_keys_that_nobody_owns_outlast_a_withdrawal(cluster):
    async def reconcile(obj, ctx):
        await ctx.contribute(secret("theirs", **({"ours": "1"} if obj.spec.mode == "ok" else {})))

    theirs = await cluster.apply(
        secret("theirs", password="x")
    )  # The manager owns `stringData`, and nothing in `data`.
    await cluster.run(operator_of(reconcile, reads=[SECRET], uses={SECRET: ["patch"]}))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    for mode, keys in (("none", {"password"}), ("ok", {"password", "ours"})):
        await edit(cluster, obj, mode=mode)
        await cluster.until(obj, ready=True)
        assert (await cluster.get(theirs))["data"].keys() == keys
    await cluster.delete(obj)
    await cluster.until_gone(obj)
    live = await cluster.get(theirs)
    assert live["data"] == theirs["data"]
    assert obj.metadata.uid not in str(live)


async def test_fields_that_would_not_be_set_are_refused(cluster):
    async def reconcile(obj, ctx):
        first = config_map("shared", a="1")
        await ctx.contribute(first)
        await ctx.contribute(
            first | {"ok": {}, "twice": {"data": {"b": "1"}}, "status": {"status": {"a": 1}}}[obj.spec.mode]
        )

    shared = await cluster.apply(config_map("shared"))
    await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP], uses={CONFIG_MAP: ["patch"]}))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    for mode, advice in (("twice", "one call"), ("status", "ctx.api.patch")):
        await edit(cluster, obj, mode=mode)
        assert advice in (await cluster.until(obj, root_cause="InvalidManifest")).status.failure.message
    assert (await cluster.get(shared))["data"] == {"a": "1"}


async def test_nothing_is_left_behind_wherever_the_operator_dies(sweep):
    async def scenario(cluster):
        shared = await cluster.apply(config_map("shared", theirs="x"))
        await cluster.run(OPERATOR)
        obj = await cluster.until(await cluster.apply(widget()), ready=True)
        await cluster.delete(obj)
        await cluster.until_gone(obj)
        assert (await cluster.get(shared))["data"] == {"theirs": "x"}

    await sweep(scenario, sample=1)
