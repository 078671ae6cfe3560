"""Guarantee 1."""

import asyncio
import json
import os
import sys
import threading
from datetime import timedelta
from typing import Literal

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    NEVER,
    Note,
    Widget,
    WidgetStatus,
    config_map,
    edit,
    operator_of,
    true_conditions,
    widget,
)
from upwell import Cause, Client, Failure, Metadata, Model, Resource, Stalled, Status, Waiting


async def test_an_exception_and_its_chain_are_on_the_object_and_its_traceback_is_in_the_log(cluster, caplog):
    async def reconcile(obj, ctx):
        obj.status.note = "set before raising"
        with ctx.step("Connect"):
            if obj.spec.mode == "broken":
                try:
                    raise ConnectionRefusedError("db:5432 refused")
                except OSError as error:
                    raise RuntimeError("cannot migrate") from error

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget(mode="broken")), verdict="failing")

    failure = obj.status.failure
    assert [(node.reason, node.message) for node in failure.walk()] == [
        ("RuntimeError", "cannot migrate"),
        ("ConnectionRefusedError", "db:5432 refused"),
    ]
    assert (failure.step, failure.terminal, obj.status.note) == ("Connect", False, "set before raising")
    assert obj.status.condition("Reconciling").reason == "RetryingAfterFailure"
    assert 'raise RuntimeError("cannot migrate")' in caplog.text
    table = (await cluster.kubectl("get", "widgets.runtime.test.upwell.dev")).stdout
    assert "ConnectionRefusedError" in table
    assert "db:5432 refused" in table

    await edit(cluster, obj, mode="ok")
    obj = await cluster.until(obj, ready=True)
    assert (obj.status.failure, true_conditions(obj)) == (None, {"Ready"})


async def test_no_way_of_ending_a_handler_stops_the_operator(cluster):
    async def reconcile(obj, ctx):
        match obj.spec.mode:
            case "exit":
                sys.exit("a library gave up")
            case "cancelled":
                raise asyncio.CancelledError
            case "prose":
                raise Failure("not found", "no such bucket")
            case "wrong-type":
                obj.status.size = "large"
            case "thread":
                await ctx.run_blocking(next, iter(()))

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    expected = {
        "exit": ("SystemExit", "a library gave up"),
        "cancelled": ("CancelledError", "CancelledError"),
        "prose": ("NotFound", "not found: no such bucket"),
        "wrong-type": ("StatusInvalid", "cannot work out the status: Expected `int`, got `str` - at `$.size`"),
        "thread": ("StopIteration", "StopIteration"),
    }
    for mode, said in expected.items():
        obj = await cluster.until(await cluster.apply(widget(mode, mode=mode)), verdict="failing")
        assert (obj.status.condition("Ready").reason, obj.status.condition("Ready").message) == said
    await cluster.until(await cluster.apply(widget("fine")), ready=True)


@pytest.mark.parametrize("stubborn", [False, True])
async def test_a_handler_that_hangs_times_out_in_its_step_and_delays_no_other_object(cluster, stubborn):
    release = asyncio.Event()

    async def reconcile(obj, ctx):
        with ctx.step("Download"):
            while obj.spec.mode == "hang" and not release.is_set():
                try:
                    await release.wait()
                except asyncio.CancelledError:
                    if not stubborn:
                        raise

    await cluster.run(operator_of(reconcile, timeout=0.5, concurrency=1))
    hung = await cluster.until(await cluster.apply(widget("hung", mode="hang")), root_cause="Timeout")
    assert (hung.status.failure.step, hung.status.failure.terminal) == ("Download", False)
    await cluster.until(await cluster.apply(widget("other")), ready=True)

    release.set()
    await cluster.until(hung, ready=True)


