import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    NEVER,
    WidgetSpec,
    config_map,
    edit,
    operator_of,
    widget,
)
from upwell import Resource


async def reconcile(obj, ctx):
    await ctx.apply(config_map(obj.metadata.name, size=str(obj.spec.size)))


async def test_a_child_deleted_around_a_restart_of_the_api_server_is_restored(cluster):
    relay = await cluster.relay()
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]), kubeconfig=relay.kubeconfig)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    child = await cluster.get(config_map("w"))

    # Cut off meanwhile, the operator can learn of the deletion only by listing again.
    relay.cut()
    await cluster.delete(child)
    await cluster.plane.restart_api_server()
    relay.restore()

    await cluster.until(child, lambda now: now["metadata"]["uid"] != child["metadata"]["uid"], timeout=120)
    await edit(cluster, obj, size=2)
    await cluster.until(obj, ready=True)


@pytest.mark.soak
async def test_an_edit_that_a_silent_watch_swallows_is_reconciled_after_the_watchs_deadline(cluster, caplog):
    relay = await cluster.relay()
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]), kubeconfig=relay.kubeconfig)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)

    relay.swallow()
    relay.restore()  # New connections get through. The watches that are open stay silent.
    await edit(cluster, obj, size=2)
    await cluster.until(obj, ready=True, timeout=180)
    assert "cannot watch Widget" in caplog.text


async def test_a_kind_that_is_uninstalled_fails_only_those_who_use_it_until_it_returns(cluster, caplog):
    class Optional(Resource, group="optional.test.upwell.dev", version="v1"):
        spec: WidgetSpec

    async def reconcile(obj, ctx):
        if obj.metadata.name == "user":
            await ctx.list(Optional)
        await ctx.prune()

    await cluster.run(operator_of(reconcile, owns=[Optional], backoff=NEVER))
    user, other = [await cluster.until(await cluster.apply(widget(name)), ready=True) for name in ("user", "other")]
    await cluster.client.delete(
        "apiextensions.k8s.io/v1/CustomResourceDefinition", "optionals.optional.test.upwell.dev"
    )
    await cluster.eventually(lambda: "no longer serves" in caplog.text)
    for obj in (user, other):
        await edit(cluster, obj, size=2)
    await cluster.until(other, ready=True)
    await cluster.until(user, root_cause="KindNotServed")

    await cluster.install(Optional)
    await cluster.until(user, ready=True)
