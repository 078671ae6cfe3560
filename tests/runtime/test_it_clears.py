"""Guarantee 3."""

import asyncio

from tests.runtime.widgets import NEVER, edit, event_reasons, operator_of, true_conditions, widget
from upwell import Failure, Waiting


async def test_a_slow_retry_leaves_the_failure_in_place_until_it_has_finished(cluster):
    attempts, gate = [], asyncio.Event()

    async def reconcile(obj, ctx):
        if obj.metadata.name == "clock":
            await gate.wait()
            return
        attempts.append(obj.status.failure)
        with ctx.step("Early"):
            pass
        with ctx.step("Late"):
            if len(attempts) == 1:
                raise Failure("Outage", "down")
            await gate.wait()

    await cluster.run(operator_of(reconcile))
    failing = await cluster.until(await cluster.apply(widget()), root_cause="Outage")
    await cluster.eventually(lambda: len(attempts) == 2)
    # A later attempt that has had its early write shows that the retry has run for as long.
    await cluster.until(await cluster.apply(widget("clock")), reason="Reconciling")
    assert (await cluster.get(failing)).status == failing.status
    assert attempts[1].reason == "Outage"

    gate.set()
    assert (await cluster.until(failing, ready=True)).status.failure is None
    assert await event_reasons(cluster, failing, 2) == ["Outage", "Recovered"]


async def test_a_step_clears_its_own_failure_while_a_later_step_still_runs(cluster):
    mended, gate = False, asyncio.Event()

    async def reconcile(obj, ctx):
        with ctx.step("Validate"):
            if not mended:
                raise Failure("Outage", "down")
        with ctx.step("Install"):
            await gate.wait()

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="Outage")

    mended = True
    obj = await cluster.until(obj, verdict="progressing")
    assert (obj.status.failure, true_conditions(obj)) == (None, {"Reconciling"})
    gate.set()
    await cluster.until(obj, ready=True)


async def test_waiting_clears_a_failure_unless_it_asks_to_keep_it(cluster):
    async def reconcile(obj, ctx):
        if obj.spec.mode == "fail":
            raise Failure("Outage", "down")
        raise Waiting("Running", "a retry is running", keep_failure=obj.spec.mode == "keep")

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget(mode="fail")), root_cause="Outage")

    await edit(cluster, obj, mode="keep")
    await cluster.until(obj, root_cause="Outage")
    await edit(cluster, obj, mode="wait")
    obj = await cluster.until(obj, reason="Running")
    assert (obj.status.failure, true_conditions(obj)) == (None, {"Reconciling"})


async def test_a_spec_edited_during_a_failing_attempt_never_shows_that_failure_as_its_own(cluster):
    started, gate = asyncio.Event(), asyncio.Event()

    async def reconcile(obj, ctx):
        if obj.spec.mode == "fail":
            started.set()
            await gate.wait()
            raise Failure("Outage", "down")

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    obj = await cluster.apply(widget(mode="fail"))
    async with cluster.history(obj) as versions:
        await started.wait()
        await edit(cluster, obj, mode="ok")
        gate.set()
        await cluster.until(obj, ready=True)
    assert {version.status.observed_generation for version in versions if version.status.failure} == {1}


async def test_the_outcome_of_a_deleted_object_is_not_written_to_its_successor(cluster):
    running, overlaps, gate = set(), [], asyncio.Event()

    async def reconcile(obj, ctx):
        overlaps.extend(running & {obj.metadata.name})
        running.add(obj.metadata.name)
        try:
            if obj.spec.mode == "slow":
                obj.status.note = "from the old one"
                await gate.wait()
                raise Failure("Outage", "down")
        finally:
            running.discard(obj.metadata.name)

    await cluster.run(operator_of(reconcile))
    replaced, removed = [await cluster.apply(widget(name, mode="slow")) for name in ("replaced", "removed")]
    await cluster.eventually(lambda: len(running) == 2)
    await cluster.delete(replaced)
    await cluster.delete(removed)
    successor = await cluster.apply(widget("replaced"))
    async with cluster.history(successor) as versions:
        gate.set()
        await cluster.until(successor, ready=True)
        await cluster.eventually(lambda: not running)

    assert {(version.status.note, version.status.failure) for version in versions} == {(None, None)}
    assert (overlaps, await cluster.get(removed)) == ([], None)
