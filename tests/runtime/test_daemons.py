"""`@operator.daemon`: one task for each object."""

import asyncio

import pytest

from tests.runtime.widgets import CONFIG_MAP, SECRET, Widget, config_map, edit, operator_of, secret, widget
from upwell import Operator, SetupError
from upwell.runtime.operator import reconcilers_of


async def nothing(obj, ctx):
    pass


async def test_a_daemon_restarts_on_a_new_generation_and_has_ended_before_the_finalize_handler_runs(cluster):
    operator, history = operator_of(nothing), []

    @operator.daemon(Widget)
    async def serve(obj, ctx):
        history.append(f"start {obj.spec.size}")
        try:
            await asyncio.Event().wait()
        finally:
            await ctx.event("Stopping", "this takes a request")
            history.append(f"end {obj.spec.size}")

    @operator.finalize(Widget)
    async def finalize(obj, ctx):
        history.append("finalize")

    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await cluster.patch(obj, {"metadata": {"labels": {"no": "generation"}}})
    await edit(cluster, obj, size=2)
    await cluster.eventually(lambda: "start 2" in history)
    await cluster.delete(obj)
    await cluster.until_gone(obj)
    assert history == ["start 1", "end 1", "start 2", "end 2", "finalize"]


async def test_a_daemon_alone_follows_its_selection_with_no_finalizer(cluster):
    operator, running = Operator("daemons"), {}

    @operator.daemon(CONFIG_MAP, when=lambda obj: "n" in obj.get("data", {}))
    async def serve(obj, ctx):
        running[obj["metadata"]["name"]] = obj["data"]["n"]
        try:
            await asyncio.Event().wait()
        finally:
            del running[obj["metadata"]["name"]]

    await cluster.run(operator)
    edited, left, deleted = [await cluster.apply(config_map(name, n="1")) for name in "abc"]
    await cluster.eventually(lambda: running == dict.fromkeys("abc", "1"))
    assert "finalizers" not in (await cluster.get(deleted))["metadata"]
    await cluster.patch(edited, {"data": {"n": "2"}})
    await cluster.patch(left, {"data": None})
    await cluster.delete(deleted)
    await cluster.eventually(lambda: running == {"a": "2"})


async def test_a_daemons_exception_is_one_redacted_failure_until_it_stays_up(cluster, caplog):
    operator, starts = operator_of(nothing), []

    @operator.daemon(Widget, reads=[SECRET])
    async def connect(obj, ctx):
        starts.append(await ctx.get(SECRET, "login"))
        if starts[-1]:
            raise ConnectionError("hunter2-hunter2 is refused")
        await asyncio.Event().wait()

    login = await cluster.apply(secret("login", password="hunter2-hunter2"))
    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), root_cause="ConnectionError")
    assert (obj.status.failure.step, obj.status.failure.message) == ("daemon connect", "[secret] is refused")
    await cluster.eventually(lambda: len(starts) > 4)
    assert (await cluster.get(obj)).metadata.resource_version == obj.metadata.resource_version
    await cluster.delete(login)
    await cluster.until(obj, ready=True)
    assert "hunter2" not in caplog.text


async def test_a_daemon_wakes_the_handler_and_leaves_children_and_status_to_it(cluster):
    class Progress:
        note = None

    async def reconcile(obj, ctx):
        obj.status.note = ctx.memory(Progress).note

    operator, may_go_on = operator_of(reconcile), asyncio.Event()

    @operator.daemon(Widget)
    async def work(obj, ctx):
        if obj.spec.mode == "apply":
            await ctx.apply(config_map("child"))
        await may_go_on.wait()
        ctx.memory(Progress).note = "done"
        ctx.wake_after(0)

    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    may_go_on.set()
    await cluster.until(obj, lambda now: now.status.note == "done")
    await edit(cluster, obj, mode="apply")
    assert (await cluster.until(obj, root_cause="NotInDaemon")).status.failure.terminal
    await edit(cluster, obj, mode="ok")
    await cluster.until(obj, ready=True)


async def test_a_daemon_that_keeps_restarting_itself_is_a_loop(cluster):
    operator = operator_of(nothing, backoff=(1, 5))

    @operator.daemon(Widget, uses={Widget: ["patch"]})
    async def count(obj, ctx):
        await ctx.api.patch(obj, {"spec": {"size": obj.spec.size + 1}})

    await cluster.run(operator)
    await cluster.until(await cluster.apply(widget()), root_cause="ReconcileLoop")


def test_a_daemon_that_cannot_share_its_kinds_status_is_refused():
    with pytest.raises(SetupError, match="another selection"):
        operator_of(nothing).daemon(Widget, labels="a")
    operator = Operator("daemons")
    operator.daemon(Widget)(nothing)
    with pytest.raises(SetupError, match="put it above"):
        operator.reconcile(Widget)


def test_a_daemons_own_selection_is_not_passed_on_to_what_follows_it():
    async def first(obj, ctx): ...
    async def second(obj, ctx): ...

    operator = Operator("widgets")
    operator.daemon(CONFIG_MAP, labels="a")(first)
    operator.daemon(CONFIG_MAP)(second)
    operator.reconcile(CONFIG_MAP, labels="b")(first)
    operator.daemon(CONFIG_MAP, labels="c")(first)
    operator.finalize(CONFIG_MAP)(second)
    operator.daemon(CONFIG_MAP)(second)
    assert {each.selection.selector: (each.name, each.daemons, each.finalize) for each in reconcilers_of(operator)} == {
        "a": ("daemons", (first,), None),
        "": ("daemons-2", (second,), None),
        "b": ("", (second,), second),
        "c": ("daemons-3", (first,), None),
    }
