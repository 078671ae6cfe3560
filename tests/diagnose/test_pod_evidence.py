"""What only a pod's Events, or its owner's other pods, can tell."""

import json

import msgspec
import pytest

from tests.diagnose.objects import (
    ago,
    causes,
    clock,
    condition,
    event,
    judge,
    make,
    pod,
    rollout,
    run,
    running,
    workload,
)
from upwell import why
from upwell.diagnose.walk.scope import OPERATOR, USER

OVER_LIMIT = 'Usage of EmptyDir volume "v" exceeds the limit "5Mi". '
PRESSURE = "The node was low on resource: memory."
PROBE = {"httpGet": {"port": 80}}

both_scopes = pytest.mark.parametrize("scope", [USER, OPERATOR], ids=["user", "operator"])


def about_app(of, reason, message, **options):
    found = event(of, reason, message, **options)
    found["involvedObject"]["fieldPath"] = "spec.containers{app}"
    return found


def evicted(name, owner, *, born, at, message):
    found = pod(name, "evicted", owner=owner, metadata={"creationTimestamp": ago(born)})
    found["status"] |= {"message": message, "conditions": [condition("Ready", False, at=ago(at))]}
    return found


@both_scopes
@pytest.mark.parametrize(("up", "expected"), [(10, ["Pod/web CrashLoopBackOff"]), (70, [])])
async def test_a_deployment_that_is_ready_between_crashes_is_failing(scope, up, expected):
    deployment, replica_set, _ = rollout("ready")
    looping = running(up=up, restarts=3, last=run(up + 40, 20), owner=replica_set)

    found = await judge(deployment, replica_set, looping, clock(), scope=scope)

    assert (found.verdict, causes(found)) == ("failing" if expected else "ready", expected)


@both_scopes
@pytest.mark.parametrize(("probe", "started"), [("Readiness", True), ("Startup", False)])
async def test_the_warnings_of_a_slow_start_are_no_failure_until_its_budget_is_spent(scope, probe, started):
    container = {f"{probe.lower()}Probe": PROBE | {"failureThreshold": 11}}
    for up, verdict in ((100, "progressing"), (130, "failing")):
        slow = running(up=up, ready=False, container=container, status={"started": started})

        found = await judge(slow, about_app(slow, "Unhealthy", f"{probe} probe failed: 404", count=9), scope=scope)

        assert found.verdict == verdict
    assert found.failure.message.endswith("probe failed: 404")


@pytest.mark.parametrize(("scope", "is_quoted"), [(USER, True), (OPERATOR, False)], ids=["user", "operator"])
async def test_a_person_is_told_what_the_probe_of_a_slow_start_says(scope, is_quoted):
    slow = running(up=40, ready=False, container={"readinessProbe": PROBE})

    found = await judge(slow, about_app(slow, "Unhealthy", "Readiness probe failed: 404", count=4), scope=scope)

    assert found.verdict == "progressing"
    assert found.root_causes[0].message.endswith("Readiness probe failed: 404") == is_quoted


@pytest.mark.parametrize(("scheduler", "named"), [("default-scheduler", ""), ("batch", ' "batch"')])
async def test_a_new_pod_names_a_scheduler_of_its_own(scheduler, named):
    new = make("v1/Pod", "web", spec={"schedulerName": scheduler}, status={"phase": "Pending"})

    assert (await judge(new)).root_causes[0].message == f"waiting for the scheduler{named} to give it a node"


async def test_readiness_has_two_minutes_from_when_the_startup_probe_passed():
    probes = {"startupProbe": PROBE | {"failureThreshold": 180}, "readinessProbe": PROBE}
    stuck = running(up=400, ready=False, container=probes)
    starting = about_app(stuck, "Unhealthy", "Startup probe failed: refused", count=20, at=ago(200))

    for since, verdict in ((100, "progressing"), (190, "failing")):
        unready = about_app(stuck, "Unhealthy", "Readiness probe failed: 503", count=9, firstTimestamp=ago(since))
        assert (await judge(stuck, starting, unready)).verdict == verdict


