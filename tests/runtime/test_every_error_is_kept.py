"""Guarantee 5."""

import asyncio
import json

from tests.runtime.widgets import NEVER, edit, event_reasons, operator_of, widget
from upwell import Failure, Stalled, Waiting, to_wire


async def test_a_huge_message_of_awkward_text_is_bounded_in_the_status_the_event_and_the_log(cluster, caplog):
    async def reconcile(obj, ctx):
        if obj.spec.mode == "fail":
            raise ValueError("head 💥\x7f\x85\u2028\ud800\x1b[2J" + "🌊" * 500_000 + " the tail")

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget(mode="fail")), root_cause="ValueError")

    message = obj.status.failure.message
    assert message.startswith("head 💥\x7f\x85\u2028\ufffd")
    assert message.endswith("🌊 the tail")
    assert len(message.encode()) <= 2048
    assert await event_reasons(cluster, obj, 1) == ["ValueError"]
    assert 0 < max(len(record.getMessage().encode()) for record in caplog.records) < 17 * 1024
    assert not any("\x1b" in record.getMessage() for record in caplog.records)

    await edit(cluster, obj, mode="ok")
    await cluster.until(obj, ready=True)


async def test_500_parallel_failures_are_one_tree_in_the_order_given(cluster):
    async def task(number, previous):
        if previous:
            await asyncio.wait([previous])  # They end last to first.
        if number == 0:
            raise Waiting("Slow", "no failure")
        raise Failure("Refused", f"task {1 if number <= 3 else number} was refused")

    async def reconcile(obj, ctx):
        tasks = []
        for number in range(500, -1, -1):
            tasks.insert(0, asyncio.ensure_future(task(number, tasks[0] if tasks else None)))
        with ctx.step("Apply"):
            await ctx.gather(*tasks)

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    failure = (await cluster.until(await cluster.apply(widget()), root_cause="Refused")).status.failure

    assert [(cause.message, cause.count) for cause in failure.causes[:2]] == [
        ("task 1 was refused", 3),
        ("task 4 was refused", 1),
    ]
    assert sum(cause.count for cause in failure.causes) + failure.omitted == 500
    assert (failure.reason, failure.step, len(failure.causes)) == ("MultipleFailures", "Apply", 20)


async def test_parallel_steps_each_keep_their_name_and_gather_returns_results_in_order(cluster):
    async def reconcile(obj, ctx):
        async def component(name):
            with ctx.step(name):
                await asyncio.sleep(0)
                if obj.spec.mode == "fail":
                    raise Stalled("Bad", f"{name} is bad")
                return name

        obj.status.note = ",".join(await ctx.gather(component("db"), component("web")))

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget(mode="fail")), root_cause="Bad")
    assert [node.step for node in obj.status.failure.walk()] == [None, "db", "web"]
    assert obj.status.failure.terminal

    await edit(cluster, obj, mode="ok")
    assert (await cluster.until(obj, ready=True)).status.note == "db,web"


async def test_a_tree_100_levels_deep_keeps_its_root_cause_and_leaves_no_key_behind(cluster):
    async def reconcile(obj, ctx):
        error = Failure("DiskFull", "no space left")
        for level in range(99):
            error = Failure("Wrapped", f"level {level} " + "x" * 5000, causes=[error])
        if obj.spec.mode == "fail":
            raise error

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget(mode="fail")), root_cause="DiskFull")
    nodes = list(obj.status.failure.walk())
    assert (len(nodes), sum(node.omitted for node in nodes)) == (8, 92)
    assert len(json.dumps(to_wire(obj.status.failure))) <= 32 * 1024

    await edit(cluster, obj, mode="ok")
    assert "failure" not in (await cluster.until(obj.to_dict(), ready=True))["status"]


async def test_a_timeout_keeps_the_failures_of_parallel_work_and_of_the_cleaning_up(cluster):
    async def fail(ctx):
        with ctx.step("Upload"):
            raise Failure("Outage", "down")

    async def reconcile(obj, ctx):
        try:
            await ctx.gather(fail(ctx), asyncio.Event().wait(), asyncio.sleep(0))
        finally:
            raise OSError("cannot unlock")

    await cluster.run(operator_of(reconcile, timeout=0.2, backoff=NEVER))
    failure = (await cluster.until(await cluster.apply(widget()), root_cause="Timeout")).status.failure
    roots = [(root.reason, root.step) for root in failure.root_causes]
    assert roots == [("Timeout", None), ("Outage", "Upload"), ("OSError", None)]