async def test_a_blocking_call_that_outlives_its_timeout_is_reported_at_once_and_never_run_twice(cluster):
    release, calls = threading.Event(), []

    def slow_sdk(size):
        calls.append(size)
        release.wait(120)

    async def reconcile(obj, ctx):
        if obj.metadata.name == "slow":
            await ctx.run_blocking(slow_sdk, obj.spec.size)

    await cluster.run(operator_of(reconcile, timeout=0.3))
    slow = await cluster.until(await cluster.apply(widget("slow")), root_cause="Timeout")
    await edit(cluster, slow, size=2)
    await cluster.until(await cluster.apply(widget("other")), ready=True)
    held_up = await cluster.until(slow, root_cause="StillRunning")
    assert ("the blocking call slow_sdk" in held_up.status.failure.message, calls) == (True, [1])

    await cluster.delete(slow)
    await cluster.until(await cluster.apply(widget("slow", size=2)), root_cause="StillRunning")

    release.set()
    await cluster.until(slow, ready=True)
    assert calls == [1, 2]


async def test_a_spec_that_does_not_decode_stalls_and_names_the_field(cluster):
    async def reconcile(obj, ctx): ...

    # The stored object is legal for its CRD, and not for the newer model below.
    await (await cluster.run(operator_of(reconcile))).stop()
    stored = await cluster.apply(widget(mode="other"))

    class NarrowSpec(Model):
        mode: Literal["ok"] = "ok"

    class Narrow(Resource, group="runtime.test.upwell.dev", version="v1", kind="Widget"):
        spec: NarrowSpec

    await cluster.run(operator_of(reconcile, Narrow), install_crds=False)
    obj = await cluster.until(stored, root_cause="SpecInvalid")
    assert "'other' - at `$.spec.mode`" in obj.status.failure.message
    assert true_conditions(obj) == {"Stalled"}

    await edit(cluster, obj, mode="ok")
    await cluster.until(obj, ready=True)


async def test_a_status_that_does_not_decode_is_a_failure_until_the_status_is_mended(cluster):
    async def reconcile(obj, ctx): ...

    class NarrowStatus(Status):
        note: Literal["ok"] | None = None

    class Narrow(Resource, group="runtime.test.upwell.dev", version="v1", kind="Widget"):
        status: NarrowStatus

    async def store(note):
        await cluster.client.patch(stored.ref.qualified_kind, "w", {"status": {"note": note}}, subresource="status")

    await (await cluster.run(operator_of(reconcile))).stop()
    stored = await cluster.apply(widget())
    await store("other")
    await cluster.run(operator_of(reconcile, Narrow), install_crds=False)
    obj = await cluster.until(stored, root_cause="StatusInvalid")
    assert "'other' - at `$.status.note`" in obj.status.failure.message

    await store("ok")
    await cluster.until(obj, ready=True)


async def test_a_refused_write_is_a_failure_that_names_the_child(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("settings", **{obj.spec.mode: "value"}))

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget(mode="not a key")), root_cause="Invalid")
    assert str(obj.status.failure.root_cause.object) == "ConfigMap/settings"
    assert "not a key" in obj.status.failure.message

    await edit(cluster, obj, mode="key")
    await cluster.until(obj, ready=True)


async def test_a_finalizer_that_fails_holds_the_object_and_says_why(cluster):
    seen, bucket_is_empty = [], False

    async def reconcile(obj, ctx):
        seen.append(obj.metadata.finalizers)

    operator = operator_of(reconcile)

    @operator.finalize(Widget)
    async def finalize(obj, ctx):
        if not bucket_is_empty:
            raise OSError("the bucket is not empty")

    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    assert seen == [["upwell.dev/widgets"]]

    await cluster.delete(obj)
    obj = await cluster.until(obj, verdict="failing")
    assert (obj.status.failure.message, obj.metadata.finalizers) == ("the bucket is not empty", ["upwell.dev/widgets"])

    bucket_is_empty = True
    await cluster.until_gone(obj)
    assert len(seen) == 1


async def test_a_finalizer_that_passes_leaves_the_others_and_clears_its_failure(cluster):
    async def reconcile(obj, ctx):
        raise Stalled("Broken", "broken")

    operator = operator_of(reconcile)

    @operator.finalize(Widget, name="example.com/ours")
    async def finalize(obj, ctx): ...

    await cluster.run(operator)
    manifest = widget()
    manifest.metadata.finalizers = ["example.com/theirs"]
    obj = await cluster.until(await cluster.apply(manifest), root_cause="Broken")
    await cluster.delete(obj)

    obj = await cluster.until(obj, reason="Finalized")
    assert (obj.metadata.finalizers, obj.status.failure) == (["example.com/theirs"], None)
    await cluster.patch(obj, {"metadata": {"finalizers": None}})