async def test_a_container_that_was_ready_fails_as_soon_as_its_probe_does():
    lost = running(up=60, ready=False, container={"readinessProbe": PROBE})
    lost["status"]["conditions"] = [condition("Ready", False, at=ago(5))]

    assert (
        await judge(lost, about_app(lost, "Unhealthy", "Readiness probe failed: 500", count=3))
    ).verdict == "failing"


@both_scopes
@pytest.mark.parametrize(
    ("container", "killing", "reason", "message"),
    [
        ({"livenessProbe": PROBE}, "Container app failed liveness probe", "LivenessProbeFailed", "liveness probe"),
        ({"startupProbe": PROBE}, "Container app failed startup probe", "StartupProbeFailed", "startup probe"),
        ({"lifecycle": {"postStart": PROBE}}, "FailedPostStartHook", "PostStartHookFailed", "postStart hook"),
    ],
)
async def test_a_kill_by_the_kubelet_is_called_that(scope, container, killing, reason, message):
    killed = running(up=5, restarts=4, last=run(40, 30, 137), container=container)
    events = (
        about_app(killed, "Killing", killing, type="Normal", at=ago(12)),
        about_app(killed, "Unhealthy", "Readiness probe failed: refused", count=9),
    )

    failure = (await judge(killed, *events, scope=scope)).failure

    assert failure.reason == reason
    assert message in failure.message
    assert not any(word in failure.message for word in ("crash", "Readiness"))


async def test_a_kill_that_an_operator_has_stored_is_not_also_called_a_crash():
    killed = running(up=5, restarts=4, last=run(40, 30, 137), container={"livenessProbe": PROBE})
    killing = about_app(killed, "Killing", "Container app failed liveness probe", type="Normal", at=ago(12))
    leaf = msgspec.to_builtins((await judge(killed, killing, clock(), scope=OPERATOR)).failure)
    failure = {"reason": "ChildFailed", "message": "a pod fails", "terminal": False, "causes": [leaf]}
    site = make("example.com/v1/Website", "site", status={"contract": "upwell.dev/v1", "failure": failure})

    (root,) = (await judge(site, killed, killing, clock())).root_causes

    assert root.reason == "LivenessProbeFailed"
    assert "4 restarts" in root.message
    assert "crash" not in root.message.lower()


@pytest.mark.parametrize("last", [run(40, 30, 1), run(40, 30, 137, "OOMKilled")], ids=["crash", "memory"])
async def test_an_earlier_kill_does_not_explain_a_later_end(last):
    crashing = running(up=5, restarts=6, last=last, container={"livenessProbe": PROBE})
    killing = about_app(crashing, "Killing", "Container app failed liveness probe", type="Normal", at=ago(500))

    assert (await judge(crashing, killing, clock())).failure.reason == "CrashLoopBackOff"


@both_scopes
@pytest.mark.parametrize(
    ("message", "lives", "expected"),
    [
        (OVER_LIMIT, [(90, 30)], ["Pod/old-0 Evicted"]),
        (OVER_LIMIT, [(400, 340)], []),
        (OVER_LIMIT, [(86400, 30)], []),
        (PRESSURE, [(90, 30)], []),
        (PRESSURE, [(200, 90), (90, 30)], ["Pod/old-1 Evicted"]),
    ],
)
async def test_an_eviction_loop_is_a_failure_until_a_pod_has_stayed(scope, message, lives, expected):
    deployment, replica_set, healthy = rollout("ready")
    past = [evicted(f"old-{n}", replica_set, born=born, at=at, message=message) for n, (born, at) in enumerate(lives)]

    assert causes(await judge(deployment, replica_set, healthy, *past, clock(), scope=scope)) == expected


