"""Guarantee 10."""

from tests.runtime.widgets import (
    NEVER,
    Part,
    Widget,
    edit,
    let_the_operator_catch_up,
    operator_of,
    part,
    widget,
)
from upwell import Failure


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