async def test_using_an_undeclared_kind_names_the_argument_to_add(cluster):
    async def reconcile(obj, ctx):
        match obj.spec.mode:
            case "apply":
                await ctx.apply(config_map("x"))
            case "get":
                await ctx.get("v1/Secret", "x")
            case "delete":
                await ctx.api.delete(config_map("x"))

    await cluster.run(operator_of(reconcile, reads=[CONFIG_MAP]))
    arguments = {
        "apply": 'owns=["v1/ConfigMap"]',
        "get": 'reads=["v1/Secret"]',
        "delete": 'uses={"v1/ConfigMap": ["delete"]}',
    }
    for mode, argument in arguments.items():
        obj = await cluster.until(await cluster.apply(widget(mode, mode=mode)), root_cause="UndeclaredKind")
        assert obj.status.failure.message.endswith(f"add {argument} to @operator.reconcile(Widget)")


async def test_what_a_blocking_call_raises_after_its_timeout_is_logged(cluster, caplog):
    gate = threading.Event()

    def call():
        gate.wait()
        raise OSError("the disk is full")

    async def reconcile(obj, ctx):
        await ctx.run_blocking(call)

    await cluster.run(operator_of(reconcile, timeout=0.2, backoff=NEVER))
    await cluster.until(await cluster.apply(widget()), root_cause="Timeout")
    gate.set()
    await cluster.eventually(lambda: "OSError: the disk is full" in caplog.text)


@pytest.mark.parametrize("mistake", ["cause is no text", "field is no UTF-8", "delay is no number"])
async def test_an_outcome_that_cannot_be_reported_is_a_failure_too(cluster, mistake):
    async def reconcile(obj, ctx):
        if obj.spec.mode == "cause is no text":
            raise Failure("Outage", "down", causes=[Cause(reason="Refused", message=OSError(), terminal=False)])
        if obj.spec.mode == "field is no UTF-8":
            obj.status.note = os.fsdecode(b"caf\xe9")
        if obj.spec.mode == "delay is no number":
            raise Waiting("Building", "soon", after=timedelta(seconds=1))

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await edit(cluster, obj, mode=mistake)
    await cluster.until(obj, verdict="failing")
    await edit(cluster, obj, mode="ok")
    await cluster.until(obj, ready=True)


async def test_a_finalizer_that_someone_removes_from_a_live_object_is_put_back(cluster):
    finalized = []

    async def reconcile(obj, ctx):
        pass

    async def finalize(obj, ctx):
        finalized.append(obj.metadata.name)

    operator = operator_of(reconcile)
    operator.finalize(Widget)(finalize)
    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    await cluster.patch(obj, {"metadata": {"finalizers": None}})  # As `kubectl replace` does.
    await cluster.until(obj, lambda now: now.metadata.finalizers)
    await cluster.delete(obj)
    await cluster.until_gone(obj)
    assert finalized == ["w"]


async def test_a_kind_in_the_wrong_case_is_pointed_at_the_declared_one(cluster):
    async def reconcile(obj, ctx):
        await ctx.apply(config_map("x") | {"kind": "Configmap"})

    await cluster.run(operator_of(reconcile, owns=[CONFIG_MAP]))
    obj = await cluster.until(await cluster.apply(widget()), root_cause="UndeclaredKind")
    assert "v1/Configmap is not declared; write v1/ConfigMap" in obj.status.failure.message


async def test_a_plain_create_or_patch_refuses_a_misspelt_field(cluster):
    async def reconcile(obj, ctx):
        if obj.spec.mode == "create":
            await ctx.api.create(config_map("new") | {"daat": {}})
        await ctx.api.patch(config_map("old"), {"daat": {}})

    await cluster.apply(config_map("old"))
    await cluster.run(operator_of(reconcile, uses={CONFIG_MAP: ["create", "patch"]}))
    for mode in ("create", "patch"):
        obj = await cluster.until(await cluster.apply(widget(mode, mode=mode)), lambda now: now.status.failure)
        assert 'unknown field "daat"' in obj.status.failure.message


