"""The statuses here are model-written, after the conventions of well-known operators."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.health import judge, score
from upwell.healthcheck import health
from upwell.healthcheck.builtin.kinds import RULES
from upwell.status.text import is_legal_reason


def widget(status, *, spec=None, **metadata):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec, "status": status}


def conditions(*specs, **extra):
    """Each spec is `Type=Status Reason and a message`."""
    keys = ("type", "status", "reason", "message")
    listed = [dict(zip(keys, spec.replace("=", " ", 1).split(" ", 3), strict=False)) | extra for spec in specs]
    return {"conditions": listed}


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        (conditions("Ready=False RevisionFailed", "RoutesReady=Unknown"), "failing"),
        (conditions("Ready=Unknown Deploying"), "progressing"),
        (conditions("Ready=True", "Active=False NoTraffic", severity="Info"), "ready"),
        (conditions("Available=True", "Paused=False NotPaused", "ScalingUp=False NotScalingUp"), "ready"),
        (conditions("Available=True", "RollingOut=True RollingOut"), "progressing"),
        (conditions("Available=True", "Paused=True Paused"), "suspended"),
        (conditions("Ready=True", "FailureDomainsReady=True"), "ready"),
        ({"phase": "Provisioning", "failureMessage": "no such image"}, "failing"),
        ({"parents": [conditions("Accepted=True", "ResolvedRefs=True")]}, "ready"),
        ({"parents": [conditions("Accepted=True"), conditions("Accepted=False NoMatchingParent")]}, "failing"),
        (conditions("Ready=True Available", "Synced=False ReconcileError"), "failing"),
        (conditions("Ready=True", "Reconciling=True Progressing"), "progressing"),
        ({"phase": "Succeeded", "reason": "InstallSucceeded"}, "ready"),
        ({"phase": "Replacing"}, "progressing"),
        (conditions("Available=True", "Progressing=False AsExpected", "Degraded=False AsExpected"), "ready"),
        (conditions("Available=True", "Degraded=True RouteHealth"), "failing"),
        (conditions("ACK.ResourceSynced=True"), "ready"),
        (conditions("ACK.Terminal=True", "ACK.ResourceSynced=False"), "failing"),
        (conditions("ACK.Recoverable=True", "ACK.ResourceSynced=Unknown"), "failing"),
        (conditions("Ready=False UpdateFailed"), "failing"),
        ({"phase": "PartiallyFailed"}, "failing"),
        ({"phase": "FailoverCompleted"}, "ready"),
        ({"phase": "WaitingForReady"}, "progressing"),
        ({"phase": "NotReady"}, "progressing"),
        ({"phase": "Ready", "health": "red"}, "failing"),
        ({"applicationState": {"state": "FAILED"}}, "failing"),
        ({"readyReplicas": 1, "replicas": 3}, "progressing"),
        ({"conditions": {"Ready": {"status": True}}}, "ready"),
        (conditions("Programmed=True") | {"listeners": [conditions("ResolvedRefs=False InvalidRef")]}, "failing"),
        (conditions("PartiallyReady=True"), "failing"),
        (conditions("Created=True JobCreated", "Running=True JobRunning"), "progressing"),
        ({"phase": "Running", "progress": "1/4"}, "progressing"),
        ({"components": {"db": {"state": "error"}}}, "failing"),
        ({"desiredNumberScheduled": 3, "numberReady": 3}, "ready"),
        ({"ready": "2/3"}, "progressing"),
        ({"readyToUse": True}, "ready"),
        (conditions("Ready=False InstanceTerminated", severity="Error"), "failing"),
        (conditions("Ready=False ScalingUp", severity="Warning"), "progressing"),
        (conditions("Ready=True", "Active=False TimedOut", severity="Info"), "ready"),
        (conditions("Succeeded=False ParameterUnset"), "failing"),
        (conditions("Succeeded=Unknown Running"), "progressing"),
        (conditions("Synced=False  no key decrypts it"), "failing"),
        (conditions("Synced=False OutOfSync"), "progressing"),
        (conditions("Ready=False BrokerDoesNotExist"), "failing"),
        (conditions("Ready=False DoesNotExist", "Issuing=True DoesNotExist"), "progressing"),
        (conditions("Ready=Unknown RevisionMissing"), "progressing"),
        (conditions("Complete=False Running Failed: 0, running: 2"), "progressing"),
        (conditions("Stopped=True", "Ready=False Stopped"), "suspended"),
        (conditions("Active=True Ready"), "ready"),
        ({"ingress": [conditions("Admitted=False HostAlreadyClaimed")]}, "failing"),
        ({"conditions": [{"type": "ComparisonError", "message": "no such path"}]}, "failing"),
        ({"conditions": [{"type": "Ready", "state": "True"}]}, "ready"),
        ({"condition": {"type": "Ready", "status": "False", "reason": "Failed"}}, "failing"),
        ({"phase": "Succeeded", "conditions": [{"phase": "Failed", "reason": "InstallCheckFailed"}]}, "ready"),
        ({"phase": "Ready", "storage": {"health": "HEALTH_ERR"}}, "failing"),
        ({"lifecycleState": "STABLE", "jobStatus": {"state": "FAILED"}}, "failing"),
        ({"phase": "Cluster in healthy state", "instances": 3, "readyInstances": 2}, "progressing"),
        ({"phase": "Enabled"}, "ready"),
        ({"phase": "Disabled"}, "suspended"),
        ({"phase": "Cancelled"}, "failing"),
        ({"phase": "Steady", "ready": True}, "ready"),
        ({"phase": "Unavailable", "message": "rpc error: AccessDenied"}, "failing"),
        ({"phase": "Pending", "message": "failed to create the disk"}, "failing"),
        ({"phase": "Pending", "message": "waiting for the disk: not found"}, "progressing"),
        ({"result": "Failure"}, "failing"),
        ({"stage": "production"}, "unknown"),
        ({"valid": False}, "failing"),
        ({"synced": False}, "progressing"),
        ({"foo": 1}, "unknown"),
    ],
)
def test_widespread_conventions_are_understood(status, verdict):
    assert health(widget(status)).verdict == verdict


def test_in_a_log_of_past_phases_only_the_last_holds():
    log = [
        {"type": type, "status": "True", "lastTransitionTime": f"2026-01-01T00:0{minute}:00Z"}
        for minute, type in enumerate(["initializing", "error", "ready"])
    ]
    assert health(widget({"state": "ready", "conditions": log})).verdict == "ready"
    assert health(widget({"conditions": log})).verdict == "failing"


def test_no_status_is_no_evidence():
    result = health(widget(None))
    assert (result.verdict, result.reason) == ("progressing", "NoStatus")


def test_a_status_counts_only_for_the_generation_that_it_saw():
    behind = conditions("Ready=True") | {"observedGeneration": "2"}
    assert health(widget(behind, generation=3)).reason == "GenerationNotObserved"
    assert health(widget(behind, generation=3, spec={"suspend": True})).verdict == "suspended"
    assert health(widget(behind | {"observedGeneration": "7bcdbf7bd9"}, generation=3)).verdict == "ready"
    parent = conditions("Accepted=True", observedGeneration=2) | {"controllerName": "example.com/gateway"}
    assert health(widget({"parents": [parent]}, generation=3)).reason == "GenerationNotObserved"
    failed = conditions("Ready=False Failed", observedGeneration=3) | {"observedGeneration": -1}
    assert health(widget(failed, generation=3)).verdict == "failing"


def test_the_most_telling_message_is_reported_and_only_stalled_is_terminal():
    status = conditions("Ready=False Failed 1 of 2", "DiskReady=False QuotaExceeded no disk is left in this zone")
    failure = health(widget(status)).failure
    assert (failure.reason, failure.message, failure.terminal) == (
        "QuotaExceeded",
        "no disk is left in this zone",
        False,
    )
    assert health(widget(conditions("Stalled=True BadChart"))).failure.terminal


def test_our_own_tree_is_returned_unchanged_even_from_a_failing_finalizer():
    leaf = {"reason": "Denied", "message": "no", "terminal": True, "count": 2}
    status = {"contract": "upwell.dev/v1", "observedGeneration": 2, "failure": leaf | {"causes": [leaf]}}
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/disk"]}
    assert health(widget(status, generation=2, **deleted)).failure.root_cause.count == 2
    stale = health(widget(status, generation=3, **deleted))
    assert stale.verdict == "terminating"
    assert "example.com/disk" in stale.message


def test_the_corpus_is_judged_no_worse_than_by_the_first_release(shared_data):
    result = score(judge(shared_data / "health" / "argo-dev.jsonl"))
    assert result.exact >= 0.819
    assert result.failing_found >= 0.854
    assert result.falsely_ready <= 0.054


FIELDS = "conditions type status reason message phase state replicas observedGeneration generation failure contract "
FIELDS += "containerStatuses waiting terminated exitCode lastState error annotations finalizers deletionTimestamp"
KEYS = st.sampled_from([*FIELDS.split(), "", 1])
WORDS = st.sampled_from(["Ready", "True", "False", "Failed", "upwell.dev/v1", "\ud800", "²", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)
PARTS = st.dictionaries(KEYS, VALUES, max_size=5) | VALUES


@settings(max_examples=200)
@given(PARTS, PARTS, PARTS, st.booleans())
def test_fields_of_any_type_never_raise(metadata, spec, status, steady):
    for group, kind in [*RULES, ("example.com", "Widget")]:
        obj = {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status}
        result = health(obj, steady=steady)
        assert (result.failure is not None) == (result.verdict == "failing")
        assert result.verdict == "ready" or is_legal_reason(result.reason)
