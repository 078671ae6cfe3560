import pytest

from tests.diagnose.objects import EARLIER, NOW, causes, condition, event, judge, make, pod, workload
from upwell.diagnose.walk.scope import OPERATOR

STARTING = pod("web", "starting")
CLOCK = event(make("v1/Pod", "other"), "Pulled", "this makes it now", type="Normal")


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
