"""Start-up, timers, projections, services, other people's kinds, and shutdown."""

import asyncio
import gc
import weakref
from dataclasses import dataclass

import pytest

from tests.runtime.widgets import (
    CONFIG_MAP,
    NEVER,
    Widget,
    config_map,
    edit,
    event_reasons,
    operator_of,
    true_conditions,
    widget,
)
from upwell import Failure, Model, Operator, Resource, SetupError, Stalled, Waiting, rbac_rules, serve
from upwell.kube import Client, load_config
from upwell.runtime.process.crds import install_crds


async def idle(obj, ctx): ...


async def test_a_missing_crd_and_a_missing_permission_each_get_one_line_with_the_fix(cluster):
    class Absent(Resource, group="absent.test.upwell.dev", version="v1"): ...

    with pytest.raises(SetupError, match=r"^the cluster does not serve absent\S+/v1/Absent; run with --install-crds$"):
        async with serve(operator_of(idle, Absent), client=cluster.client):
            pass

    await install_crds(cluster.client, [Widget])
    async with Client(load_config((await cluster.account([])).kubeconfig)) as client:
        with pytest.raises(SetupError, match=r"^widgets.* is forbidden.*grant .* verbs: \[get, list, watch\]}$"):
            async with serve(operator_of(idle), client=client):
                pass


def not_async(obj, ctx): ...


async def one_argument(obj): ...


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: operator_of(not_async), "the handler not_async is not async; write `async def`"),
        (lambda: operator_of(one_argument), "must take two arguments"),
        (lambda: operator_of(idle, owns=["Deployment"]), "'Deployment' is not a kind; write"),
        (lambda: operator_of(idle, timeout=0), "timeout=0 cannot work"),
        (lambda: operator_of(idle, uses={CONFIG_MAP: ["remove"]}), "has the verb 'remove'; choose from"),
        (lambda: operator_of(idle).reconcile(Widget), "appears twice"),
        (lambda: Operator("x").finalize(Widget), r"needs an @operator.reconcile\(Widget\)"),
        (lambda: operator_of(idle).project(Widget)(idle), "is async"),
        (lambda: Operator("x").service(idle), "is no async generator"),
        (lambda: Operator("My Operator"), "cannot name an operator"),
    ],
)
def test_a_mistake_in_a_declaration_is_named_at_once(mistake, said):
    with pytest.raises(SetupError, match=said):
        mistake()


async def test_an_edit_overtakes_a_backoff_and_a_time_can_be_asked_for_on_any_outcome(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj.spec.mode)
        if attempts.count(obj.spec.mode) == 2:
            return
        match obj.spec.mode:
            case "backoff":
                raise Failure("Outage", "down")
            case "after":
                raise Failure("Outage", "down", after=0.01)
            case "waiting":
                raise Waiting("Later", "later", after=0.01)
        ctx.wake_after(0.01)
        raise Stalled("Missing", "it may come")

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    obj = await cluster.until(await cluster.apply(widget(mode="backoff")), root_cause="Outage")
    for mode in ("after", "waiting", "stalled"):
        await edit(cluster, obj, mode=mode)
        await cluster.until(obj, ready=True)
    assert attempts == ["backoff", "after", "after", "waiting", "waiting", "stalled", "stalled"]


async def test_a_ready_object_is_resynced_and_a_stalled_one_is_not_retried(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj.metadata.name)
        if obj.metadata.name == "stalled":
            raise Stalled("Broken", "broken")

    await cluster.run(operator_of(reconcile, resync=0.05))
    await cluster.until(await cluster.apply(widget("stalled")), root_cause="Broken")
    await cluster.apply(widget("ready"))
    await cluster.eventually(lambda: attempts.count("ready") > 8)
    assert attempts.count("stalled") == 1


async def test_a_projection_goes_out_with_the_outcome_and_cannot_change_the_truth(cluster):
    @dataclass
    class Observed:
        size: int

    async def reconcile(obj, ctx):
        ctx.note(Observed(obj.spec.size))
        if obj.spec.mode == "fail":
            raise Failure("Outage", "https://me:pw@example.com is down")

    operator = operator_of(reconcile, backoff=NEVER)

    @operator.project(Widget)
    def project(obj, outcome):
        if obj.spec.mode == "crash":
            raise LookupError("a bug")
        obj.status.note = outcome.failure and outcome.message
        obj.status.size = outcome.noted(Observed).size
        obj.status.set_condition("Ready", True, "AlwaysFine")
        obj.status.set_condition("Stalled", True, "NeverTrue")
        if outcome.failure:
            obj.status.set_condition("Reconciling", True, "OwnWords", "1 failure")
            obj.status.set_condition("Degraded", True, "not legal")
        else:
            obj.status.remove_condition("Degraded")

    running = await cluster.run(operator)
    obj = await cluster.until(await cluster.apply(widget(mode="fail", size=3)), root_cause="Outage")
    assert [(each.type, each.status, each.reason, each.observed_generation) for each in obj.status.conditions] == [
        ("Ready", "False", "Outage", 1),
        ("Reconciling", "True", "OwnWords", 1),
        ("Degraded", "True", "NotLegal", 1),
    ]
    assert (obj.status.note, obj.status.size) == ("https://[secret]@example.com is down", 3)
    assert sum(each.subresource == "status" for each in await running.writes()) == 1

    await edit(cluster, obj, mode="ok")
    obj = await cluster.until(obj, ready=True)
    assert ([(each.type, each.reason) for each in obj.status.conditions], obj.status.note) == (
        [("Ready", "AlwaysFine")],
        None,
    )

    await edit(cluster, obj, mode="crash")
    assert (await cluster.until(obj, root_cause="LookupError")).status.failure.reason == "StatusInvalid"


