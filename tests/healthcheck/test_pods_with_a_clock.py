import pytest

from tests.diagnose.objects import CLOCK_TIME, ago, make, run, running
from upwell import health

READINESS = {"readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}}}
STARTUP = {"startupProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 5, "failureThreshold": 60}}


def verdict(pod, **options):
    return health(pod, now=CLOCK_TIME, **options).verdict


def ended(state, *, restarts, last=None):
    return running(up=0, ready=False, restarts=restarts, last=last, status={"state": state})


@pytest.mark.parametrize(
    ("restarts", "lasted", "up", "expected"),
    [
        (1, 2, 1, "ready"),
        (2, 2, 59, "failing"),
        (2, 2, 60, "ready"),
        (5, 100, 199, "failing"),
        (5, 100, 200, "ready"),
        (9, 3 * 86400, 5, "ready"),
    ],
)
def test_a_loop_lasts_until_the_container_has_stayed_up_twice_as_long_and_a_minute(restarts, lasted, up, expected):
    pod = running(up=up, restarts=restarts, last=run(up + lasted, lasted))

    assert verdict(pod) == verdict(pod, steady=True) == expected
    assert health(pod).verdict == "ready"


@pytest.mark.parametrize(("age", "expected"), [(4 * 1800, "failing"), (30 * 86400, "ready")])
def test_long_runs_are_a_loop_only_if_the_pod_s_age_shows_them_to_be_the_rule(age, expected):
    pod = running(up=10, restarts=4, last=run(1810, 1800), metadata={"creationTimestamp": ago(age)})

    assert verdict(pod) == expected


@pytest.mark.parametrize(
    ("restarts", "age", "up", "expected"),
    [(6, 390, 10, "failing"), (6, 390, 60, "ready"), (1, 390, 10, "ready"), (6, 86400, 10, "ready")],
)
def test_a_loop_whose_last_run_the_kubelet_has_forgotten_shows_in_its_count(restarts, age, up, expected):
    pod = running(up=up, restarts=restarts, last=None, metadata={"creationTimestamp": ago(age)})

    assert verdict(pod) == verdict(pod, steady=True) == expected


def test_a_reboot_of_the_node_is_no_crash():
    assert verdict(running(up=5, restarts=2, last=run(100, 90, 255, "Unknown"))) == "ready"


def test_a_loop_is_stored_as_one_failure_through_all_its_states():
    last, backing_off = run(40, 20), {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}}
    moments = [
        ended(run(20, 20), restarts=1, last=last),
        ended(backing_off, restarts=1, last=last),
        ended({"waiting": {"reason": "ContainerCreating"}}, restarts=1, last=last),
        running(up=1, ready=False, restarts=2, last=last),
        running(up=19, restarts=2, last=last),
    ]

    (stored,) = {health(pod, steady=True, now=CLOCK_TIME) for pod in moments}

    assert (stored.reason, stored.message) == ("CrashLoopBackOff", 'Error, exit code 1: container "app" keeps crashing')
    assert {health(pod, now=CLOCK_TIME).reason for pod in moments} == {"CrashLoopBackOff"}


def test_a_command_that_cannot_start_has_one_reason_through_all_its_states():
    never_ran = run(0, 0, 128, "StartError", message="no such file")
    waits = ({"waiting": {"reason": reason}} for reason in ("RunContainerError", "CrashLoopBackOff"))
    moments = [ended(never_ran, restarts=0), *(ended(each, restarts=0, last=never_ran) for each in waits)]

    (said,) = {health(pod, now=CLOCK_TIME) for pod in moments}

    assert said.message.endswith("no such file")


def test_a_container_that_cannot_start_is_blamed_before_a_neighbour_that_crashes():
    pod = ended(run(3, 2), restarts=3, last=run(30, 2))
    unconfigured = {"waiting": {"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}}
    pod["status"]["containerStatuses"].append({"name": "proxy", "state": unconfigured})

    assert health(pod, now=CLOCK_TIME).message == 'container "proxy" cannot start: secret "db" not found'


@pytest.mark.parametrize("steady", [False, True])
def test_one_exit_is_no_failure(steady):
    assert verdict(ended(run(3, 2), restarts=0), steady=steady) == "progressing"
    assert verdict(running(up=1, ready=False, restarts=1, last=run(4, 2)), steady=steady) == "progressing"


def test_the_runtime_s_error_is_stored_at_once_and_the_program_s_text_is_not():
    never_ran = run(0, 0, 128, "StartError", message=f'task {"ab" * 32}: exec: "/app": no such file')
    wrote = run(3, 2, message="the password is hunter2")

    said = health(ended(never_ran, restarts=0), steady=True, now=CLOCK_TIME)

    assert said.failure.message.endswith('task <id>: exec: "/app": no such file')
    assert "hunter2" not in health(ended(wrote, restarts=3), steady=True, now=CLOCK_TIME).message


@pytest.mark.parametrize(
    ("probes", "started", "up", "expected"),
    [
        (READINESS, True, 120, "progressing"),
        (READINESS, True, 121, "failing"),
        ({"readinessProbe": {"grpc": {"port": 1}, "initialDelaySeconds": 300}}, True, 310, "progressing"),
        (STARTUP, False, 300, "progressing"),
        (STARTUP, False, 310, "failing"),
        (STARTUP | READINESS, True, 250, "progressing"),
        ({}, True, 9000, "progressing"),
    ],
)
def test_a_start_is_progressing_within_its_probes_budget(probes, started, up, expected):
    assert verdict(running(up=up, ready=False, container=probes, status={"started": started})) == expected


def test_a_probe_that_has_never_passed_is_named_with_what_it_asks():
    said = health(running(up=200, ready=False, container=READINESS), now=CLOCK_TIME.replace(tzinfo=None))

    assert said.message == 'container "app" has never passed its readiness probe (GET /healthz on port 8080)'


@pytest.mark.parametrize("phase", ["Running", "Failed"])
def test_a_sidecar_that_was_stopped_is_not_blamed_for_its_pod(phase):
    sidecar = {"name": "proxy", "restartPolicy": "Always"}
    pod = ended(run(9, 5, 3), restarts=0)
    pod["spec"] |= {"restartPolicy": "Never", "initContainers": [sidecar]}
    pod["status"] |= {"phase": phase, "initContainerStatuses": [{"name": "proxy", "state": run(9, 8, 143)}]}

    assert health(pod).message == 'Error, exit code 3: container "app" failed'


def test_a_container_that_keeps_a_finished_pod_alive_is_named():
    pod = ended(run(900, 5, 0, "Completed"), restarts=0)
    pod["spec"]["restartPolicy"] = "Never"
    proxy = {"name": "proxy", "ready": True, "state": {"running": {"startedAt": ago(900)}}}
    pod["status"]["containerStatuses"].append(proxy)

    said = health(pod, now=CLOCK_TIME)

    assert said.message == 'container "app" has completed, but container "proxy" is still running'


@pytest.mark.parametrize(("age", "expected"), [(30, "Pending"), (90, "NotScheduled")])
def test_a_pod_that_no_scheduler_touches_fails_after_a_minute(age, expected):
    pod = make("v1/Pod", "web", metadata={"creationTimestamp": ago(age)}, status={"phase": "Pending"})

    assert health(pod, now=CLOCK_TIME).reason == expected
