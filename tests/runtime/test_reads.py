import asyncio

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    NEVER,
    config_map,
    deployment,
    edit,
    operator_of,
    rule,
    widget,
)
from upwell import Stalled
from upwell.runtime.process.crds import install_crds


def labelled(name, **labels):
    return config_map(name) | {"metadata": {"name": name, "labels": labels}}


async def test_a_reader_is_woken_when_what_it_read_appears_changes_and_goes_even_while_stalled(cluster):
    async def reconcile(obj, ctx):
        found = await ctx.get(CONFIG_MAP, "settings")
        if found is None:
            raise Stalled("NoSettings", "ConfigMap/settings does not exist")
        obj.status.note = found["data"].pop("colour")  # The copy is the handler's own to change.
        assert (await ctx.get(CONFIG_MAP, "settings"))["data"] == {"colour": obj.status.note}

    running = await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP], backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="NoSettings")
    for colour in ("red", "blue"):
        await cluster.apply(config_map("settings", colour=colour))
        await cluster.until(obj, lambda now, colour=colour: now.status.note == colour, ready=True)
    await cluster.delete(config_map("settings"))
    await cluster.until(obj, root_cause="NoSettings")

    assert sum(each.verb == "get" and each.resource == "configmaps" for each in await running.requests()) == 1


async def test_a_list_by_label_follows_objects_in_and_out(cluster):
    async def reconcile(obj, ctx):
        found = await ctx.list(CONFIG_MAP, labels={"team": "a", "tier": "web"})
        obj.status.note = ",".join(each["metadata"]["name"] for each in found)

    await cluster.apply(labelled("first", team="a", tier="web"))
    await cluster.apply(labelled("other", team="a", tier="db"))
    await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), lambda now: now.status.note == "first")

    await cluster.apply(labelled("other", team="a", tier="web"))
    await cluster.until(obj, lambda now: now.status.note == "first,other")
    await cluster.apply(labelled("first", team="b", tier="web"))
    await cluster.until(obj, lambda now: now.status.note == "other")
    await cluster.delete(config_map("other"))
    await cluster.until(obj, lambda now: now.status.note == "")


async def test_what_is_no_longer_read_is_dropped_and_wakes_nobody(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj.metadata.name)
        obj.status.note = (await ctx.get(CONFIG_MAP, obj.spec.mode))["data"]["v"]

    for name in ("a", "b", "c"):
        await cluster.apply(config_map(name, v="1"))
    running = await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget(mode="a")), ready=True)
    marker = await cluster.until(await cluster.apply(widget("marker", mode="c")), ready=True)
    await edit(cluster, obj, mode="b")
    await cluster.until(obj, ready=True)

    await cluster.apply(config_map("a", v="2"))
    await cluster.apply(config_map("c", v="2"))
    await cluster.until(marker, lambda now: now.status.note == "2")
    assert attempts.count("w") == 2

    await edit(cluster, obj, mode="a")
    assert (await cluster.until(obj, ready=True)).status.note == "2"
    assert [each.name for each in await running.requests() if each.verb == "get"].count("a") == 2


async def test_a_kind_that_may_not_be_watched_is_a_failure_that_names_the_rule_and_clears(cluster, caplog):
    async def reconcile(obj, ctx):
        await ctx.get(CONFIG_MAP, "settings")

    await install_crds(cluster.client, [type(widget())])
    own = [rule("widgets", "get", "list", "watch"), rule("widgets/status", "patch")]
    account = await cluster.account(own)
    operator = operator_of(reconcile, reads=[CONFIG_MAP], backoff=NEVER)
    await cluster.run(operator, kubeconfig=account.kubeconfig, install_crds=False)

    obj = await cluster.until(await cluster.apply(widget()), root_cause="Forbidden")
    assert 'cannot list resource "configmaps"' in obj.status.failure.message
    assert "resources: [configmaps], verbs: [get, list, watch]" in obj.status.failure.message

    await account.grant([*own, rule("configmaps", "get", "list", "watch", group="")])
    await cluster.until(obj, ready=True)


async def test_an_object_that_is_required_is_watched_however_the_handler_came_by_it(cluster):
    async def reconcile(obj, ctx):
        await ctx.require(await ctx.api.get(DEPLOYMENT, "web"))

    web = await cluster.apply(deployment("web", "never-starts:1"))
    await cluster.run(operator_of(reconcile, reads=[DEPLOYMENT], backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget()), verdict="progressing")
    cluster.node.heal("never-starts:1")
    await cluster.until(obj, ready=True)
    await cluster.patch(web, deployment("web", "no-such-image:1"))
    await cluster.until(obj, root_cause="ImagePullBackOff")


async def test_requiring_what_does_not_exist_waits_for_it(cluster):
    async def reconcile(obj, ctx):
        await ctx.require(config_map("settings"))

    await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP], backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget()), reason="NotFound")
    await cluster.apply(config_map("settings"))
    await cluster.until(obj, ready=True)


async def test_requiring_what_may_not_be_watched_names_the_argument_to_add(cluster):
    async def reconcile(obj, ctx):
        await ctx.require(await ctx.api.get(CONFIG_MAP, "settings"))

    await cluster.apply(config_map("settings"))
    await cluster.run(operator_of(reconcile, uses={CONFIG_MAP: ["get"]}))
    obj = await cluster.until(await cluster.apply(widget()), reason="UndeclaredKind")
    assert 'reads=["v1/ConfigMap"]' in obj.status.failure.message


async def test_a_change_between_a_read_and_the_first_list_of_its_kind_starts_an_attempt(cluster):
    gate = asyncio.Event()

    async def reconcile(obj, ctx):
        obj.status.note = (await ctx.apply(config_map("child")))["metadata"].get("labels", {}).get("address")
        await gate.wait()
        await ctx.list(CONFIG_MAP)

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.apply(widget())
    await cluster.patch(await cluster.until(config_map("child")), {"metadata": {"labels": {"address": "db"}}})
    gate.set()
    await cluster.until(obj, lambda now: now.status.note == "db")


async def test_an_indexed_list_is_loaded_once_and_wakes_only_those_whom_a_change_concerns(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj.metadata.name)
        found = await ctx.list(CONFIG_MAP, where={"data.app.name": obj.metadata.name})
        obj.status.note = ",".join(each["metadata"]["name"] for each in found)

    moved = await cluster.apply(config_map("moved", **{"app.name": "a"}))
    running = await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP]))
    a, b, _ = [await cluster.until(await cluster.apply(widget(name)), ready=True) for name in "abc"]
    assert (a.status.note, b.status.note) == ("moved", "")
    await cluster.apply(config_map("unrelated", **{"app.name": "nobody"}))
    await cluster.patch(moved, {"data": {"app.name": "b"}})
    await cluster.until(a, lambda now: now.status.note == "")
    await cluster.until(b, lambda now: now.status.note == "moved")
    assert sorted(attempts) == ["a", "a", "b", "b", "c"]
    lists = [each for each in await running.requests() if (each.verb, each.resource) == ("list", "configmaps")]
    assert len(lists) == 2  # The watch's own, and the first reader's.
