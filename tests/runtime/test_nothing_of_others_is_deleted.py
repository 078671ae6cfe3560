"""Guarantee 9."""

import asyncio

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    NEVER,
    SECRET,
    Widget,
    config_map,
    edit,
    event_reasons,
    operator_of,
    secret,
    widget,
)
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


async def delete_orphaning(cluster, obj):
    """Return once the garbage collector has done its part."""
    await cluster.client.delete(obj.ref.qualified_kind, obj.metadata.name, propagation="Orphan")

    async def is_done():
        now = await cluster.get(obj)
        return now is None or "orphan" not in now.metadata.finalizers

    await cluster.eventually(is_done, timeout=120)  # It learns of a new CRD only every 30 s.


@pytest.mark.parametrize("operator", ["runs", "is down throughout", "is killed while it finalizes"])
async def test_an_orphaning_deletion_prunes_nothing(cluster, operator):
    async def reconcile(obj, ctx):
        if operator != "is killed while it finalizes":  # Then only the parent's annotation can tell.
            await ctx.apply(config_map("near"))
        await ctx.apply(far(cluster, "far"))

    async def fail(obj, ctx):
        raise OSError("not yet")

    is_killed = operator == "is killed while it finalizes"
    running = await cluster.run(pruning_at_the_end(reconcile, finalize=fail if is_killed else None))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    if operator == "is down throughout":
        await running.stop()
    await delete_orphaning(cluster, obj)
    if is_killed:
        await cluster.until(obj, root_cause="OSError")
        await running.stop()
    if operator != "runs":
        await cluster.run(pruning_at_the_end(reconcile))
    await cluster.until_gone(obj)

    assert await names(cluster) == (set() if is_killed else {"near"})
    assert await cluster.get(far(cluster, "far"))


async def test_an_attempt_that_has_not_seen_the_orphaning_neither_adopts_nor_prunes(cluster):
    gate, waiting, ended = asyncio.Event(), asyncio.Event(), []

    async def reconcile(obj, ctx):
        if obj.spec.size == 1:
            await ctx.apply(far(cluster, "far"))
        else:
            waiting.set()
            await gate.wait()
        await ctx.apply(config_map("near", size=str(obj.spec.size)), adopt=True)
        await ctx.prune()
        ended.append(obj.spec.size)

    proxy = await cluster.proxy()
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP], backoff=NEVER), kubeconfig=proxy.kubeconfig)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, obj, size=2)
    await waiting.wait()
    proxy.silence_watches()
    await delete_orphaning(cluster, obj)
    gate.set()
    await cluster.eventually(lambda: 2 in ended)

    assert "ownerReferences" not in (await cluster.get(config_map("near")))["metadata"]
    assert await cluster.get(far(cluster, "far"))
