"""Guarantee 4."""

import asyncio
import threading
import time

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    DEPLOYMENT,
    NEVER,
    SECRET,
    Part,
    Widget,
    config_map,
    deployment,
    edit,
    event_reasons,
    operator_of,
    part,
    part_says,
    secret,
    true_conditions,
    until_stored,
    widget,
)
from upwell import Waiting, health

WAIT = ("wait", "--for=condition=Ready", "widgets.runtime.test.upwell.dev/w")


async def test_neither_health_nor_kubectl_takes_an_old_status_for_ready(cluster):
    async def reconcile(obj, ctx): ...

    running = await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    assert (await cluster.kubectl(*WAIT, "--timeout=30s")).returncode == 0
    await running.stop()

    await edit(cluster, obj, size=2)
    fresh = await cluster.apply(widget("fresh"))
    assert health((await cluster.get(obj)).to_dict()).verdict == "progressing"
    assert (health(fresh.to_dict()).verdict, fresh.status.observed_generation) == ("progressing", -1)
    assert (await cluster.kubectl(*WAIT, "--timeout=0")).returncode == 1


async def test_ready_is_not_written_for_a_generation_that_an_edit_has_overtaken(cluster):
    started, gate, seen = asyncio.Event(), asyncio.Event(), []

    async def reconcile(obj, ctx):
        seen.append(obj.status.note)
        obj.status.note = "made by the first attempt"
        started.set()
        await gate.wait()

    await cluster.run(operator_of(reconcile))
    obj = await cluster.apply(widget())
    async with cluster.history(obj) as versions:
        await started.wait()
        await edit(cluster, obj, size=2)
        gate.set()
        await cluster.until(obj, ready=True)
    assert {each.status.observed_generation for each in versions if "Ready" in true_conditions(each)} == {2}
    assert seen == [None, "made by the first attempt"]


async def test_ready_waits_for_the_child_at_the_generation_that_was_applied(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment("web", obj.spec.mode))

    cluster.node.hold("held:2")
    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget(mode="web:1")), ready=True)

    async with cluster.history(obj) as versions:
        await edit(cluster, obj, mode="held:2")
        await cluster.until(deployment("web"), lambda found: found["status"].get("replicas") == 2)
        waiting = await cluster.until(obj, verdict="progressing")
    assert waiting.status.condition("Ready").message.startswith("Deployment/web: ")
    assert not [each for each in versions if each.status.observed_generation == 2 and "Ready" in true_conditions(each)]

    cluster.node.heal("held:2")
    assert (await cluster.until(obj, ready=True)).status.waiting_since is None


async def test_a_child_that_is_deleted_during_a_long_attempt_is_not_counted_as_ready(cluster):
    gate, attempts = asyncio.Event(), []

    async def reconcile(obj, ctx):
        if obj.metadata.name == "observer":
            obj.status.note = "there" if await ctx.get(CONFIG_MAP, "settings") else "gone"
            return
        attempts.append(obj.status)
        await ctx.apply(config_map("settings"))
        await gate.wait()

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj, observer = await cluster.apply(widget()), await cluster.apply(widget("observer"))
    await cluster.until(observer, lambda now: now.status.note == "there")
    await cluster.delete(config_map("settings"))
    await cluster.until(observer, lambda now: now.status.note == "gone")

    gate.set()
    await cluster.until(obj, ready=True)
    assert attempts[1].condition("Ready").reason == "ChildDeleted"


async def test_a_wait_past_the_deadline_fails_and_its_clock_survives_a_restart(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(deployment("web", "slow:1"))

    cluster.node.hold("slow:1")
    running = await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget()), lambda now: now.status.waiting_since)
    await running.stop()

    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT], deadline=2, backoff=NEVER))
    late = await cluster.until(obj, root_cause="ProgressDeadlineExceeded")
    assert late.status.waiting_since == obj.status.waiting_since
    assert (str(late.status.failure.root_cause.object), late.status.failure.terminal) == ("Deployment/web", False)

    cluster.node.heal("slow:1")
    await cluster.until(obj, ready=True)


async def test_a_suspended_child_is_progressing(cluster):
    async def reconcile(obj, ctx):
        manifest = deployment("web")
        manifest["spec"]["paused"] = obj.spec.mode == "paused"
        await ctx.apply(manifest)

    await cluster.run(operator_of(reconcile, owns=[DEPLOYMENT]))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, obj, mode="paused")
    assert true_conditions(await cluster.until(obj, ready=False)) == {"Reconciling"}


@pytest.mark.parametrize("call", ["none", "require", "inspect"])
async def test_what_a_handler_copied_from_a_child_is_never_older_than_ready(cluster, call):
    gate, went_on_with = asyncio.Event(), []

    async def reconcile(obj, ctx):
        if obj.metadata.name == "observer":
            obj.status.note = str((await ctx.get(Part, "db") or part()).status.observed_generation)
            return
        db = await ctx.apply(part("db"), judge=call == "none")
        await gate.wait()
        if call == "require":
            await ctx.require(db)
        if call == "inspect" and (await ctx.inspect(db)).verdict != "ready":
            raise Waiting("Starting", "the database is starting")
        went_on_with.append(db.status.observed_generation)
        obj.status.size = db.status.observed_generation

    await cluster.run(operator_of(reconcile, owns=[Part]))
    obj, observer = await cluster.apply(widget()), await cluster.apply(widget("observer"))
    async with cluster.history(obj) as versions:
        await part_says(cluster, "db", ready=True)
        await cluster.until(observer, lambda now: now.status.note == "1")
        gate.set()
        await cluster.until(obj, ready=True)
    assert {each.status.size for each in versions if "Ready" in true_conditions(each)} == {1}
    assert went_on_with == ([-1, 1] if call == "none" else [1])


