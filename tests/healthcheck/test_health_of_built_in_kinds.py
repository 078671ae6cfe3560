import pytest

from upwell.healthcheck import health

OOM = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": "last words"}}
RUNNING = {"running": {"startedAt": "2026-01-01T10:00:00Z"}}


def make(kind, status, spec=None):
    api_version, _, kind = kind.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "spec": spec, "status": status}


def condition(type, status, reason=""):
    return {"conditions": [{"type": type, "status": status, "reason": reason}]}


def pod(state, last=None, **status):
    container = {"name": "app", "image": "web:1", "ready": False, "state": state, "lastState": last}
    return make("v1/Pod", {"phase": "Running", "containerStatuses": [container], **status})


def waiting(reason, message):
    return {"waiting": {"reason": reason, "message": message}}


@pytest.mark.parametrize(
    ("kind", "status", "expected"),
    [
        ("v1/ConfigMap", None, "ready"),
        ("v1/Pod", condition("PodScheduled", "False", "Unschedulable"), "failing Unschedulable"),
        ("v1/Pod", {"phase": "Failed", "reason": "Evicted"}, "failing Evicted terminal"),
        ("apps/v1/Deployment", {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}, "ready"),
        (
            "apps/v1/Deployment",
            {"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1},
            "progressing PodsNotReady",
        ),
        ("apps/v1/Deployment", condition("ReplicaFailure", "True", "FailedCreate"), "failing FailedCreate"),
        ("apps/v1/StatefulSet", {"replicas": 1, "readyReplicas": 1}, "progressing PodsNotReady"),
        ("apps/v1/DaemonSet", {}, "progressing NoStatus"),
        ("batch/v1/Job", condition("Failed", "True", "DeadlineExceeded"), "failing DeadlineExceeded terminal"),
        ("batch/v1/CronJob", {"lastScheduleTime": "2026-01-01T00:00:00Z"}, "failing LastRunFailed"),
        ("v1/PersistentVolumeClaim", {"phase": "Lost"}, "failing Lost terminal"),
        ("networking.k8s.io/v1/Ingress", {}, "progressing AddressPending"),
        ("v1/Node", condition("Ready", "Unknown", "NodeStatusUnknown"), "failing NodeStatusUnknown"),
        ("example.com/v1/ConfigMap", None, "progressing NoStatus"),
    ],
)
def test_each_kind_is_judged_by_its_own_rule(kind, status, expected):
    result = health(make(kind, status))
    terminal = "terminal" if result.failure and result.failure.terminal else ""
    assert f"{result.verdict} {result.reason} {terminal}".strip() == expected


def test_a_crash_loop_reads_the_same_at_every_moment_and_without_the_containers_text():
    moments = [pod(waiting("CrashLoopBackOff", "back-off 10s"), OOM), pod(OOM), pod(OOM, OOM), pod(RUNNING, OOM)]
    (result,) = {health(each, steady=True) for each in moments}
    assert result.reason == "CrashLoopBackOff"
    assert result.message == 'OOMKilled, exit code 137: container "app" keeps crashing'
    assert "last words" in health(moments[0]).message


def test_a_crash_before_a_run_that_became_ready_is_history():
    unready = [{"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-02T00:00:00Z"}]
    assert health(pod(RUNNING, OOM, conditions=unready), steady=True).verdict == "progressing"


@pytest.mark.parametrize(("tail", "stamp"), [("", {}), (": ErrImagePull: not found", {"observedGeneration": 1})])
def test_both_pull_reasons_are_one_cause_on_old_and_new_kubelets(tail, stamp):
    states = waiting("ErrImagePull", "not found"), waiting("ImagePullBackOff", f'Back-off pulling image "web:1"{tail}')
    (result,) = {health(pod(state, **stamp), steady=True) for state in states}
    assert result.reason == "ImagePullBackOff"
    assert result.message == 'container "app" cannot pull image "web:1"' + (": not found" if stamp else "")


@pytest.mark.parametrize(
    ("annotation", "verdict"),
    [
        ('[{"type": "ScalingActive", "status": "False", "reason": "FailedGetResourceMetric"}]', "failing"),
        ("[", "ready"),
    ],
)
def test_an_autoscaler_of_the_first_version_is_judged_by_its_annotation(annotation, verdict):
    metadata = {"annotations": {"autoscaling.alpha.kubernetes.io/conditions": annotation}}
    autoscaler = make("autoscaling/v1/HorizontalPodAutoscaler", {"desiredReplicas": 1}) | {"metadata": metadata}
    assert health(autoscaler).verdict == verdict
