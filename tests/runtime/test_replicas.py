"""Leader election and shards, in one process and on short timers. tests/faults has them as real processes."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from tests.runtime.widgets import CONFIG_MAP, Part, Widget, config_map, edit, operator_of, part, widget
from upwell import ApiError, LeaderElection, SetupError, serve
from upwell.kube import Client, load_config

LEASE = "coordination.k8s.io/v1/Lease"
PATIENT = LeaderElection(lease_duration=120, renew_deadline=100, retry_period=0.1)


@asynccontextmanager
async def replica(cluster, operator, kubeconfig=None, **arguments):
    await cluster.install(Widget, Part)
    async with (
        Client(load_config(kubeconfig or cluster.kubeconfig)) as client,
        serve(operator, client=client, namespace=cluster.namespace, **arguments),
    ):
        yield client


def signing(name):
    async def reconcile(obj, ctx):
        obj.status.note = name

    return operator_of(reconcile)


async def test_only_the_leader_works_or_may_write_and_its_release_hands_over_at_once(cluster):
    first_may_stop = asyncio.Event()

    async def first():
        async with replica(cluster, signing("first"), leader_election=PATIENT):
            await first_may_stop.wait()

    await cluster.install(Widget, Part)
    running = asyncio.create_task(first())
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    async with replica(cluster, signing("second"), leader_election=PATIENT) as standby:
        await edit(cluster, obj, size=2)
        assert (await cluster.until(obj, ready=True)).status.note == "first"
        with pytest.raises(ApiError, match="does not hold the Lease"):
            await standby.create(widget("sneaked").to_dict())

        first_may_stop.set()
        await running
        await cluster.until(obj, lambda now: now.status.note == "second")  # Long before the Lease would have run out.
        (lease,) = await cluster.client.list(LEASE, namespace=cluster.namespace)
        assert lease["spec"]["leaseTransitions"] == 1


async def test_a_handler_that_blocks_the_loop_is_named_and_cannot_keep_the_leader_from_renewing(cluster, caplog):
    renewals = []

    async def read_renewal():
        async with Client(load_config(cluster.kubeconfig)) as client:
            return (await client.list(LEASE, namespace=cluster.namespace))[0]["spec"]["renewTime"]

    def watch_renewals():
        deadline = time.monotonic() + 60
        while (len(set(renewals)) < 3 or "blocked" not in caplog.text) and time.monotonic() < deadline:
            renewals.append(asyncio.run(read_renewal()))
            time.sleep(0.05)

    async def hog(obj, ctx):
        with ThreadPoolExecutor() as pool:
            pool.submit(watch_renewals).result()

    async with replica(cluster, operator_of(hog), leader_election=PATIENT):
        await cluster.until(await cluster.apply(widget()), ready=True, timeout=120)
    assert len(set(renewals)) >= 3
    assert f"the handler hog, on Widget {cluster.namespace}/w, has blocked the event loop" in caplog.text
    assert f"at {__file__}:" in caplog.text


async def test_a_leader_that_cannot_renew_cancels_its_work_and_ends(cluster):
    relay, started, cancelled = await cluster.relay(), asyncio.Event(), []

    async def reconcile(obj, ctx):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(obj)

    async def lead():
        election = LeaderElection(lease_duration=6, renew_deadline=4, retry_period=0.1)
        async with replica(cluster, operator_of(reconcile), relay.kubeconfig, leader_election=election, grace=600):
            await cluster.apply(widget())
            await started.wait()
            relay.cut()
            await asyncio.Event().wait()

    with pytest.raises(SetupError, match="lost the Lease"):
        await lead()
    assert len(cancelled) == 1


async def test_two_shards_split_500_objects_and_their_children_with_none_missed_or_shared(cluster):
    handled = {"a": set(), "b": set()}

    def shard(name):
        async def reconcile(obj, ctx):
            handled[name].add(obj.metadata.name)
            if obj.spec.size == 2:
                await ctx.apply(part(f"{obj.metadata.name}-part"))

        operator = operator_of(reconcile, owns=[Part])
        operator.reconcile(Part)(reconcile)
        return operator

    async def create(number):
        obj = widget(f"w{number}", size=2 if number < 2 else 1)
        obj.metadata.labels = {"shard": "ab"[number % 2]}
        return await cluster.apply(obj)

    async with AsyncExitStack() as stack:
        for name, selector in (("a", "shard in (a,c)"), ("b", "shard=b")):
            await stack.enter_async_context(replica(cluster, shard(name), selector=selector, leader_election=PATIENT))
        objects = await asyncio.gather(*map(create, range(500)))
        await cluster.eventually(lambda: len(handled["a"] | handled["b"]) == 502)
        assert handled["a"] == {f"w{number}" for number in range(0, 500, 2)} | {"w0-part"}
        assert handled["b"] == {f"w{number}" for number in range(1, 500, 2)} | {"w1-part"}
        await cluster.until(objects[1], ready=True)

        await cluster.patch(objects[2], {"metadata": {"labels": {"shard": "b"}}})
        await cluster.eventually(lambda: "w2" in handled["b"])
    widgets = (await cluster.client.resolve("runtime.test.upwell.dev/v1/Widget")).path(cluster.namespace)
    await cluster.client.request("DELETE", widgets)


async def test_a_shard_that_gains_an_object_finds_repairs_and_prunes_its_children(cluster):
    def shard(name):
        async def reconcile(obj, ctx):
            await ctx.apply(config_map("kept", a="b"))
            if name == "a":
                await ctx.apply(config_map("pruned"))
            await ctx.prune()
            obj.status.note = name

        return operator_of(reconcile, owns=[CONFIG_MAP])

    async def children():
        found = await cluster.client.list(CONFIG_MAP, namespace=cluster.namespace)
        owned = (each for each in found if "ownerReferences" in each["metadata"])
        return {each["metadata"]["name"]: each.get("data") for each in owned}

    async def is_in_order():
        return await children() == {"kept": {"a": "b"}}

    obj = widget()
    obj.metadata.labels = {"shard": "a"}
    async with replica(cluster, shard("a"), selector="shard=a"):
        obj = await cluster.apply(obj)
        await cluster.until(obj, ready=True)
        assert (await children()).keys() == {"kept", "pruned"}
        async with replica(cluster, shard("b"), selector="shard=b"):
            await cluster.patch(obj, {"metadata": {"labels": {"shard": "b"}}})
            await cluster.eventually(is_in_order)

            await cluster.client.patch(CONFIG_MAP, "kept", {"data": {"a": "c"}}, namespace=cluster.namespace)
            await cluster.eventually(is_in_order)