async def test_a_condition_that_another_controller_writes_during_an_attempt_stays(cluster):
    theirs = {
        "type": "Audited",
        "status": "True",
        "reason": "Done",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }

    async def reconcile(obj, ctx):
        await cluster.patch(obj, {"status": {"conditions": [theirs]}}, subresource="status")

    await cluster.run(operator_of(reconcile))
    obj = await cluster.until(await cluster.apply(widget()), ready=True)
    assert true_conditions(obj) == {"Ready", "Audited"}
    assert obj.status.condition("Audited").observed_generation is None


async def test_a_service_lives_around_the_attempts_and_wakes_objects_from_outside(cluster):
    class Flags(Model):
        greeting: str = "hello"

    operator, life, exited = Operator("widgets", options=Flags), [], asyncio.Event()

    @operator.service
    async def processes(host):
        async def watch(ref):
            await exited.wait()
            host.wake(ref)

        life.append("started")
        yield lambda obj: host.spawn(watch(obj.ref))
        life.append("stopped")

    @operator.reconcile(Widget)
    async def reconcile(obj, ctx):
        obj.status.note = ctx.options(Flags).greeting
        if not exited.is_set():
            ctx.service(processes)(obj)
            await ctx.event("Spawned", "a process is running")
            raise Stalled("Busy", "only its exit helps")

    running = await cluster.run(operator, options=[Flags(greeting="hi")])
    obj = await cluster.until(await cluster.apply(widget()), root_cause="Busy")
    exited.set()
    assert (await cluster.until(obj, ready=True)).status.note == "hi"
    assert await event_reasons(cluster, obj, 3) == ["Spawned", "Busy", "Recovered"]
    await running.stop()
    assert life == ["started", "stopped"]


async def test_a_background_task_that_fails_stops_the_operator_with_its_error(cluster):
    operator = operator_of(idle)

    @operator.service
    async def doomed(host):
        async def work():
            raise OSError("the disk is gone")

        host.spawn(work())
        yield

    with pytest.raises(OSError, match="the disk is gone"):
        async with serve(operator, client=cluster.client, namespace=cluster.namespace, install_crds=True):
            await asyncio.Event().wait()


async def test_someone_elses_kind_gets_events_and_no_status_and_its_data_wakes_it(cluster):
    async def reconcile(obj, ctx):
        if obj["metadata"]["name"] == "settings" and obj["data"]["colour"] == "mauve":
            raise Stalled("BadColour", "not mauve")

    running = await cluster.run(operator_of(reconcile, CONFIG_MAP))
    obj = await cluster.apply(config_map("settings", colour="mauve"))
    assert await event_reasons(cluster, obj, 1) == ["BadColour"]
    await cluster.apply(config_map("settings", colour="blue"))
    assert await event_reasons(cluster, obj, 2) == ["BadColour", "Recovered"]
    assert {each.resource for each in await running.writes()} == {"events"}


async def test_shutdown_lets_an_attempt_finish_cancels_one_that_does_not_and_leaves_no_task(cluster):
    started, stopping = [], asyncio.Event()

    async def reconcile(obj, ctx):
        started.append(obj)
        obj.status.note = "id-123"
        await (stopping if obj.metadata.name == "quick" else asyncio.Event()).wait()

    await install_crds(cluster.client, [Widget])
    quick, hung = [await cluster.apply(widget(name)) for name in ("quick", "hung")]
    before = asyncio.all_tasks()
    async with serve(operator_of(reconcile), client=cluster.client, namespace=cluster.namespace, grace=2):
        await cluster.eventually(lambda: len(started) == 2)
        stopping.set()

    assert true_conditions(await cluster.get(quick)) == {"Ready"}
    hung = await cluster.get(hung)
    assert (hung.status.note, hung.status.failure, "Ready" in true_conditions(hung)) == ("id-123", None, False)
    assert asyncio.all_tasks() <= before


async def test_a_verb_that_no_request_carries_can_be_declared_and_is_granted(cluster):
    operator = operator_of(idle, uses={"runtime.test.upwell.dev/v1/Widget/rpc": ["use"]})
    rules = rbac_rules(operator)
    assert {"apiGroups": ["runtime.test.upwell.dev"], "resources": ["widgets/rpc"], "verbs": ["use"]} in rules
    await cluster.run(operator, kubeconfig=(await cluster.account(rules)).kubeconfig)
    await cluster.until(await cluster.apply(widget()), ready=True)


async def test_a_failed_attempt_is_freed_without_the_garbage_collector(cluster):
    contexts = []

    async def handler(obj, ctx):
        contexts.append(weakref.ref(ctx))
        with ctx.step("Work"):
            raise Stalled("Broken", "it is broken")

    await cluster.run(operator_of(handler))
    gc.disable()
    try:
        await cluster.until(await cluster.apply(widget()), lambda obj: obj.status.failure)
        await cluster.eventually(lambda: contexts[0]() is None)
    finally:
        gc.enable()


async def test_a_write_by_a_task_that_a_handler_spawns_wakes_the_object_that_read_it(cluster):
    tasks = []

    async def builder(host):
        yield host

    async def reconcile(obj, ctx):
        result, host = await ctx.get("v1/ConfigMap", "result"), ctx.service(builder)
        obj.status.note = result["data"]["state"]
        if not tasks:
            tasks.append(host.spawn(host.api.patch(result, {"data": {"state": "done"}})))
            await tasks[0]

    operator = operator_of(reconcile, reads=["v1/ConfigMap"], uses={"v1/ConfigMap": ["patch"]})
    operator.service(builder)
    await cluster.apply(config_map("result", state="running"))
    await cluster.run(operator)
    await cluster.until(await cluster.apply(widget()), lambda now: now.status.note == "done")
