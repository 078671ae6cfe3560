import pytest

from upwell.diagnose.diagnosis import lone_diagnosis
from upwell.diagnose.wait.policy import Sighting, UntilDeleted, UntilReady
from upwell.status.cause import ObjectRef

WEB = ObjectRef(api_version="apps/v1", kind="Deployment", namespace="shop", name="web")


def see(policy, at, verdict, *, reason="Some", terminal=False, exists=True, **metadata):
    obj = {"metadata": {"uid": "a", "generation": 1, **metadata}} if exists else None
    return policy.decide(Sighting(obj, lone_diagnosis(WEB, verdict, reason, "", terminal=terminal), at))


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
