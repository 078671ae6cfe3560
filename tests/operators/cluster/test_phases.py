"""The phase runner, under a provider that does nothing and with faults put into each phase in turn."""

import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from tests.operators.cluster.support import conditions, example, failure_fields, typed
from upwell import Stalled, Waiting
from upwell.operators.cluster import Cluster, operator, phases, reconcile
from upwell.operators.cluster.kinds import PAUSED
from upwell.operators.cluster.observation import Observation
from upwell.operators.cluster.provider import Provider
from upwell.operators.cluster.providers import PROVIDERS

REASONS = {
    "Observe": "ObservationFailed",
    "Validate": "ClusterInvalid",
    "Resolve": "BundleDownloadFailed",
    "Preflight": "ControlPlaneConfigInvalid",
    "ControlPlane": "ControlPlaneReconciliationError",
    "ControlPlaneReady": "ControlPlaneNotReady",
    "Kubeconfig": "KubeconfigReconciliationError",
    "Workers": "WorkersReconciliationError",
    "WorkersReady": "WorkersNotReady",
    "Delete": "ClusterDeletionError",
}
ORDER = list(REASONS)


class Idle(Provider):
    progress_deadline = 600

    @staticmethod
    def problems(cluster):
        return iter(())

    def observation(self):
        return Observation(initialized=True, control_plane=None, workers=None, version="1.33.4")

    async def observe(self): ...

    resolve = apply_control_plane = provide_kubeconfig = apply_workers = delete = observe


class Script:
    """By cluster and phase: an exception to raise, or an Event to wait for."""

    def __init__(self):
        self.faults = {}
        self.runs = Counter()

    def into(self, phase):
        async def run(provider):
            key = provider.cluster.metadata.name, phase.name
            self.runs[key] += 1
            fault = self.faults.get(key)
            if isinstance(fault, asyncio.Event):
                await fault.wait()
            elif fault:
                raise fault
            await phase.run(provider)

        return replace(phase, run=run)


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setitem(PROVIDERS, "local", Idle)
    monkeypatch.setattr(reconcile, "OBSERVE", script.into(phases.OBSERVE))
    monkeypatch.setattr(reconcile, "CHANGES", tuple(map(script.into, phases.CHANGES)))
    monkeypatch.setattr(reconcile, "DELETE", script.into(phases.DELETE))
    return script


async def poke(cluster, obj, script, phase):
    """Start another attempt now, in place of the backoff, and wait until it has reached `phase`."""
    key = obj.metadata.name, phase
    runs = script.runs[key]
    await cluster.patch(obj, {"metadata": {"annotations": {"poke": str(script.runs.total())}}})
    await cluster.eventually(lambda: script.runs[key] > runs)


async def test_any_exception_fails_its_phase_without_a_gap_and_clears_while_the_next_one_runs(cluster, script):
    assert [phase.name for phase in (phases.OBSERVE, *phases.CHANGES, phases.DELETE)] == ORDER
    await cluster.run(operator)

    async def play(phase, following):
        name, hold = phase.lower(), asyncio.Event()
        script.faults[name, phase] = OSError("no space left on device")
        obj = await cluster.apply(typed(name=name))
        if phase == "Delete":
            await cluster.delete(await cluster.until(obj, ready=True))
        await cluster.until(obj, reason=REASONS[phase])
        async with cluster.history(obj) as versions:
            for _ in range(3):
                await poke(cluster, obj, script, phase)
        for each in versions:
            failure, reason, message = failure_fields(each)
            assert (failure.step, each.status.phase, reason, failure.terminal) == (phase, phase, REASONS[phase], False)
            assert message.endswith(": no space left on device")
            assert failure.root_cause.reason == "OSError"

        script.faults[name, following] = hold
        del script.faults[name, phase]
        await cluster.patch(obj, {"metadata": {"annotations": {"poke": "mended"}}})
        if phase == "Delete":
            await cluster.until_gone(obj)
            return
        if following:
            held = await cluster.until(obj, lambda now: failure_fields(now) == (None, None, None), ready=False)
            assert held.status.phase == following
        hold.set()
        await cluster.until(obj, lambda now: failure_fields(now) == (None, None, None), ready=True)

    await asyncio.gather(*map(play, ORDER, [*ORDER[1:-1], None, None]))


async def test_a_terminal_reason_of_another_rule_does_not_stall_a_phase(cluster, script):
    await cluster.run(operator)
    script.faults["demo", "Workers"] = Stalled("InvalidManifest", "not this phase's verdict")

    demo = await cluster.until(await cluster.apply(typed()), reason="WorkersReconciliationError")
    assert not demo.status.failure.terminal


async def test_a_wait_in_an_earlier_phase_keeps_a_later_phase_s_failure_until_the_spec_changes(cluster, script):
    await cluster.run(operator)
    script.faults["demo", "Workers"] = OSError("refused")
    demo = await cluster.until(await cluster.apply(typed()), reason="WorkersReconciliationError")

    script.faults["demo", "ControlPlaneReady"] = Waiting("ScalingUp", "a machine is being replaced")
    demo = await cluster.until(demo, lambda now: now.status.phase == "ControlPlaneReady")
    assert demo.status.failure_reason == "WorkersReconciliationError"

    demo = await cluster.until(await cluster.apply(typed("1.34")), reason="ScalingUp")
    assert failure_fields(demo) == (None, None, None)


async def test_the_deadline_s_clock_survives_a_restart_and_starts_again_with_a_new_spec(cluster, script):
    running = await cluster.run(operator)
    script.faults["demo", "Kubeconfig"] = Waiting("KubeconfigNotWritten", "no Secret yet")
    demo = await cluster.until(await cluster.apply(typed()), reason="KubeconfigNotWritten")
    await running.stop()
    await cluster.patch(demo, {"status": {"phaseStartTime": "2020-01-01T00:00:00Z"}}, subresource="status")

    await cluster.run(operator)
    demo = await cluster.until(demo, reason="KubeconfigReconciliationError", root_cause="ProgressDeadlineExceeded")
    assert "no Secret yet" in demo.status.failure_message
    assert not demo.status.failure.terminal

    demo = await cluster.until(await cluster.apply(typed("1.34")), reason="KubeconfigNotWritten")
    assert (demo.status.failure, demo.status.phase_start_time.year > 2020) == (None, True)


async def test_a_paused_cluster_is_observed_but_neither_changed_nor_deleted(cluster, script):
    await cluster.run(operator)
    demo = await cluster.until(await cluster.apply(typed()), ready=True)
    await cluster.patch(demo, {"metadata": {"annotations": {PAUSED: "true"}}})
    await cluster.until(demo, reason="Paused")
    before = script.runs.copy()

    demo = await cluster.until(await cluster.apply(typed("1.34")), reason="Paused")
    assert (conditions(demo)["Reconciling"], demo.status.reconciled_generation) == (True, 1)
    await cluster.delete(demo)
    await cluster.until(demo, lambda now: now.metadata.deletion_timestamp, reason="Paused")
    assert set(script.runs - before) == {("demo", "Observe")}

    await cluster.patch(demo, {"metadata": {"annotations": {PAUSED: None}}})
    await cluster.until_gone(demo)


async def test_without_cluster_api_a_capi_cluster_says_so_and_can_be_deleted(cluster):
    await cluster.run(operator)
    demo = await cluster.apply(Cluster.from_dict(example("capi.yaml")[0]))
    demo = await cluster.until(demo, reason="MissingDependentObjects")
    assert "install Cluster API" in demo.status.failure_message

    await cluster.delete(demo)
    await cluster.until_gone(demo)
