"""Guarantee 9."""

from tests.runtime.widgets import CONFIG_MAP, SECRET, config_map, edit, event_reasons, operator_of, secret, widget
from upwell import Operator


async def names(cluster, kind=CONFIG_MAP):
    found = await cluster.client.list(kind, namespace=cluster.namespace)
    return {each["metadata"]["name"] for each in found} - {"kube-root-ca.crt"}


async def one_child(obj, ctx):
    await ctx.apply(config_map(f"child-{obj.spec.size}", a="b"))
    await ctx.prune()


async def test_two_operators_of_one_parent_leave_each_others_children_alone(cluster):
    ended = []

    def operator_named(name):
        operator = Operator(name)

        @operator.reconcile("v1/ServiceAccount", owns=[SECRET])
        async def reconcile(account, ctx):
            await ctx.apply(secret(name, password="long enough"))
            await ctx.prune()
            ended.append(name)

        return operator

    first = await cluster.run(operator_named("one"))
    await cluster.eventually(lambda: ended)
    second = await cluster.run(operator_named("two"))
    await cluster.eventually(lambda: "two" in ended and ended.count("one") > 1)

    assert await names(cluster, SECRET) == {"one", "two"}
    assert [each.verb for running in (first, second) for each in await running.writes()] == ["patch", "patch"]


async def test_a_deletion_is_logged_and_is_an_event_and_spares_what_only_names_the_parent(cluster, caplog):
    caplog.set_level("INFO", "upwell")
    await cluster.run(operator_of(one_child, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    by_hand = config_map("by-hand")
    by_hand["metadata"]["ownerReferences"] = (await cluster.get(config_map("child-1")))["metadata"]["ownerReferences"]
    await cluster.apply(by_hand)

    await edit(cluster, obj, size=2)
    assert await event_reasons(cluster, obj, 1) == ["Pruned"]
    await cluster.until(obj, ready=True)
    assert await names(cluster) == {"child-2", "by-hand"}
    assert "deleted ConfigMap/child-1" in caplog.text


async def test_a_copy_of_a_child_is_kept_even_with_its_field_managers_restored(cluster):
    await cluster.run(operator_of(one_child, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    child = await cluster.get(config_map("child-1"))
    for name in ("copy", "restored"):
        await cluster.client.create(child | {"metadata": child["metadata"] | {"name": name, "resourceVersion": ""}})
    await cluster.patch(config_map("restored"), {"metadata": {"managedFields": child["metadata"]["managedFields"]}})

    await edit(cluster, obj, size=2)
    await cluster.until(obj, ready=True)
    assert await names(cluster) == {"child-2", "copy", "restored"}


def far(cluster, name):
    """Return a ConfigMap in another namespace than the test's."""
    return config_map(name, a="b") | {"metadata": {"name": f"{cluster.namespace}-{name}", "namespace": "default"}}


def pruning_at_the_end(reconcile, *, finalize=None):
    async def prune(obj, ctx):
        await ctx.prune()

    operator = operator_of(reconcile, owns=[CONFIG_MAP])
    operator.finalize(Widget)(finalize or prune)
    return operator


async def test_an_unowned_child_is_pruned_while_its_parent_lives_and_kept_when_it_goes(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map(f"near-{obj.spec.size}"), owned=False)
        await ctx.apply(far(cluster, f"far-{obj.spec.size}"), owned=False)
        await ctx.apply(far(cluster, "owned"))
        await ctx.prune()

    await cluster.run(pruning_at_the_end(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, obj, size=2)
    await cluster.delete(await cluster.until(obj, ready=True))
    await cluster.until_gone(obj)

    assert await names(cluster) == {"near-2"}
    assert [name for name in ("far-1", "far-2", "owned") if await cluster.get(far(cluster, name))] == ["far-2"]
