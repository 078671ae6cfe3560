"""Operators, agents and runs that die or hang."""

import signal

import psutil
import pytest

from tests.operators.stack.rig import EXPORTS_ONE, SLOW, Rig, has_ended, words

ONE_WORKER = """
from upwell.operators.stack import operator
from upwell.runtime.operator import reconcilers_of

for reconciler in reconcilers_of(operator):
    reconciler.concurrency = 1
"""


async def test_a_lost_update_is_recorded_and_one_that_ended_unseen_is_absorbed_once(cluster, rig):
    running = await rig.start()
    await rig.program(rig.waits("app"))
    stack = await rig.stack()
    await rig.until_held("app")
    await running.stop()
    assert rig.locks() == []
    [lost] = await rig.updates()
    await cluster.patch(lost, {"metadata": {"finalizers": None}})
    await cluster.delete(lost)
    rig.release("app")

    async with cluster.history(stack) as versions:
        running = await rig.start()
        stack = await rig.until(stack, ready=True)
    aborted = next(version.status.last_update for version in versions if version.status.last_update)
    assert (aborted.name, aborted.reason, aborted.failures) == (lost.metadata.name, "Aborted", 1)
    [done] = await rig.updates()

    # Put status back to where it was before the Stack saw that Update end.
    await running.stop()
    unseen = [version for version in versions if version.status.current_update][-1].to_dict()["status"]
    await cluster.patch(stack, [{"op": "replace", "path": "/status", "value": unseen}], subresource="status")
    await rig.start()
    assert (await rig.until(stack, ready=True)).status.last_update == stack.status.last_update
    assert [update.metadata.name for update in await rig.updates()] == [done.metadata.name]


@pytest.mark.soak
async def test_a_killed_operator_leaves_no_lock_and_no_update_progressing(cluster, rig):
    (rig.folder / "one_worker.py").write_text(ONE_WORKER)
    process = await rig.spawn(rig.folder / "one_worker.py")
    names, stacks = ("a", "b"), []
    for name in names:
        await rig.program(rig.waits(name), name)
        stacks.append(await rig.stack(name))
    for name in names:
        await rig.until_held(name)
    descendants = psutil.Process(process.pid).children(recursive=True)
    assert len(rig.locks()) == 2

    process.send_signal(signal.SIGKILL)
    await cluster.eventually(lambda: all(map(has_ended, descendants)), timeout=SLOW)
    assert rig.locks() == []

    for name in names:
        rig.release(name)
    await rig.start()
    for name, stack in zip(names, stacks, strict=True):
        await rig.until(stack, ready=True)
        cut_short = (await rig.updates(name))[0]
        assert words(cut_short, "Progressing") == ("False", "Failed", "")
        assert words(cut_short, "Failed")[:2] == ("True", "Aborted")
        assert words(cut_short, "Complete") == ("True", "Failed", "")
        await cluster.delete(cut_short)
        await cluster.until_gone(cut_short)


async def test_the_lock_of_a_killed_cli_is_named_and_left_to_a_person(cluster, rig):
    await rig.start()
    (rig.cloud / "bucket.hold").touch()
    await rig.program(rig.resources("bucket"))
    stack = await rig.stack()
    await rig.until_held("bucket")
    agent = await rig.agent()
    [cli], plugins = agent.children(), agent.children(recursive=True)
    agent.suspend()  # So that it cannot report the CLI's end first.
    cli.kill()
    agent.kill()

    locked = await rig.until(stack, root_cause="StackLocked")
    assert f"(pid {cli.pid})" in locked.status.failure.root_cause.message
    assert not locked.status.failure.terminal
    assert (await rig.updates())[0].status.failure.reason == "Aborted"
    assert all(map(has_ended, plugins))
    assert len(rig.locks()) == 1

    rig.release("bucket")
    await rig.pulumi("cancel", "--yes", "--stack=organization/app/dev")
    await rig.until(stack, ready=True)
    [event] = [event for event in await cluster.events(stack) if event["reason"] == "PendingOperations"]
    assert event["type"] == "Warning"
    assert "::bucket, interrupted while creating" in event["message"]


async def test_a_hung_update_delays_no_other_stack_and_updates_past_the_limit_queue(cluster, rig):
    await rig.start(max_concurrent_updates=2)
    await rig.program(rig.waits("hung"), "hung")
    hung = await rig.stack("hung", retryMaxBackoffDurationSeconds=300)
    await rig.until_held("hung")
    await rig.program(rig.waits("slow"), "slow")
    slow = await rig.stack("slow")
    await rig.program(EXPORTS_ONE, "third")
    await rig.until_held("slow")
    third = await rig.stack("third")
    await rig.until(third, lambda now: "--max-concurrent-updates=2" in words(now, "Reconciling")[2])
    assert words((await rig.updates("third"))[0], "Progressing")[:2] == ("False", "Queued")

    rig.release("slow")
    await rig.until(slow, ready=True)
    await rig.until(third, ready=True)

    [update] = await rig.updates("hung")
    assert words(update, "Progressing") == ("True", "Progressing", "")
    await cluster.delete(update)
    assert (await rig.until(hung, root_cause="Canceled")).status.last_update.name == update.metadata.name
    await cluster.until_gone(update)
    assert rig.locks() == []


@pytest.mark.soak
async def test_a_silent_provider_is_interrupted_and_named(rig):
    await rig.start()
    (rig.cloud / "bucket.hold").touch()
    await rig.program(rig.resources("bucket"))
    # Long enough that Python's start on a busy machine is not taken for the silence.
    stack = await rig.stack(updateTemplate={"spec": {"idleTimeout": "20s"}}, maxUpdateFailures=1)
    message = (await rig.stalled(stack, "IdleTimeout")).status.last_update.message
    assert (
        message
        == "no event for 20s while waiting for create urn:pulumi:dev::app::pulumi-python:dynamic:Resource::bucket"
    )
    assert rig.locks() == []


async def test_a_locked_stack_recovers_wherever_its_operator_dies(sweep, tmp_path):
    rigs = {}

    async def locked_and_then_deployed(cluster):
        (tmp_path / cluster.namespace).mkdir()
        rig = rigs[cluster.namespace] = Rig(cluster, tmp_path / cluster.namespace)
        lock = rig.lock()
        await rig.start()
        await rig.program()
        stack = await rig.until(await rig.stack(retryMaxBackoffDurationSeconds=2), root_cause="StackLocked")
        lock.unlink()
        assert (await rig.until(stack, ready=True)).status.outputs == {"availableReplicas": 1}

    def backend(cluster):
        rig = rigs[cluster.namespace]
        return {"locks": len(rig.locks()), "resources": [resource["urn"] for resource in rig.stored_resources()]}

    # A crash costs an Update, so their number differs.
    await sweep(locked_and_then_deployed, outside=backend, may_differ=["Update/*", "Secret/*"], sample=1, timeout=SLOW)
