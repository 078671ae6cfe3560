"""`ctx.run_job`: a Job runs once for each distinct manifest."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from tests.runtime.widgets import Widget, edit, let_the_operator_catch_up, operator_of, until_stored, widget
from upwell import rbac_rules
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
