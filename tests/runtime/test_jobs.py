"""`ctx.run_job`: a Job runs once for each distinct manifest."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    Widget,
    config_map,
    edit,
    let_the_operator_catch_up,
    operator_of,
    until_stored,
    widget,
)
from upwell import Operator, Resource, rbac_rules
from upwell.kube.watch import Changed, Listed, Synced, follow
from upwell.runtime.cache.entry import header_of
from upwell.runtime.handler.children.jobs import ending_of

JOB = "batch/v1/Job"
FINALIZER = "widgets.upwell.dev/cleanup"


def job(image="", **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "migrate", "image": image}]}
    spec = {"backoffLimit": 0, "template": {"spec": pod}, **spec}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": spec}


async def migrate(obj, ctx):
    if obj.metadata.name == "w" and obj.spec.mode != "none":
        await ctx.run_job(job(f"{obj.spec.mode}:1", ttlSecondsAfterFinished=obj.spec.size))
    await ctx.prune()


OPERATOR = operator_of(migrate, owns=[JOB])


@asynccontextmanager
async def jobs_created(cluster):
    """Yield the uids of all Jobs that exist at any time in the block."""
    uids, synced = set(), asyncio.Event()

    async def watch():
        async with aclosing(
            follow(cluster.client, await cluster.client.resolve(JOB), namespace=cluster.namespace)
        ) as events:
            async for event in events:
                if isinstance(event, Listed | Changed):
                    uids.add(header_of(event.raw).uid)
                elif isinstance(event, Synced):
                    synced.set()

    task = asyncio.create_task(watch())
    await synced.wait()
    try:
        yield uids
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_job_runs_once_for_each_manifest_through_its_ttl_and_a_restart(cluster):
    await cluster.install(Widget)
    account = await cluster.account(rbac_rules(OPERATOR))
    async with jobs_created(cluster) as runs:
        running = await cluster.run(OPERATOR, kubeconfig=account.kubeconfig)
        obj = await cluster.until(await cluster.apply(widget(size=0)), ready=True)
        await cluster.until_gone(job())
        assert (len(runs), obj.metadata.finalizers) == (1, [])

        await edit(cluster, obj, mode="crash")
        failure = (await cluster.until(obj, lambda now: now.status.failure.terminal)).status.failure
        await cluster.until_gone(job())
        failure = (await cluster.get(obj)).status.failure
        assert (failure.reason, failure.causes[0].object.name, len(runs)) == ("ChildFailed", "migrate", 2)

        await running.stop()
        running = await cluster.run(OPERATOR, kubeconfig=account.kubeconfig)
        await let_the_operator_catch_up(cluster)
        assert (await cluster.get(obj)).status.failure == failure
        assert {write.name for write in await running.writes()} == {"marker"}
        await edit(cluster, obj, mode="ok")
        await cluster.until(obj, ready=True)
        assert len(runs) == 2


async def test_a_job_does_not_run_again_when_it_moves_to_run_job_or_its_parent_to_a_new_version(cluster):
    class Old(Resource, group=f"{cluster.namespace}.upwell.test", version="v1alpha1", kind="App"): ...

    class App(Resource, group=f"{cluster.namespace}.upwell.test", version="v1"): ...

    async def reconcile_once(stored, call):
        operator, has_run = Operator("apps"), asyncio.Event()
        operator.convert(Old, App)(lambda _: App())
        operator.convert(App, Old)(lambda _: Old())

        @operator.reconcile(stored, owns=[JOB])
        async def reconcile(obj, ctx):
            await getattr(ctx, call)(job("ok:1"))
            has_run.set()

        running = await cluster.run(operator, check=False)
        obj = await cluster.apply(stored.from_dict({"metadata": {"name": "app"}}))
        await cluster.eventually(has_run.is_set)
        await cluster.until(obj, ready=True)
        await running.stop()

    async with jobs_created(cluster) as runs:
        await reconcile_once(Old, "apply")
        await reconcile_once(Old, "run_job")
        await reconcile_once(App, "run_job")
        metadata = (await cluster.get(job()))["metadata"]
        assert runs == {metadata["uid"]}
    assert metadata["ownerReferences"][0]["apiVersion"].endswith("/v1")


async def test_a_job_that_cannot_start_is_replaced_run_again_if_deleted_and_never_left_held(cluster):
    async def stuck_job(*, other_than=None):
        def is_new(live):
            return live["metadata"]["uid"] != (other_than and other_than["metadata"]["uid"])

        live = await until_stored(cluster, job(), is_new)
        assert live["metadata"]["finalizers"] == [FINALIZER]
        return live

    for image in ("typo:1", "other:1"):
        cluster.node.fail_pull(image)
    await cluster.run(OPERATOR)
    obj = await cluster.until(await cluster.apply(widget(mode="typo")), verdict="failing")
    first = await stuck_job()
    await cluster.delete(first)
    second = await stuck_job(other_than=first)
    await edit(cluster, obj, mode="other")
    third = await stuck_job(other_than=second)
    assert third["spec"]["template"]["spec"]["containers"][0]["image"] == "other:1"

    await edit(cluster, obj, mode="none")
    await cluster.until_gone(third)
    await cluster.until(obj, lambda now: not now.metadata.finalizers, ready=True)
    await edit(cluster, obj, mode="typo")
    last = await stuck_job()
    await cluster.delete(obj)
    await cluster.until_gone(obj)
    assert not ((await cluster.get(last)) or {"metadata": {}})["metadata"].get("finalizers")


@pytest.mark.parametrize("is_running", [True, False], ids=["live", "while down"])
async def test_a_parent_that_leaves_the_selection_releases_its_job_which_still_runs_once(cluster, is_running):
    async def has_succeeded():
        return (await cluster.get(job()))["status"].get("conditions", [{}])[-1].get("type") == "Complete"

    def is_free(live):
        return not live["metadata"].get("finalizers")

    operator = operator_of(migrate, owns=[JOB], labels="!ignored")
    await cluster.install(Widget)
    account = await cluster.account(rbac_rules(operator))
    cluster.node.hold("slow:1")
    async with jobs_created(cluster) as runs:
        running = await cluster.run(operator, kubeconfig=account.kubeconfig)
        obj = await cluster.apply(widget(mode="slow", size=3600))
        await until_stored(cluster, job(), lambda live: not is_free(live))
        if not is_running:
            await running.stop()
            cluster.node.heal("slow:1")
            await cluster.eventually(has_succeeded)
        await cluster.patch(obj, {"metadata": {"labels": {"ignored": ""}}})
        if not is_running:
            await cluster.run(operator, kubeconfig=account.kubeconfig)
        await until_stored(cluster, obj, lambda now: not now.metadata.finalizers)
        assert is_free(await cluster.get(job()))
        if not is_running:
            await cluster.delete(job())  # As its TTL would.
            await cluster.until_gone(job())

        await cluster.patch(obj, {"metadata": {"labels": {"ignored": None}}})
        if is_running:
            await until_stored(cluster, job(), lambda live: not is_free(live))
            cluster.node.heal("slow:1")
        await cluster.until(obj, lambda now: not now.metadata.finalizers, ready=True)
        assert len(runs) == 1


async def test_a_running_job_stays_its_parents_through_a_second_handler_and_the_loss_of_the_record(cluster):
    async def reconcile(obj, ctx):
        await ctx.run_job(job("slow:1"))

    async def nothing(obj, ctx): ...

    def is_recorded(live):
        return live["metadata"].get("finalizers") == [FINALIZER]

    operator = operator_of(reconcile, CONFIG_MAP, owns=[JOB], labels="migrate")
    cluster.node.hold("slow:1")
    async with jobs_created(cluster) as runs:
        running = await cluster.run(operator)
        obj = await cluster.apply(config_map("c") | {"metadata": {"name": "c", "labels": {"migrate": ""}}})
        await until_stored(cluster, job(), is_recorded)
        await running.stop()
        await cluster.patch(obj, {"metadata": {"annotations": None, "finalizers": None}})
        operator.reconcile(CONFIG_MAP, labels="other")(nothing)
        await cluster.run(operator)
        await until_stored(cluster, obj, is_recorded)
        await cluster.delete(obj)
        await cluster.until_gone(job())
        assert len(runs) == 1


async def test_a_handler_of_some_jobs_leaves_its_own_job_held(cluster):
    async def reconcile(obj, ctx):
        await ctx.run_job(job("slow:1"))

    cluster.node.hold("slow:1")
    await cluster.run(operator_of(reconcile, JOB, owns=[JOB], when=lambda obj: "labelled" in str(obj["spec"])))
    await cluster.apply(job("labelled:1") | {"metadata": {"name": "parent"}})
    held = await until_stored(cluster, job(), bool)
    marker = await cluster.apply(job("ok:1") | {"metadata": {"name": "marker"}})
    annotations = {"widgets.upwell.dev/record": "{}"}
    await cluster.patch(marker, {"metadata": {"finalizers": [FINALIZER], "annotations": annotations}})
    await until_stored(cluster, marker, lambda live: not live["metadata"].get("finalizers"))
    assert not [event for event in await cluster.events(held) if event["reason"] == "Deselected"]


async def test_a_finalize_handler_can_run_a_job(cluster):
    async def nothing(obj, ctx): ...

    operator = operator_of(nothing, owns=[JOB])
    operator.finalize(Widget)(migrate)
    async with jobs_created(cluster) as runs:
        await cluster.run(operator)
        obj = await cluster.until(await cluster.apply(widget(size=0)), ready=True)
        await cluster.delete(obj)
        await cluster.until_gone(obj)
        await cluster.until_gone(job())
    assert len(runs) == 1


@pytest.mark.soak
async def test_a_job_with_a_ttl_of_one_second_runs_exactly_once_wherever_the_operator_dies(sweep):
    async def scenario(cluster):
        async with jobs_created(cluster) as runs:
            await cluster.run(OPERATOR)
            obj = await cluster.until(await cluster.apply(widget(size=1)), ready=True)
            await cluster.until_gone(job())
            await cluster.patch(obj, {"metadata": {"labels": {"look": "again"}}})
            await let_the_operator_catch_up(cluster)
            await cluster.until(obj, ready=True)
            assert (len(runs), await cluster.get(job())) == (1, None)

    await sweep(scenario)


@pytest.mark.parametrize(("ttl", "deleted", "counts"), [(60, 5, True), (0, 4, True), (60, 4, False), (0, 3, False)])
def test_a_failure_that_a_deletion_caused_is_no_result(ttl, deleted, counts):
    failed = {"type": "Failed", "status": "True", "lastTransitionTime": "2026-01-01T00:00:04Z"}
    live = job(ttlSecondsAfterFinished=ttl) | {"status": {"conditions": [failed]}}
    live["metadata"]["deletionTimestamp"] = f"2026-01-01T00:00:0{deleted}Z"
    assert ending_of(live) == (failed if counts else None)
