"""The central case: someone else holds the stack's lock."""

import re

from tests.operators.stack.cloud import STACK, Cloud, serving
from tests.operators.stack.rig import EXPORTS_ONE, LOCKED, literal, words
from upwell.manifests.rbac import rbac_rules
from upwell.operators.stack import operator
from upwell.operators.stack.kinds.update import error_of, is_complete


def assert_update_was_locked_out(update):
    status = update.status
    assert words(update, "Progressing") == ("False", "Complete", "")
    assert words(update, "Failed") == ("True", "StackLocked", LOCKED)
    assert words(update, "Complete") == ("True", "Updated", "")
    assert {condition.observed_generation for condition in status.conditions} == {1}
    assert (status.message, status.observed_generation) == (LOCKED, 1)
    assert update.metadata.creation_timestamp <= status.start_time <= status.end_time
    assert words(update, "Stalled")[:2] == ("True", "StackLocked")
    assert status.failure.terminal


def failures(stack):
    return stack.status.last_update.failures


async def test_a_locked_stack_says_so_counts_its_failures_and_recovers_alone(cluster, rig):
    account = await cluster.account(rbac_rules(operator))
    await rig.start(kubeconfig=account.kubeconfig)
    for period in (5, 4, 3, 2):  # Generation 4, with no run before it.
        spec = {"continueResyncOnCommitMatch": True, "resyncFrequencySeconds": period}
        stack = await rig.stack("nginx-stack", **spec)
    program = await rig.program(EXPORTS_ONE, "nginx-stack")
    await rig.until(stack, lambda now: now.status.last_update.state == "succeeded")
    revision = (await cluster.get(program)).status.artifact.revision
    assert re.fullmatch("sha256:[0-9a-f]{64}", revision)

    async with cluster.history(stack) as versions:
        lock = rig.lock("nginx-stack")
        held = lock.read_bytes(), lock.stat().st_mtime_ns
        await rig.until(stack, lambda now: failures(now) >= 5)
    failing = [version for version in versions if version.status.failure]
    fourth = [version for version in failing if failures(version) == 4][-1]
    status, last = fourth.status, fourth.status.last_update
    update = await rig.update(last.name)
    assert words(fourth, "Ready") == ("False", "NotReadyInProgress", "reconciliation is in progress")
    assert words(fourth, "Reconciling") == ("True", "RetryingAfterFailure", "4 update failure(s)")
    assert words(fourth, "Stalled") is None
    assert len({each.last_transition_time for version in failing for each in version.status.conditions}) == 1
    assert versions[versions.index(failing[0]) :] == failing
    assert (last.generation, last.state, last.type, last.message) == (4, "failed", "up", LOCKED)
    assert re.fullmatch("nginx-stack-[0-9a-f]{11}", last.name)
    assert last.last_attempted_commit == last.last_successful_commit == revision
    assert last.last_resync_time == update.status.end_time
    assert (status.observed_generation, status.outputs) == (4, {"availableReplicas": 1})
    assert [(node.reason, node.terminal, node.object) for node in status.failure.walk()] == [
        ("UpdateFailed", False, None),
        ("StackLocked", False, update.ref),
        ("StackLocked", False, None),
    ]
    assert_update_was_locked_out(update)
    why = await cluster.upwell("why", "stack/nginx-stack")
    assert (why.returncode, "robin@laptop (pid 77)" in why.stdout) == (1, True)

    await rig.until(stack, lambda now: failures(now) >= 15)

    async def only_the_newest_and_the_last_good_are_kept():
        kept = [error_of(update) is None for update in await rig.updates("nginx-stack") if is_complete(update)]
        return kept == [True] + [False] * 10

    await cluster.eventually(only_the_newest_and_the_last_good_are_kept)
    assert (lock.read_bytes(), lock.stat().st_mtime_ns) == held
    lock.unlink()
    recovered = await rig.until(stack, ready=True)
    assert (recovered.metadata.generation, failures(recovered), recovered.status.failure) == (4, 0, None)


async def test_pulumi_cloud_refuses_the_token_and_then_answers_409(rig):
    cloud = Cloud()
    cloud.accepts_tokens = False
    async with serving(cloud.answer) as url:
        running = await rig.start()
        await rig.program()
        env = {"PULUMI_ACCESS_TOKEN": literal("pul-made-up"), "PULUMI_CONSOLE_DOMAIN": literal("127.0.0.1")}
        stack = await rig.stack(stack=STACK, backend=url, env=env)
        refused = await rig.until(stack, root_cause="InvalidAccessToken")
        assert (refused.status.failure.reason, refused.status.failure.step) == ("WorkspaceFailed", "whoami")
        assert words(refused, "Reconciling") == ("True", "RetryingAfterFailure", "invalid access token")
        agent = await rig.agent()

        cloud.accepts_tokens = True
        last = (await rig.until(stack, root_cause="StackLocked")).status.last_update
        assert (last.state, last.message, last.permalink) == ("failed", LOCKED, f"http://127.0.0.1/{STACK}")
        assert_update_was_locked_out(await rig.update(last.name))
        assert await rig.agent() == agent
        await running.stop()


async def test_a_stack_waits_for_its_locked_prerequisite_and_asks_a_stale_one_for_one_run(cluster, rig):
    await rig.start()
    await rig.program(name="network")
    await rig.program(name="app")
    lock = rig.lock("network")
    network = await rig.stack("network")
    app = await rig.stack("app", prerequisites=[{"name": "network"}])
    waiting = await rig.until(app, root_cause="StackLocked")
    assert words(waiting, "Reconciling") == ("True", "PrerequisiteNotSatisfied", "Stack/network has not succeeded")
    assert waiting.status.failure.causes[0].object == network.ref
    assert await rig.updates("app") == []

    lock.unlink()
    await rig.until(app, ready=True)
    first = (await rig.until(network, ready=True)).status.last_update

    long_ago = {"status": {"lastUpdate": {"lastResyncTime": "2020-01-01T00:00:00Z"}}}
    await cluster.patch(network, long_ago, subresource="status")
    before = len(await rig.updates("network"))
    app = await rig.stack("app", prerequisites=[{"name": "network", "requirement": {"succeededWithinDuration": "1h"}}])
    await rig.until(app, ready=True)
    assert (await cluster.get(network)).status.last_update.reconcile_request == f"after-{first.name}"
    assert len(await rig.updates("network")) == before + 1


async def test_prerequisites_in_a_cycle_stall_until_it_is_broken(rig):
    await rig.start()
    await rig.program()
    shared = {"programRef": {"name": "app"}}
    first = await rig.stack("a", prerequisites=[{"name": "b"}], **shared)
    await rig.stack("b", prerequisites=[{"name": "a"}], **shared)
    stalled = await rig.stalled(first, "SpecInvalid")
    assert "a -> b -> a" in stalled.status.failure.message

    await rig.stack("b", prerequisites=[{"name": "absent"}], **shared)
    waiting = await rig.until(first, lambda now: now.status.failure is None)
    assert words(waiting, "Reconciling")[1] == "PrerequisiteNotSatisfied"
