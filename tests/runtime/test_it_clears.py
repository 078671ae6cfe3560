"""Guarantee 3."""

import asyncio
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    NEVER,
    Widget,
    config_map,
    deployment,
    edit,
    event_reasons,
    let_the_operator_catch_up,
    operator_of,
    true_conditions,
    widget,
)
from upwell import Failure, Stalled, Waiting
from upwell.local.pods import timestamp
from upwell.runtime.handler import judge
from upwell.runtime.publish import status_sink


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


@pytest.fixture
def early_writes_at_once(monkeypatch):
    monkeypatch.setattr(status_sink, "EARLY_WRITE_AFTER", 0)


async def failures_during_retries(cluster, obj, attempts):
    """Return the reasons that `obj` shows while three more attempts run. None stands for no failure."""
    async with cluster.history(obj) as versions:
        enough = len(attempts) + 3
        await cluster.eventually(lambda: len(attempts) > enough)
    return {each.status.failure and each.status.failure.reason for each in [*versions, await cluster.get(obj)]}


@pytest.mark.usefixtures("early_writes_at_once")
async def test_a_missed_deadline_stands_while_its_step_passes_and_the_child_is_still_not_ready(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj)
        with ctx.step("Deploy"):
            await ctx.apply(deployment("web", "never-starts:1"))
        await ctx.api.list(DEPLOYMENT)

    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT], deadline=0.1))
    obj = await cluster.until(await cluster.apply(widget()), reason="ProgressDeadlineExceeded")
    assert await failures_during_retries(cluster, obj, attempts) == {"ProgressDeadlineExceeded"}

    cluster.node.heal("never-starts:1")
    await cluster.until(obj, ready=True)


@pytest.mark.usefixtures("early_writes_at_once")
@pytest.mark.parametrize("order", [("fails", "passes"), ("passes", "fails")])
async def test_a_step_that_passes_clears_nothing_while_a_parallel_one_of_its_name_fails(cluster, order):
    attempts = []

    async def upload(ctx, how, *, requests):
        with ctx.step("Upload"):
            for _ in range(requests):
                await ctx.api.list(Widget)
            if how == "fails":
                raise Failure("Outage", "down")

    async def reconcile(obj, ctx):
        attempts.append(obj)
        await ctx.gather(upload(ctx, order[0], requests=1), upload(ctx, order[1], requests=3))

    await cluster.run(operator_of(reconcile, reads=[Widget]))
    obj = await cluster.until(await cluster.apply(widget()), reason="Outage")
    assert await failures_during_retries(cluster, obj, attempts) == {"Outage"}


@pytest.mark.usefixtures("early_writes_at_once")
async def test_a_step_that_outlives_its_attempt_clears_nothing(cluster):
    gate, left_behind = asyncio.Event(), []

    async def upload(ctx):
        with ctx.step("Upload"):
            await gate.wait()

    async def reconcile(obj, ctx):
        if obj.metadata.name == "marker":
            return
        if obj.status.failure is None:
            with ctx.step("Upload"):
                raise Failure("Outage", "down")
        left_behind.append(asyncio.create_task(upload(ctx)))  # As asyncio.gather leaves one when another raises.
        await ctx.api.list(Widget)
        raise Stalled("Refused", "for good")

    await cluster.run(operator_of(reconcile, reads=[Widget]))
    obj = await cluster.until(await cluster.apply(widget()), reason="Refused")
    gate.set()
    await asyncio.gather(*left_behind)
    await let_the_operator_catch_up(cluster)
    assert true_conditions(await cluster.get(obj)) == {"Stalled"}


async def test_a_message_that_differs_only_in_an_id_is_written_at_once_after_a_change(cluster):
    async def reconcile(obj, ctx):
        raise Stalled("NoSuchSubscription", (await ctx.get(CONFIG_MAP, "cloud"))["data"]["id"])

    await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP]))
    obj = await cluster.apply(widget())
    for subscription in (str(uuid.uuid4()), str(uuid.uuid4())):
        await cluster.apply(config_map("cloud", id=subscription))
        await cluster.until(
            obj, lambda now, said=subscription: now.status.failure and now.status.failure.message == said
        )


async def test_a_throttled_message_is_written_in_the_end_with_no_attempt(cluster, monkeypatch):
    monkeypatch.setattr(status_sink, "THROTTLE", 1.5)
    said = []

    async def reconcile(obj, ctx):
        said.append(str(uuid.uuid4()))
        if len(said) == 1:
            ctx.wake_after(0.01)
        raise Stalled("NoSuchSubscription", said[-1])

    await cluster.run(operator_of(reconcile))
    obj = await cluster.apply(widget())
    await cluster.until(obj, lambda now: now.status.failure and now.status.failure.message in said[1:])
    assert len(said) == 2


async def report_running(cluster, *, seconds, restarts):
    """Play the kubelet of the one pod: it is ready, and its container has been up for so long."""

    async def the_pod():
        return next(iter(await cluster.client.list("v1/Pod", namespace=cluster.namespace)), None)

    pod, now = await cluster.eventually(the_pod), datetime.now(UTC)
    started, crashed = (timestamp(now - timedelta(seconds=each)) for each in (seconds, 600))
    last = {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": crashed, "finishedAt": crashed}}
    container = {"name": pod["spec"]["containers"][0]["name"], "image": "mine:1", "imageID": "", "ready": True}
    container |= {"restartCount": restarts, "state": {"running": {"startedAt": started}}}
    container |= {"lastState": last} if restarts else {}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    await cluster.patch(pod, {"status": status | {"containerStatuses": [container]}}, "status")


async def test_a_crash_loop_stands_between_crashes_and_clears_by_itself_once_the_container_has_stayed_up(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment("web", "mine:1"))

    cluster.node.leave_alone(image="mine:1")
    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT], backoff=NEVER))
    obj = await cluster.apply(widget())

    await report_running(cluster, seconds=0, restarts=3)
    await cluster.until(deployment("web"), ready=True)
    await cluster.until(obj, root_cause="CrashLoopBackOff")

    await report_running(cluster, seconds=58, restarts=3)  # No watch tells of this, nor of the minute's end.
    assert (await cluster.until(obj, ready=True)).status.failure is None


async def test_restarts_that_never_make_a_pod_unready_take_ready_away(cluster, monkeypatch):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment("web", "mine:1", livenessProbe={"tcpSocket": {"port": 80}}))

    monkeypatch.setattr(judge, "_LONGEST_POLL", 0.5)
    cluster.node.leave_alone(image="mine:1")
    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT], backoff=NEVER))
    obj = await cluster.apply(widget())
    await report_running(cluster, seconds=0, restarts=0)
    await cluster.until(obj, ready=True)
    await edit(cluster, obj, size=2)  # An attempt that begins with the parent ready.
    await cluster.until(obj, ready=True)

    await report_running(cluster, seconds=0, restarts=2)
    await cluster.until(obj, root_cause="CrashLoopBackOff")

    await report_running(cluster, seconds=90, restarts=2)
    assert (await cluster.until(obj, ready=True)).status.failure is None
