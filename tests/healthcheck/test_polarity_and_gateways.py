"""Conditions whose words mislead, and the conditions of Gateway API and of the built-in controllers."""

import pytest

from tests.diagnose.objects import CLOCK_TIME, ago, condition, make
from upwell.healthcheck import DEFAULT_RULES, health
from upwell.healthcheck.verdict import Options

AVAILABLE = condition("Available", True, "AsExpected")
PROGRAMMED = [condition("Accepted", True, "Accepted"), condition("Programmed", True, "Programmed")]


@pytest.mark.parametrize(
    ("conditions", "verdict"),
    [
        ([AVAILABLE, condition("UnsupportedFlagsUpgradeable", True, "NoUnsupportedFlags")], "ready"),
        ([AVAILABLE, condition("Upgradeable", False, "UnsupportedVersion")], "ready"),
        ([AVAILABLE, condition("FailureInjectionEnabled", True)], "ready"),
        ([AVAILABLE, condition("PublicAccessBlocked", True, "Succeeded")], "ready"),
        ([AVAILABLE, condition("Degraded", False), condition("TrafficBlocked", True, "ByPolicy")], "ready"),
        ([condition("CopiesDisabled", False, "CopiesEnabled", "Copies are enabled and present")], "ready"),
        ([condition("RecommendationProvided", True)], "ready"),
        ([condition("RecommendationProvided", False)], "progressing"),
        ([condition("AtLatestVersion", True)], "ready"),
        ([AVAILABLE, condition("TrafficBlocked", True, "ByPolicy")], "failing"),
        ([AVAILABLE, condition("Degraded", False), condition("BackupFailed", True, "Completed")], "failing"),
        ([AVAILABLE, condition("Degraded", True, "Ready")], "failing"),
    ],
)
def test_a_condition_is_read_by_its_whole_name_its_reason_and_its_siblings(conditions, verdict):
    assert health(make("example.com/v1/Store", "a", status={"conditions": conditions})).verdict == verdict


@pytest.mark.parametrize(
    ("own", "of_listener", "verdict"),
    [
        (PROGRAMMED, [*PROGRAMMED, condition("Conflicted", False, "NoConflicts")], "ready"),
        (PROGRAMMED, [condition("Conflicted", True, "HostnameConflict")], "failing"),
        (PROGRAMMED, [condition("Programmed", False, "Invalid")], "failing"),
        ([PROGRAMMED[0], condition("Programmed", False, "AddressNotAssigned")], [], "progressing"),
        ([PROGRAMMED[0], condition("Programmed", False, "AddressNotUsable")], [], "failing"),
    ],
)
def test_a_gateway_is_ready_only_with_its_address_and_every_listener(own, of_listener, verdict):
    status = {"conditions": own, "listeners": [{"name": "https", "conditions": of_listener}]}

    assert health(make("gateway.networking.k8s.io/v1/Gateway", "edge", status=status)).verdict == verdict


@pytest.mark.parametrize(("reported", "verdict"), [("ab", "ready"), ("a", "progressing"), ("", "progressing")])
def test_a_route_waits_to_hear_from_each_of_its_parents(reported, verdict):
    parents = [{"parentRef": {"name": name, "namespace": "shop"}, "conditions": PROGRAMMED[:1]} for name in reported]
    parts = {"spec": {"parentRefs": [{"name": "a"}, {"name": "b"}]}, "status": {"parents": parents}}

    assert health(make("gateway.networking.k8s.io/v1/HTTPRoute", "web", **parts)).verdict == verdict


@pytest.mark.parametrize(
    ("reason", "message", "age", "verdict"),
    [
        ("AmbiguousSelector", "pods by selector are controlled by multiple HPAs", 5, "failing"),
        ("ScalingDisabled", "the replica count of the target is zero", 5, "ready"),
        ("FailedGetResourceMetric", "no metrics returned from resource metrics API", 5, "progressing"),
        ("FailedGetResourceMetric", "no metrics returned from resource metrics API", 600, "failing"),
        ("FailedGetResourceMetric", "missing request for cpu", 5, "failing"),
    ],
)
def test_an_autoscaler_that_cannot_scale_is_failing_unless_its_pods_are_new(reason, message, age, verdict):
    conditions = [condition("AbleToScale", True), condition("ScalingActive", False, reason, message, at=ago(age))]
    autoscaler = make("autoscaling/v2/HorizontalPodAutoscaler", "web", status={"conditions": conditions})

    assert DEFAULT_RULES.judge(autoscaler, Options(now=CLOCK_TIME)).verdict == verdict


def test_what_is_ready_by_one_field_and_not_by_another_is_not_ready():
    counts = {"replicas": 1, "readyReplicas": 1, "updatedReplicas": 1, "availableReplicas": 0}
    too_new = make("apps/v1/StatefulSet", "db", spec={"replicas": 1, "minReadySeconds": 600}, status=counts)
    resizing = {"phase": "Bound", "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}
    too_big = {
        "phase": "Running",
        "conditions": [condition("Ready", True), condition("PodResizePending", True, "Infeasible")],
    }
    objects = too_new, make("v1/PersistentVolumeClaim", "data", status=resizing), make("v1/Pod", "web", status=too_big)

    assert [health(obj).verdict for obj in objects] == ["progressing", "failing", "failing"]
