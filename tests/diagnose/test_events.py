import pytest

from tests.diagnose.objects import (
    EARLIER,
    NOW,
    ago,
    causes,
    clock,
    condition,
    custom,
    event,
    judge,
    make,
    pod,
    workload,
)
from upwell.diagnose.diagnosis import top_of
from upwell.diagnose.walk.scope import OPERATOR, USER

STARTING = pod("web", "starting")
CLOCK = clock()


async def test_the_newest_warning_makes_a_waiting_object_fail():
    older = event(STARTING, "FailedAttachVolume", "in use", at=EARLIER)
    newer = event(STARTING, "FailedMount", "(combined from similar events): no such map")

    found = await judge(STARTING, newer, older)

    assert (found.verdict, found.terminal) == ("failing", False)
    assert (found.failure.reason, found.failure.message) == ("FailedMount", "no such map")


async def test_an_operator_s_walk_does_not_flap_between_warnings_that_take_turns():
    def taking_turns(mount_at, attach_at):
        mount = event(STARTING, "FailedMount", "no map", at=mount_at, firstTimestamp="2026-01-05T09:50:00Z")
        return mount, event(STARTING, "FailedAttachVolume", "in use", at=attach_at, firstTimestamp=EARLIER)

    one = await judge(STARTING, *taking_turns(NOW, EARLIER), scope=OPERATOR)
    other = await judge(STARTING, *taking_turns(EARLIER, NOW), scope=OPERATOR)

    assert one.failure == other.failure is not None


@pytest.mark.parametrize(
    "warning",
    [
        event(STARTING, "FailedMount", "about a namesake", uid="another"),
        event(STARTING, "FailedMount", "too old", at="2026-01-05T09:39:00Z"),
        event(STARTING, "Unhealthy", "only twice", count=2),
        event(STARTING, "FailedMount", "MountVolume.SetUp failed: failed to sync configmap cache: timed out"),
        event(STARTING, "DNSConfigForming", "the kubelet goes on"),
        event(STARTING, "FailedUpdate", "the object has been modified; please apply your changes and try again"),
    ],
    ids=lambda warning: warning["message"][:20],
)
async def test_a_warning_that_shows_no_present_fault_is_no_cause(warning):
    assert (await judge(STARTING, warning, CLOCK)).verdict == "progressing"


async def test_a_warning_from_before_the_last_progress_is_over():
    started = pod("web", "starting")
    started["status"]["conditions"] = [condition("PodReadyToStartContainers", True, at=NOW)]

    assert (await judge(started, event(started, "FailedMount", "x", at=EARLIER), CLOCK)).verdict == "progressing"


async def test_a_refused_creation_is_over_once_one_succeeds():
    owner = workload("StatefulSet", "db")
    refused = event(owner, "FailedCreate", "exceeded quota", at=EARLIER)

    assert causes(await judge(owner, refused, CLOCK)) == ["StatefulSet/db FailedCreate"]
    assert (await judge(owner, refused, event(owner, "SuccessfulCreate", "", type="Normal"))).verdict == "progressing"


async def test_the_newer_events_api_is_read_too():
    warning = make(
        "events.k8s.io/v1/Event",
        "web.1",
        regarding=event(STARTING, "", "")["involvedObject"],
        type="Warning",
        reason="Unhealthy",
        note="probe failed",
        eventTime="2026-01-05T08:00:00.000001Z",
        series={"count": 9, "lastObservedTime": NOW},
    )

    assert (await judge(STARTING, warning, CLOCK)).failure.message == "probe failed"


async def test_on_a_failing_object_a_warning_only_adds_what_is_news():
    crashing = pod("web", "crashing")
    probe = event(crashing, "Unhealthy", "Liveness probe failed: 500", count=9, at=EARLIER)

    found = await judge(crashing, probe, event(crashing, "BackOff", "Back-off restarting failed container"))

    assert found.failure.reason == "CrashLoopBackOff"
    assert found.failure.message.endswith("keeps crashing; Warning Unhealthy: Liveness probe failed: 500")


async def test_the_registry_s_answer_is_kept_though_it_came_just_before_the_pod_s_status():
    pulling = pod("web", "pulling")
    pulling["status"]["conditions"] = [condition("Initialized", True, at=NOW)]

    found = await judge(pulling, event(pulling, "Failed", 'Failed to pull image "app:1": denied', at=EARLIER))

    assert found.failure.message.endswith("denied")


@pytest.mark.parametrize("scope", [USER, OPERATOR])
async def test_the_specific_error_is_chosen_over_a_time_out(scope):
    vague = "Unable to attach or mount volumes: unmounted volumes=[v]: timed out waiting for the condition"
    events = (
        event(STARTING, "FailedMount", vague, firstTimestamp=ago(600)),
        event(STARTING, "FailedAttachVolume", "Multi-Attach error for volume v", at=ago(200)),
    )

    assert (await judge(STARTING, *events, scope=scope)).failure.reason == "FailedAttachVolume"


@pytest.mark.parametrize(("created", "verdict"), [(2, "progressing"), (1, "failing")])
async def test_a_refusal_in_the_second_of_a_creation_is_over_only_if_no_pod_is_lacking(created, verdict):
    owner = workload("StatefulSet", "db", wanted=2, status={"replicas": created})
    events = event(owner, "FailedCreate", "exceeded quota"), event(owner, "SuccessfulCreate", "", type="Normal")

    assert (await judge(owner, *events)).verdict == verdict


async def test_a_warning_from_before_a_failure_began_is_not_quoted_with_it():
    silent = condition("Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting", at=ago(60))
    node = make("v1/Node", "n1", namespace=None, status={"conditions": [silent]})

    found = await judge(node, event(node, "OldCgroups", "consider upgrading", at=ago(300)), CLOCK)

    assert found.failure.message == "Kubelet stopped posting"


@pytest.mark.parametrize(("seen", "is_shown"), [(60, False), (10, True)])
async def test_a_warning_from_before_the_present_reason_adds_nothing(seen, is_shown):
    site = custom("Site", "blog", "failing")
    warnings = event(site, "ReconcileError", "the disk is full", firstTimestamp=ago(30))

    found = await judge(site, warnings, event(site, "SlowMirror", "the mirror is slow", at=ago(seen)))

    assert bool(top_of(found).warnings) == is_shown
