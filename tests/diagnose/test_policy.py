from datetime import timedelta

import pytest

from tests.diagnose.objects import CLOCK_TIME, clock, condition, judge, make, pod, rollout, run, running
from upwell.diagnose.diagnosis import lone_diagnosis
from upwell.diagnose.wait.policy import Observation, UntilCondition, UntilDeleted, UntilReady
from upwell.status.cause import ObjectRef

WEB = ObjectRef(api_version="apps/v1", kind="Deployment", namespace="shop", name="web")


def see(policy, at, verdict, *, reason="Some", terminal=False, exists=True, **metadata):
    obj = {"metadata": {"uid": "a", "generation": 1, **metadata}} if exists else None
    return policy.decide(Observation(obj, lone_diagnosis(WEB, verdict, reason, "", terminal=terminal), at))


def test_the_grace_counts_from_the_first_sight_whatever_the_reason_becomes():
    policy = UntilReady(60)
    see(policy, 0, "progressing")

    assert see(policy, 100, "failing", reason="ErrImagePull").due == 160
    assert see(policy, 159, "failing", reason="ImagePullBackOff").outcome == "waiting"
    assert see(policy, 160, "failing", reason="ErrImagePull").outcome == "failed"


@pytest.mark.parametrize(("back_at", "outcome"), [(64, "failed"), (65, "waiting")])
def test_only_a_gap_of_ten_seconds_restarts_the_count(back_at, outcome):
    policy = UntilReady(60)
    see(policy, 0, "failing")

    assert see(policy, 55, "progressing").outcome == see(policy, 62, "progressing").outcome == "waiting"
    assert see(policy, back_at, "failing").outcome == outcome


def test_a_new_generation_restarts_the_count():
    policy = UntilReady(60)
    see(policy, 0, "failing")

    assert see(policy, 70, "failing", generation=2).due == 130


def test_what_stops_a_wait_at_once():
    assert see(UntilReady(0), 0, "failing").outcome == "failed"
    assert see(UntilReady(60), 0, "failing", terminal=True).outcome == "failed"
    assert see(UntilReady(60), 0, "suspended").outcome == "suspended"


@pytest.mark.parametrize("then", [{"exists": False}, {"uid": "b"}])
def test_a_target_is_awaited_until_it_comes_and_fails_if_it_goes(then):
    policy = UntilReady(60)
    assert see(policy, 0, "progressing", exists=False).outcome == see(policy, 1, "progressing").outcome == "waiting"

    decision = see(policy, 2, "ready", **then)
    assert (decision.outcome, decision.diagnosis.failure.reason) == ("failed", "Deleted")


@pytest.mark.parametrize("then", [{"exists": False}, {"uid": "b"}])
def test_a_wait_for_deletion_minds_no_earlier_failure_and_ends_when_the_uid_is_gone(then):
    policy = UntilDeleted(0)

    assert see(policy, 0, "failing", terminal=True).outcome == "waiting"
    assert see(policy, 1, "ready", **then).outcome == "reached"


def test_a_failing_finalizer_fails_a_wait_for_deletion():
    assert see(UntilDeleted(0), 0, "failing", deletionTimestamp="2026-01-05T10:00:00Z").outcome == "failed"


async def look(policy, at, *objects):
    diagnosis = await judge(*objects, clock())
    return policy.decide(Observation(objects[0], diagnosis, at, CLOCK_TIME + timedelta(seconds=at)))


@pytest.mark.parametrize(
    ("up", "container", "due"),
    [(1, {}, 4), (5, {}, None), (1, {"readinessProbe": {"grpc": {"port": 1}}}, None), (-3600, {}, 5)],
    ids=["fresh", "settled", "probed", "the node's clock is ahead"],
)
async def test_success_waits_until_a_container_with_no_probe_has_stayed_up(up, container, due):
    deployment, replica_set, _ = rollout("ready")
    objects = deployment, replica_set, running(up=up, container=container, owner=replica_set)
    policy = UntilReady(60, settle=5)

    first = await look(policy, 0, *objects)

    assert (first.outcome, first.due) == ("waiting" if due else "reached", due)
    assert (await look(policy, due or 0, *objects)).outcome == "reached"


async def test_a_container_that_came_back_during_the_grace_is_judged_by_whether_it_stays():
    down, back = pod("web", "crashing"), running(up=5, restarts=3, last=run(50, 2))
    policy = UntilReady(60)

    assert [(await look(policy, *each)).outcome for each in [(0, down), (61, back), (70, down)]] == [
        "waiting",
        "waiting",
        "failed",
    ]
    assert (await look(UntilReady(0), 0, back)).outcome == "failed"


@pytest.mark.parametrize(("idle", "outcome"), [(None, "suspended"), ([], "suspended"), (["itself"], "reached")])
async def test_a_suspension_satisfies_only_the_manifest_that_asks_for_it(idle, outcome):
    cron_job = make("batch/v1/CronJob", "manual", spec={"suspend": True})

    policy = UntilReady(60, idle=idle and [ObjectRef.of(cron_job)])

    assert (await look(policy, 0, cron_job)).outcome == outcome


@pytest.mark.parametrize(
    ("wanted", "has", "outcome"),
    [
        (("complete", "True"), condition("Complete", True), "reached"),
        (("Complete", "False"), condition("Complete", True), "waiting"),
        (("Complete", "True"), condition("Complete", True) | {"observedGeneration": 1}, "waiting"),
        (("Complete", "True"), condition("Failed", True), "failed"),
        (("Failed", "True"), condition("FailureTarget", True), "waiting"),
        (("Failed", "True"), condition("Failed", True), "reached"),
    ],
)
async def test_a_condition_is_awaited_as_by_kubectl_but_a_failure_in_its_way_ends_the_wait(wanted, has, outcome):
    job = make("batch/v1/Job", "migrate", metadata={"generation": 2}, status={"conditions": [has]})

    assert (await look(UntilCondition(*wanted, 60), 0, job)).outcome == outcome


async def test_the_condition_ready_is_not_met_between_crashes():
    looping = running(up=5, restarts=3, last=run(50, 2))

    assert (await look(UntilCondition("Ready", "True", 0), 0, looping)).outcome == "failed"
