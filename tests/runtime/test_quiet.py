"""Guarantee 6. Writes are counted by the API server, in its audit log."""

import time
import uuid
from datetime import UTC, datetime

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    NEVER,
    SECRET,
    Part,
    config_map,
    deployment,
    edit,
    event_reasons,
    let_the_operator_catch_up,
    operator_of,
    part,
    secret,
    widget,
)
from upwell import Failure, Stalled


def described(requests):
    return ["/".join(filter(None, (each.resource, each.subresource))) for each in requests]


async def test_an_object_with_one_config_map_costs_two_writes_and_a_restart_costs_none(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        await ctx.apply(config_map(obj.metadata.name, size=str(obj.spec.size)))
        obj.status.size = obj.spec.size
        attempts.append(obj.spec.size)

    await (await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))).stop()  # Installs the CRD.
    running = await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, obj, size=2)
    await cluster.until(obj, ready=True)
    await running.stop()
    assert described(await running.writes()) == ["configmaps", "widgets/status"] * 2
    assert attempts == [1, 2]

    restarted = await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    await cluster.eventually(lambda: len(attempts) == 3)
    await restarted.stop()
    assert await restarted.writes() == []
    assert [each for each in await restarted.requests() if each.verb == "get" and each.resource == "configmaps"] == []


async def test_what_the_server_defaults_or_rewrites_is_not_taken_for_drift_after_a_restart(cluster):
    attempts = []
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "labels": {}}}
    service["spec"] = {
        "selector": {"app": "web"},
        "ports": [{"port": 53}, {"port": 53, "protocol": "UDP", "name": "u"}],
    }
    service["spec"]["ports"][0]["name"] = "t"
    container = {
        "resources": {"limits": {"cpu": "1000m", "memory": "0.5Gi"}, "requests": {"cpu": "0.001", "memory": 1000}},
        "ports": [{"containerPort": 80}],
        "env": [{"name": "EMPTY", "value": ""}],
        "args": [],
        "securityContext": {},
        "stdin": False,
        "workingDir": None,
    }

    async def reconcile(obj, ctx):
        await ctx.apply(deployment("web", **container))
        await ctx.apply(service)
        await ctx.apply(secret("token", token="long enough", empty=""))
        attempts.append(obj)

    running = await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT, SECRET, "v1/Service"]))
    await cluster.until(await cluster.apply(widget()), ready=True)
    await running.stop()

    attempts.clear()
    restarted = await cluster.run(operator_of(reconcile, owns="*"))
    await cluster.eventually(lambda: attempts)
    await restarted.stop()
    assert await restarted.writes() == []


@pytest.mark.parametrize("mode", ["ok", "same", "volatile"])
async def test_ten_more_attempts_with_the_same_outcome_write_nothing(cluster, mode):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj)
        ctx.wake_after(0.01)
        if mode == "same":
            raise Failure("Outage", "down")
        if mode == "volatile":
            raise Failure("Outage", f"down at {datetime.now(UTC).isoformat()}, request id: {uuid.uuid4().hex}")

    await cluster.run(operator_of(reconcile))
    settled = await cluster.until(await cluster.apply(widget()), verdict="ready" if mode == "ok" else "failing")
    attempts.clear()
    await cluster.eventually(lambda: len(attempts) > 10)

    assert (await cluster.get(settled)).metadata.resource_version == settled.metadata.resource_version
    assert len(await cluster.events(settled)) == (0 if mode == "ok" else 1)


@pytest.mark.parametrize("is_volatile", [False, True])
async def test_after_a_restart_an_id_that_has_changed_is_written_unless_it_changes_every_time(cluster, is_volatile):
    ids, attempts = [uuid.uuid4()], []

    async def reconcile(obj, ctx):
        attempts.append(obj)
        raise Stalled("NoSuchAccount", f"account {uuid.uuid4() if is_volatile else ids[-1]} does not exist")

    running = await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="NoSuchAccount")
    await running.stop()
    ids.append(uuid.uuid4())
    restarted = await cluster.run(operator_of(reconcile))
    await cluster.eventually(lambda: len(attempts) == 3)
    await restarted.stop()
    assert (str(ids[-1]) in (await cluster.get(obj)).status.failure.message) != is_volatile
    assert described(await restarted.writes()) == ([] if is_volatile else ["widgets/status"])


async def test_events_mark_a_failures_start_change_and_end_and_a_restart_repeats_none(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj)
        if obj.spec.mode != "ok":
            raise Stalled(obj.spec.mode, "broken")

    running = await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget(mode="First")), root_cause="First")
    await running.stop()
    await cluster.run(operator_of(reconcile))
    await cluster.eventually(lambda: len(attempts) == 2)

    await edit(cluster, obj, mode="Second")
    changed = await cluster.until(obj, root_cause="Second")
    assert changed.status.condition("Ready").last_transition_time == obj.status.condition("Ready").last_transition_time
    await edit(cluster, obj, mode="ok")
    assert await event_reasons(cluster, obj, 3) == ["First", "Second", "Recovered"]


async def test_labels_and_annotations_wake_an_object_and_its_own_writes_and_others_status_do_not(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        if obj.metadata.name == "w":
            attempts.append(obj)
            await ctx.apply(config_map("count", attempts=str(len(attempts))))
            await ctx.api.patch(obj, {"metadata": {"annotations": {"attempts": str(len(attempts))}}})
            await ctx.list(type(obj), labels={"none": "such"})
            obj.status.size = len(attempts)

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP], uses={type(widget()): ["patch"]}))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    for count, part_name in enumerate(("labels", "annotations"), start=2):
        await cluster.patch(obj, {"metadata": {part_name: {"poke": "1"}}})
        await cluster.until(obj, lambda now, count=count: now.status.size == count)

    await cluster.patch(obj, {"status": {"note": "by hand"}}, subresource="status")
    await let_the_operator_catch_up(cluster)
    assert len(attempts) == 3


async def test_a_burst_of_failing_children_costs_their_parent_few_writes(cluster):
    async def reconcile(obj, ctx):
        await ctx.gather(*(ctx.apply(part(f"p{number}")) for number in range(100)))

    operator = operator_of(reconcile, owns=[Part], backoff=NEVER)

    @operator.reconcile(Part, concurrency=1)
    async def reconcile_part(obj, ctx):
        raise Stalled("BadPart", "bad")

    running = await cluster.run(operator)
    obj, began = await cluster.apply(widget()), time.monotonic()
    await cluster.until(obj, lambda now: now.status.failure and now.status.failure.omitted == 80, timeout=120)
    # A slow machine spreads the failures out, and a parent rightly reports those that come apart.
    allowed = 20 + time.monotonic() - began
    assert described(await running.writes()).count("widgets/status") <= allowed
