"""Whatever dies, and whenever, a local cluster keeps its data and has one of each process."""

import json
import shutil
import signal

import pytest

from tests.operators.cluster.support import SLOW, conditions, note_uid, store_note, typed, version_of
from upwell.operators.cluster import Cluster, operator


async def spawn(cluster):
    await cluster.install(Cluster)
    return await cluster.spawn("cluster", "-n", cluster.namespace)


async def kill(process):
    process.kill()
    await process.wait()


async def test_the_data_outlives_the_operator_and_etcd_and_is_never_replaced_by_nothing(cluster, host):
    process = await spawn(cluster)
    demo = await cluster.until(await cluster.apply(typed("1.33.4")), ready=True, timeout=SLOW)
    async with host.client(demo) as inside:
        note = await store_note(inside)

        await cluster.apply(typed("1.34.3"))
        await cluster.eventually(lambda: host.state(demo)["trial"], timeout=SLOW)
        await kill(process)
        running = await cluster.run(operator)
        await cluster.until(demo, lambda now: now.status.kubernetes_version == "1.34.3", ready=True, timeout=SLOW)
        assert (await version_of(inside), await note_uid(inside)) == ("v1.34.3", note)
        server, (etcd,) = host.pid(), host.processes("etcd")

        async with cluster.history(demo) as versions:
            etcd.kill()
            await cluster.eventually(lambda: any(conditions(each)["Ready"] is not True for each in versions))
            await cluster.until(demo, ready=True, timeout=SLOW)
        assert "ControlPlaneComponentsUnhealthy" in {conditions(each)["Ready"] for each in versions}
        assert (host.pid("etcd") != etcd.pid, host.pid(), await note_uid(inside)) == (True, server, note)

        await running.stop()
        for each in host.processes():
            each.kill()
        await cluster.eventually(lambda: not host.processes())
        folder, aside = host.folder(demo), host.root / "aside"
        folder.rename(aside)
        running = await cluster.run(operator)
        demo = await cluster.until(demo, reason="StateMissing")
        assert (demo.status.failure.terminal, demo.status.failure.step) == (True, "Observe")
        assert (host.processes(), folder.exists()) == ([], False)

        # Put back as a later upwell might have left it, and then as it was.
        await running.stop()
        aside.rename(folder)
        state = host.state(demo)
        (folder / "state.json").write_text(json.dumps(state | {"format": 99}))
        await cluster.run(operator)
        await cluster.until(demo, reason="ObservationFailed", root_cause="StateFormatUnknown")
        (folder / "state.json").write_text(json.dumps(state))
        await cluster.until(demo, ready=True, timeout=SLOW)
        assert await note_uid(inside) == note

    # Its processes are still known, and ended, when the folder is lost under a running operator.
    shutil.rmtree(folder, ignore_errors=True)
    await cluster.delete(demo)
    await cluster.until_gone(demo)
    assert (host.processes(), folder.exists()) == ([], False)


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_the_operator_can_be_killed_after_each_change_of_the_state_file(cluster, host):
    def state():
        file = host.folder(demo) / "state.json"
        return file.read_text() if file.exists() else None

    async def reach(goal):
        """Kill the operator whenever it has recorded anything, until the Cluster meets `goal`."""

        async def progress():
            now = await cluster.get(demo)
            return "done" if goal(now) else state() != before

        for _ in range(30):
            before, process = state(), await spawn(cluster)
            result = await cluster.eventually(progress, timeout=SLOW)
            await kill(process)
            assert len(host.processes("kube-apiserver")) <= 1 >= len(host.processes("etcd"))
            if result == "done":
                return
        pytest.fail("the operator makes no progress")

    def is_ready(now):
        return now.status.reconciled_generation == now.metadata.generation

    def is_refused(now):
        return now.status.failure_reason == "ControlPlaneReconciliationError" and now.status.failure.terminal

    await cluster.install(Cluster)
    demo = await cluster.apply(typed("1.33.4"))
    await reach(is_ready)
    async with host.client(demo) as inside:
        note = await store_note(inside)
        await cluster.apply(typed("1.34.3", flags={"enable-admission-plugins": "Nope"}))
        process = await spawn(cluster)
        await cluster.eventually(lambda: host.state(demo)["trial"], timeout=SLOW)
        await kill(process)
        process = await spawn(cluster)
        await cluster.until(demo, is_refused, timeout=SLOW)
        await kill(process)
        await cluster.apply(typed("1.34.3", groups=[{"name": "pool"}]))
        await reach(is_ready)
        assert (await version_of(inside), await note_uid(inside)) == ("v1.34.3", note)
    await cluster.delete(demo)
    await reach(lambda now: now is None)
    assert (host.processes(), host.folder(demo).exists()) == ([], False)


@pytest.mark.soak
async def test_a_hung_etcd_is_noticed_at_rest_and_fails_at_the_deadline(cluster, host):
    await cluster.run(operator)
    demo = await cluster.until(await cluster.apply(typed()), ready=True, timeout=SLOW)
    await cluster.until(await cluster.apply(typed(progressDeadlineSeconds=5)), ready=True)
    (etcd,) = host.processes("etcd")

    etcd.send_signal(signal.SIGSTOP)
    await cluster.until(demo, reason="ControlPlaneComponentsUnhealthy", timeout=SLOW)
    await cluster.until(demo, reason="ControlPlaneNotReady", root_cause="ProgressDeadlineExceeded")

    etcd.send_signal(signal.SIGCONT)
    assert (await cluster.until(demo, ready=True, timeout=SLOW)).status.failure_reason is None


@pytest.mark.soak
async def test_a_server_that_has_served_is_not_rolled_back_and_a_new_spec_replaces_it(cluster, host):
    await cluster.run(operator)
    demo = await cluster.until(await cluster.apply(typed("1.33.4")), ready=True, timeout=SLOW)

    # Without this API the server listens, and never becomes ready.
    crippled = {"runtime-config": "rbac.authorization.k8s.io/v1=false"}
    await cluster.apply(typed("1.34.3", flags=crippled, progressDeadlineSeconds=10))
    await cluster.until(
        demo,
        lambda now: now.status.kubernetes_version == "1.34.3",
        reason="ControlPlaneReconciliationError",
        root_cause="ProgressDeadlineExceeded",
        timeout=SLOW,
    )
    await cluster.until(await cluster.apply(typed("1.33.4")), root_cause="KubernetesVersionDowngrade")

    await cluster.apply(typed("1.34.3"))
    await cluster.until(demo, lambda now: now.status.kubernetes_version == "1.34.3", ready=True, timeout=SLOW)
