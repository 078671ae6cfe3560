from hypothesis import given
from hypothesis import strategies as st

from tests.operators.cluster.support import condition, manifest
from upwell.cli.cluster_policy import UntilGone, UntilReconciled
from upwell.diagnose.diagnosis import lone_diagnosis
from upwell.diagnose.wait.policy import Observation
from upwell.operators.cluster import Cluster


def live(*, generation=2, observed=2, reconciled=2, version="1.34.3", ready=True, failure=None, **metadata):
    obj = manifest("1.34")
    obj["metadata"] |= {"uid": "ours", "generation": generation, **metadata}
    obj["status"] = {
        "observedGeneration": observed,
        "reconciledGeneration": reconciled,
        "kubernetesVersion": version,
        "conditions": [condition("Ready", ready)],
        "failure": failure,
    }
    return obj


def failing(step="ControlPlane", *, terminal=False, **fields):
    return live(
        ready=False, failure={"reason": "Refused", "message": "no", "terminal": terminal, "step": step}, **fields
    )


WRITTEN = Cluster.from_dict(live())


def decide(policy, obj, at=0):
    failure = obj and obj["status"]["failure"]
    terminal = bool(failure and failure["terminal"])
    diagnosis = lone_diagnosis(WRITTEN.ref, "failing" if failure else "progressing", "Seen", "seen", terminal=terminal)
    return policy.decide(Observation(obj, diagnosis, at))


def outcomes(policy, *timeline):
    return [decide(policy, obj, at).outcome for at, obj in timeline]


@given(
    uid=st.sampled_from(["ours", "theirs"]),
    generation=st.integers(2, 3),
    observed=st.integers(1, 2),
    reconciled=st.integers(1, 2),
    version=st.sampled_from(["1.34.3", "1.33.4", None]),
    ready=st.booleans(),
)
def test_success_needs_every_part_of_the_evidence(**fields):
    reached = decide(UntilReconciled(WRITTEN, 30), live(**fields)).outcome == "reached"
    assert reached == (live(**fields) == live())


def test_the_whole_evidence_is_success():
    assert decide(UntilReconciled(WRITTEN, 30), live()).outcome == "reached"


def test_a_cluster_that_is_no_longer_the_one_written_fails_at_once():
    others = [None, live(uid="theirs"), live(deletionTimestamp="2026-01-01T00:00:00Z"), live(generation=3)]
    decisions = [decide(UntilReconciled(WRITTEN, 30), obj) for obj in others]
    assert [each.diagnosis.failure.reason for each in decisions] == ["Deleted", "Deleted", "Deleted", "SpecChanged"]
    assert {each.outcome for each in decisions} == {"failed"}


def test_an_older_generation_s_failure_is_ignored_and_a_silent_operator_is_pointed_out():
    policy, stale = UntilReconciled(WRITTEN, 0), failing(terminal=True, observed=1)
    early, late = decide(policy, stale, 14), decide(policy, stale, 15)
    assert (early.outcome, late.outcome, late.diagnosis.failure) == ("waiting", "waiting", None)
    assert ["may not be running" in each.diagnosis.root_causes[0].message for each in (early, late)] == [False, True]


def test_a_failure_must_be_terminal_or_last_the_grace_without_a_break():
    assert outcomes(UntilReconciled(WRITTEN, 30), (0, failing(terminal=True))) == ["failed"]
    timeline = [
        (100, failing()),
        (129, live(ready=False)),
        (131, failing()),
        (160, failing()),
        (161, failing("Workers")),
    ]
    assert outcomes(UntilReconciled(WRITTEN, 30), *timeline) == ["waiting"] * 4 + ["failed"]


def test_a_deletion_ends_when_the_uid_is_gone_and_fails_only_by_its_own_step():
    timeline = [(0, failing(terminal=True)), (1, failing("Delete", observed=1)), (2, live()), (3, failing("Delete"))]
    assert outcomes(UntilGone("ours", 0), *timeline) == ["waiting", "waiting", "waiting", "failed"]
    assert outcomes(UntilGone("ours", 0), (0, None), (0, live(uid="theirs"))) == ["reached", "reached"]
