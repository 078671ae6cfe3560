import asyncio
import time
from contextlib import aclosing
from dataclasses import replace

import pytest

from tests.runtime.widgets import CONFIG_MAP, config_map, edit, operator_of, rule, widget
from upwell.kube import ApiError, Client, load_config
from upwell.kube.watch import Changed, Interrupted, Synced, follow
from upwell.testing.request import arriving


@pytest.fixture
async def proxy(cluster):
    return await cluster.proxy()


@pytest.fixture
async def client(proxy):
    async with Client(load_config(proxy.kubeconfig)) as client:
        await client.resolve(CONFIG_MAP)
        yield client


@pytest.fixture
async def events(cluster, client):
    """An open watch, through the proxy, of the ConfigMap `c`."""
    resource, only = await client.resolve(CONFIG_MAP), {"metadata.name": "c"}
    async with aclosing(follow(client, resource, namespace=cluster.namespace, fields=only, timeout=1)) as events:
        await next_of(events, Synced)
        await cluster.apply(config_map("c"))
        await next_of(events, Changed)
        yield events


async def next_of(events, *kinds):
    async for event in events:
        if isinstance(event, kinds):
            return event
    raise AssertionError("the watch ended")


@pytest.mark.parametrize(
    ("method", "uri", "described"),
    [
        ("GET", "/apis/apps/v1", "get /apis/apps/v1"),
        ("GET", "/openapi/v3/apis/apps/v1", "get /openapi/v3/apis/apps/v1"),
        ("GET", "/api/v1/namespaces/a/pods?watch=true", "watch pods"),
        ("GET", "/api/v1/namespaces", "list namespaces"),
        ("PUT", "/api/v1/namespaces/a/finalize", "update namespaces/a/finalize"),
        ("PATCH", "/apis/apps/v1/namespaces/a/deployments/web/status", "patch deployments/web/status"),
        ("DELETE", "/api/v1/namespaces/a/pods", "deletecollection pods"),
    ],
)
def test_a_request_is_read_as_rbac_reads_it(method, uri, described):
    assert str(arriving(method, uri)) == described


async def test_requests_are_recorded_with_their_arrival_and_a_dry_run_is_no_write(cluster, proxy, client):
    began = time.monotonic()
    await client.create(config_map("c"), dry_run=True)
    await client.create(config_map("c", large="x" * 1_040_000))

    (write,) = proxy.writes
    assert (str(write), write.namespace, write.code) == ("create configmaps/c", cluster.namespace, 201)
    assert began < write.arrived < write.last_byte < time.monotonic()


async def test_the_proxy_has_the_rights_that_it_was_given_and_lends_them_only_to_its_kubeconfig(cluster):
    account = await cluster.account([rule("configmaps", "list", group="")])
    config = load_config((await cluster.proxy(kubeconfig=account.kubeconfig)).kubeconfig)
    async with Client(config) as client, Client(replace(config, token=None)) as stranger:
        await client.list(CONFIG_MAP)
        with pytest.raises(ApiError, match=account.user):
            await client.create(config_map("c"))
        with pytest.raises(ApiError, match="refused the credentials"):
            await stranger.list(CONFIG_MAP)


@pytest.mark.parametrize("code", [409, 429, 500])
async def test_an_operator_gets_over_refused_writes(cluster, proxy, code):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("c"))

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]), kubeconfig=proxy.kubeconfig)
    proxy.refuse(code, when=lambda request: request.is_write and request.resource == "configmaps", times=1)
    await cluster.until(await cluster.apply(widget()), ready=True)
    assert [write.code for write in proxy.writes if write.resource == "configmaps"] == [code, 201]


@pytest.mark.parametrize(("side", "stored"), [("before", {"first"}), ("after", {"first", "second"})])
async def test_a_crash_is_on_the_chosen_side_of_its_write_and_lasts_until_restored(
    cluster, proxy, client, side, stored
):
    kills = []
    crash = proxy.crash(lambda: kills.append(side), **{side: 2})
    await client.create(config_map("first"))
    for name in ("second", "third"):
        with pytest.raises(ApiError):
            await client.create(config_map(name))

    assert ((await crash).name, kills) == ("second" if side == "after" else "", [side])
    assert {name for name in ("first", "second", "third") if await cluster.get(config_map(name))} == stored
    proxy.restore()
    await client.create(config_map("third"))


async def test_a_late_watch_leaves_an_operator_with_a_stale_view_and_it_is_never_falsely_ready(cluster, proxy):
    sizes, may_end = [], asyncio.Event()

    async def reconcile(obj, ctx):
        sizes.append(obj.spec.size)
        await may_end.wait()

    await cluster.run(operator_of(reconcile), kubeconfig=proxy.kubeconfig)
    obj = await cluster.apply(widget())
    await cluster.eventually(lambda: sizes)
    proxy.delay_watches(3600)
    await edit(cluster, obj, size=2)
    may_end.set()

    await cluster.until(obj, ready=True)
    assert 409 in [write.code for write in proxy.writes]  # The only way in which it could learn of the edit.


async def test_a_delayed_event_arrives_late_and_not_never(cluster, proxy, events):
    proxy.delay_watches(0.3)
    began = time.monotonic()
    await cluster.apply(config_map("c", v="2"))
    await next_of(events, Changed)
    assert time.monotonic() - began >= 0.3


async def test_a_dropped_watch_is_an_error_for_its_client(proxy, events):
    proxy.drop_watches()
    assert (await next_of(events, Interrupted)).error.reason == "ConnectionFailed"


async def test_a_silenced_watch_gives_neither_events_nor_an_end(cluster, proxy, events):
    (watch,) = proxy.silence_watches()
    last_byte = watch.last_byte
    await cluster.apply(config_map("c", v="2"))

    assert (await next_of(events, Changed, Interrupted)).error.reason == "Timeout"
    assert watch.last_byte == last_byte
    assert b'"v":"2"' in (await next_of(events, Changed)).raw
