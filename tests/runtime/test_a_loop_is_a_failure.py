"""Guarantee 10."""

import asyncio
import json
import re
from datetime import UTC, datetime

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    NEVER,
    Part,
    Widget,
    config_map,
    deployment,
    edit,
    let_the_operator_catch_up,
    operator_of,
    part,
    widget,
)
from upwell import Failure, Operator, Waiting


async def test_a_time_in_the_past_does_not_get_round_the_backoff(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj.metadata.name)
        if obj.metadata.name == "w":
            ctx.wake_after(-60)
            raise Failure("Expired", "the certificate has expired", after=0)

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    await cluster.until(await cluster.apply(widget()), root_cause="Expired")
    await let_the_operator_catch_up(cluster)
    assert attempts == ["w", "marker"]


async def needs_the_next(obj, ctx):
    if obj.spec.mode != "ok":
        await ctx.require(widget(obj.spec.mode))


async def test_a_dependency_cycle_is_named_fails_at_its_deadline_and_comes_to_rest(cluster):
    running = await cluster.run(operator_of(needs_the_next, deadline=2, backoff=NEVER))
    objects = [await cluster.apply(widget(name, mode=needed)) for name, needed in ("ab", "bc", "ca")]
    for obj in objects:
        late = await cluster.until(obj, root_cause="ProgressDeadlineExceeded")
    assert "Widget/c -> Widget/a -> Widget/b -> Widget/c" in late.status.failure.message
    await let_the_operator_catch_up(cluster)
    assert len(await running.writes()) < 25

    await edit(cluster, objects[2], mode="ok")
    await cluster.until(objects[0], ready=True)


async def test_a_dependency_cycle_across_two_operators_comes_to_rest_too(cluster):
    async def needs_a_part(obj, ctx):
        await ctx.require(part("p"))

    async def needs_a_widget(obj, ctx):
        await ctx.require(widget("w"))

    await cluster.run(operator_of(needs_a_part, reads=[Part]))
    await cluster.run(operator_of(needs_a_widget, Part, reads=[Widget]))
    await cluster.apply(part("p"))
    obj = await cluster.until(await cluster.apply(widget("w")), reason="DependencyCycle")
    assert obj.status.condition("Ready").message == "Part/p: Widget/w: Part/p: Widget/w: they wait for each other"


async def names_one_child_twice(obj, ctx):
    for size in (1, 2):
        await ctx.apply(part("web", size=size))


async def stamps_its_child(obj, ctx):
    await ctx.apply(part("web", mode=datetime.now(UTC).isoformat()))


async def counts_in_its_spec(obj, ctx):
    await ctx.api.patch(obj, {"spec": {"size": obj.spec.size + 1}})


async def makes_and_deletes(obj, ctx):
    await ctx.api.delete(await ctx.apply(config_map("probe"), judge=False))


async def waits_for_no_time(obj, ctx):
    raise Waiting("Busy", "not yet", after=0)


async def outbids_its_peer(obj, ctx):
    if peer := await ctx.get(Widget, "peer" if obj.metadata.name == "w" else "w"):
        obj.status.size = peer.status.size + 1


@pytest.mark.parametrize(
    ("handler", "named"),
    [
        (names_one_child_twice, "changes spec.size of Part/web"),
        (stamps_its_child, "changes spec.mode of Part/web"),
        (counts_in_its_spec, "changes spec.size of Widget/w"),
        (makes_and_deletes, "ConfigMap/probe again"),
        (waits_for_no_time, "with no delay"),
        (outbids_its_peer, "Widget/w -> Widget/peer"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
async def test_a_loop_is_named_and_braked_and_clears_when_it_ends(cluster, handler, named):
    is_fixed = False

    async def reconcile(obj, ctx):
        if not is_fixed:
            await handler(obj, ctx)

    async def idle(obj, ctx): ...

    async def the_loop():
        failures = [
            each.get("status", {}).get("failure")
            for each in await cluster.client.list(obj.ref.qualified_kind, namespace=cluster.namespace)
        ]
        return next((each for each in failures if each and "ReconcileLoop" in json.dumps(each)), None)

    async def it_has_cleared():
        return not await the_loop()

    operator = operator_of(reconcile, owns=[Part, CONFIG_MAP], uses={Widget: ["patch"]}, backoff=(0.02, 0.5))
    operator.reconcile(Part)(idle)
    await cluster.run(operator, check=False)
    obj = await cluster.apply(widget())
    if handler is outbids_its_peer:
        await cluster.apply(widget("peer"))
    assert named in (await cluster.eventually(the_loop))["message"].replace("peer -> Widget/w", "w -> Widget/peer")

    is_fixed = True
    await cluster.eventually(it_has_cleared)


async def test_work_in_steps_is_no_loop(cluster):
    async def reconcile(obj, ctx):
        live = await ctx.get(Part, "web")
        is_done = live and live.status.observed_generation == live.metadata.generation
        obj.status.size = min(live.spec.size + bool(is_done), 15) if live else 1
        await ctx.apply(part("web", size=obj.status.size))

    async def idle(obj, ctx): ...

    operator = operator_of(reconcile, owns=[Part])
    operator.reconcile(Part)(idle)
    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), lambda now: now.status.size == 15, ready=True)
    assert await cluster.events(obj) == []


async def test_a_fight_over_a_field_names_the_other_manager_and_clears_when_that_gives_up(cluster):
    manifest = deployment("web")
    manifest["spec"]["replicas"] = 0

    async def reconcile(obj, ctx):
        await ctx.apply(manifest)

    async def rival():
        while True:
            await cluster.until(
                manifest, lambda now: now["spec"]["template"]["spec"]["containers"][0]["image"] == "web:1"
            )
            patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:2"}]
            await cluster.client.patch(DEPLOYMENT, "web", patch, manager="image-updater")

    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]), check=False)
    obj, fighting = await cluster.apply(widget()), asyncio.create_task(rival())
    message = (await cluster.until(obj, root_cause="ReconcileLoop")).status.failure.message
    fighting.cancel()
    assert '"image-updater" keeps changing spec.template.spec.containers[name=web].image of Deployment/web' in message
    await cluster.until(obj, ready=True)


async def test_two_operators_that_apply_one_child_name_each_other(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", colour="blue"))

    other = Operator("painter")

    @other.reconcile("runtime.test.upwell.dev/v1/Widget", owns=[CONFIG_MAP])
    async def paint(obj, ctx):
        await ctx.apply(config_map("settings", colour="red"))

    async def the_fight():
        return [event["message"] for event in await cluster.events(obj) if event["reason"] == "ReconcileLoop"]

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]), check=False)
    await cluster.run(other)
    obj = await cluster.apply(widget())
    assert re.search('"(painter|widgets)" keeps changing data.colour', (await cluster.eventually(the_fight))[0])