@both_scopes
@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
async def test_an_evicted_pod_that_ends_with_no_reason_is_known_by_its_event(scope, phase):
    deployment, replica_set, healthy = rollout("ready")
    past = evicted("old", replica_set, born=90, at=30, message="")
    past["status"] |= {"phase": phase, "reason": ""}
    objects = (deployment, replica_set, healthy, past, clock())

    found = await judge(*objects, event(past, "Evicted", OVER_LIMIT, at=ago(30)), scope=scope)

    assert causes(found) == ["Pod/old Evicted"]
    assert "EmptyDir" in found.root_causes[0].message
    assert (await judge(*objects, scope=scope)).verdict == "ready"


async def test_a_stateful_set_s_evictions_are_known_from_events():
    owner = workload("StatefulSet", "db", ready=1)
    new = running("db-0", up=20, owner=owner, metadata={"creationTimestamp": ago(25)})
    past = [event(new, "Evicted", OVER_LIMIT, at=ago(seconds), uid=str(seconds)) for seconds in (30, 100)]

    assert causes(await judge(owner, new, *past, clock())) == ["Pod/db-0 Evicted"]
    assert causes(await judge(owner, new, past[0], clock())) == []


@both_scopes
@pytest.mark.parametrize("is_deleted", [False, True])
async def test_a_stateful_set_s_eviction_loop_stands_while_its_pod_is_replaced(scope, is_deleted):
    owner = workload("StatefulSet", "db")
    last = evicted("db-0", owner, born=65, at=1, message=PRESSURE)
    last["metadata"]["deletionTimestamp"] = ago(0)
    past = [event(last, "Evicted", PRESSURE, at=ago(seconds), uid=str(seconds)) for seconds in (1, 70)]

    found = await judge(owner, *([] if is_deleted else [last]), *past, clock(), scope=scope)

    assert (found.verdict, causes(found)) == ("failing", ["Pod/db-0 Evicted"])


@both_scopes
async def test_a_job_keeps_its_cause_after_its_pod_is_deleted(scope):
    job = make("batch/v1/Job", "migrate", status={"conditions": [condition("Failed", True, "DeadlineExceeded")]})
    gone = make("v1/Pod", "migrate-x7k2p")
    events = (
        event(job, "SuccessfulCreate", "Created pod: migrate-x7k2p", type="Normal", at=ago(3000)),
        about_app(gone, "Failed", 'Failed to pull image "app:9": not found', at=ago(2990)),
        about_app(gone, "Failed", "Error: ImagePullBackOff", at=ago(2980)),
    )

    found = await judge(job, *events, clock(), scope=scope)

    assert (found.terminal, causes(found)) == (True, ["Pod/migrate-x7k2p ImagePullBackOff"])
    assert "app:9" in found.failure.root_cause.message


@pytest.mark.parametrize(("up", "warnings"), [(600, ["Pod/web OOMKilled"]), (7200, [])])
async def test_a_recent_kill_for_memory_is_a_warning(up, warnings):
    found = await judge(running(up=up, restarts=1, last=run(up + 60, 59, 137, "OOMKilled")), clock())

    assert (found.verdict, causes(found.hidden)) == ("ready", warnings)


async def test_every_workload_of_a_real_kubelet_gets_its_true_cause(shared_data):
    folder = shared_data / "kubelet"
    cases = json.loads((folder / "truth.json").read_text())["cases"]

    worst = await why("deploy,job", files=[folder / "cluster-info", folder / "all.yaml"])

    found = {each.object.namespace: each for each in (worst, *worst.others)}
    verdicts = {name: "failing" if case["broken"] else "ready" for name, case in cases.items()}
    assert {name: found[name].verdict for name in cases} == verdicts | {"init-hangs": "progressing"}
    said = {name: " ".join(f"{each.reason} {each.message}" for each in found[name].root_causes) for name in cases}
    lacking = [name for name, case in cases.items() if (case["evidence"] or "") not in said[name]]
    assert lacking == ["job-on-failure"]  # Its log went with its pod.