async def test_a_status_field_of_the_wrong_type_is_named_and_costs_no_other_field(cluster):
    async def reconcile(obj, ctx):
        obj.status.note, obj.status.size = "id-123", "80" if obj.spec.mode == "text" else 7

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget(mode="text")), root_cause="StatusInvalid")
    assert "Expected `int`, got `str` - at `$.size`" in obj.status.failure.message
    assert (obj.status.note, obj.status.size) == ("id-123", 0)
    await edit(cluster, obj, mode="ok")
    assert (await cluster.until(obj, ready=True)).status.size == 7


async def test_a_status_field_that_is_wrong_only_while_the_handler_runs_is_no_failure(cluster):
    finish = asyncio.Event()

    async def reconcile(obj, ctx):
        obj.status.size = None
        await finish.wait()
        obj.status.size = 7

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), lambda now: now.status.observed_generation == 1)
    assert (obj.status.failure, true_conditions(obj)) == (None, {"Reconciling"})
    finish.set()
    await cluster.until(obj, ready=True)


async def test_a_projection_that_raises_only_while_the_handler_runs_is_in_the_log(cluster, caplog):
    finish = asyncio.Event()

    async def reconcile(obj, ctx):
        await finish.wait()

    operator = operator_of(reconcile)

    @operator.project(Widget)
    def project(obj, outcome):
        if not outcome.finished:
            raise LookupError("nothing is noted yet")

    await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget()), lambda now: now.status.observed_generation == 1)
    finish.set()
    await cluster.until(obj, ready=True)
    assert "cannot work out the status: nothing is noted yet" in caplog.text


@pytest.mark.parametrize("part_name", ["spec", "status"])
async def test_an_object_too_deep_to_decode_fails_alone_and_loses_nothing(cluster, part_name):
    async def reconcile(obj, ctx): ...

    async def status_of(name):
        return (await cluster.client.get(str(notes), name)).get("status", {})

    async def has_failed():
        return '"TooDeep"' in json.dumps((await status_of("deep")).get("failure"))

    running = await cluster.run(operator_of(reconcile, Note), check=False)
    notes, nested = await cluster.client.resolve("runtime.test.upwell.dev/v1/Note"), "[" * 1500 + "]" * 1500
    await cluster.until(await cluster.apply(Note(metadata=Metadata(name="deep"))), ready=True)
    path = notes.path(cluster.namespace, "deep", "status" if part_name == "status" else None)
    patch = f'{{"{part_name}": {{"free": {{"x": {nested}}}}}}}'.encode()
    await Client.request(cluster.client, "PATCH", path, body=patch, content_type="application/merge-patch+json")
    await cluster.until(await cluster.apply(Note(metadata=Metadata(name="watched"))), ready=True)

    await running.stop()
    await cluster.run(operator_of(reconcile, Note), check=False)
    await cluster.until(await cluster.apply(Note(metadata=Metadata(name="listed"))), ready=True)
    await cluster.eventually(has_failed)
    assert nested.encode() in await cluster.client.request("GET", path)


@pytest.mark.parametrize("error", [ValueError, KeyError])
async def test_a_list_leaves_out_an_object_that_does_not_decode(cluster, error):
    class PickySpec(Model):
        size: int = 1

        def __post_init__(self):
            if self.size == 13:
                raise error("size 13 is not offered")

    class Picky(Resource, group="runtime.test.upwell.dev", version="v1", kind="Widget"):
        spec: PickySpec
        status: WidgetStatus

    async def reconcile(obj, ctx):
        obj.status.note = " ".join(each.metadata.name for each in [*await ctx.list(Picky), *await ctx.api.list(Picky)])

    await cluster.install(Widget)
    bad, good = await cluster.apply(widget("bad", size=13)), await cluster.apply(widget("good"))
    await cluster.run(operator_of(reconcile, Picky), install_crds=False)
    assert (await cluster.until(good, ready=True)).status.note == "good good"
    assert "size 13" in (await cluster.until(bad, verdict="failing")).status.failure.message