@pytest.mark.parametrize(("code", "reason"), [(403, "Forbidden"), (500, "InternalError")])
async def test_ready_leaves_while_the_children_cannot_be_watched(cluster, code, reason):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings"))

    def is_of_children(request):
        return request.resource == "configmaps"

    proxy = await cluster.proxy()
    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP], backoff=NEVER), kubeconfig=proxy.kubeconfig)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)

    proxy.refuse(code, when=is_of_children)
    proxy.drop_watches(when=is_of_children)
    await cluster.until(obj, root_cause=reason)
    proxy.restore()
    await cluster.until(obj, ready=True)


@pytest.mark.parametrize("second", ["applied", "missing"])
async def test_each_child_has_its_own_deadline(cluster, second):
    async def reconcile(obj, ctx):
        await ctx.require(await ctx.apply(part("db")))
        await ctx.require(await ctx.apply(part("web")) if second == "applied" else part("web"))

    await cluster.run(operator_of(reconcile, owns=[Part], deadline=2, backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="ProgressDeadlineExceeded")
    began = time.monotonic()
    await part_says(cluster, "db", ready=True)
    await cluster.until(obj, lambda now: now.status.failure and now.status.failure.root_cause.object.name == "web")
    assert time.monotonic() - began >= 2


async def test_a_wait_of_someone_elses_kind_has_a_deadline_too(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(part("db"))

    await cluster.run(operator_of(reconcile, SECRET, owns=[Part], deadline=0.5))
    assert await event_reasons(cluster, await cluster.apply(secret("login")), 1) == ["ProgressDeadlineExceeded"]


@pytest.mark.parametrize("hangs", ["after the apply", "before the apply", "already", "another object"])
async def test_ready_leaves_when_a_child_fails_however_long_the_attempt_takes(cluster, hangs):
    hung, gate, is_armed = asyncio.Event(), asyncio.Event(), False

    async def hang_if(condition):
        if condition and is_armed:
            hung.set()
            await gate.wait()

    async def reconcile(obj, ctx):
        await hang_if(hangs == "before the apply" or obj.metadata.name == "hog")
        await ctx.apply(part(obj.metadata.name))
        await hang_if(hangs in ("after the apply", "already"))

    operator = operator_of(reconcile, owns=[Part], concurrency=1)

    @operator.project(Widget)
    def project(obj, outcome):
        obj.status.set_condition("Degraded", outcome.failure is not None, outcome.reason)

    await cluster.run(operator)
    obj = await cluster.apply(widget())
    await part_says(cluster, "w", ready=True)
    await cluster.until(obj, ready=True)
    is_armed = True
    if hangs in ("already", "another object"):
        await (
            cluster.patch(obj, {"metadata": {"labels": {"a": "b"}}})
            if hangs == "already"
            else cluster.apply(widget("hog"))
        )
        await hung.wait()

    await part_says(cluster, "w", ready=False)
    assert "Degraded" in true_conditions(await cluster.until(obj, root_cause="Crashed"))
    await part_says(cluster, "w", ready=True)
    gate.set()
    assert true_conditions(await cluster.until(obj, ready=True)) == {"Ready"}


@pytest.mark.parametrize("hangs", [False, True])
async def test_ready_leaves_an_object_that_someone_elses_finalizer_holds(cluster, hangs):
    hung, gate = asyncio.Event(), asyncio.Event()

    async def reconcile(obj, ctx):
        if obj.metadata.labels:
            hung.set()
            await gate.wait()

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await cluster.patch(obj, {"metadata": {"finalizers": ["example.com/hold"], "labels": {"a": "b"} if hangs else {}}})
    if hangs:
        await hung.wait()
    await cluster.delete(obj)
    await until_stored(cluster, obj, lambda now: now.status.condition("Ready").reason == "Deleting")
    gate.set()
    await cluster.patch(obj, {"metadata": {"finalizers": None}})


async def test_ready_leaves_while_a_call_that_the_handler_gave_up_on_holds_the_object_up(cluster, monkeypatch):
    monkeypatch.setattr("upwell.runtime.reconcile.leftovers.PATIENCE", 0)
    release = threading.Event()

    async def reconcile(obj, ctx):
        await ctx.apply(part("db"))
        if (await ctx.get(Part, "db")).status.observed_generation == 1:
            await asyncio.wait([asyncio.ensure_future(ctx.run_blocking(release.wait, 120))], timeout=0.05)

    await cluster.run(operator_of(reconcile, owns=[Part]))
    obj = await cluster.apply(widget())
    await part_says(cluster, "db", ready=True)
    await cluster.until(obj, ready=True)

    await part_says(cluster, "db", ready=False)
    assert (await cluster.until(obj, root_cause="Crashed")).status.failure.reason == "StillRunning"
    await part_says(cluster, "db", ready=True)
    release.set()
    await cluster.until(obj, ready=True)
