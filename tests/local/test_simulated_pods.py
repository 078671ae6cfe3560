"""The simulator's states, on a clock of our own."""

from datetime import UTC, datetime, timedelta

import pytest

from upwell import health
from upwell.local.pods import Behaviour, next_change, next_status

START = datetime(2026, 1, 5, tzinfo=UTC)


def new_pod(policy="Always", **container):
    metadata = {"name": "web", "namespace": "shop", "uid": "1"}
    spec = {"restartPolicy": policy, "containers": [{"name": "app", "image": "web:1", **container}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {}}


def crashing(pod, steps):
    """Yield `pod` and the time, at each change of its crash loop."""
    now = START
    for _ in range(steps):
        pod["status"] = next_status(pod, lambda _: Behaviour.CRASH, now)
        assert next_status(pod, lambda _: Behaviour.CRASH, now) == pod["status"]
        yield pod, now
        now = next_change(pod["status"], lambda _: Behaviour.CRASH)


@pytest.mark.parametrize("policy", ["Always", "OnFailure"])
def test_a_crashing_container_is_ready_for_a_moment_between_back_offs_and_failing_throughout(policy):
    seen, failures = [], set()
    for pod, now in crashing(new_pod(policy), 6):
        (container,) = pod["status"]["containerStatuses"]
        seen.append(((now - START).seconds, *container["state"], container["restartCount"], container["ready"]))
        failures.add((pod["status"]["phase"], health(pod, steady=True, now=now).failure))

    assert seen == [
        (0, "waiting", 1, False),
        (10, "running", 2, True),
        (12, "terminated", 2, False),
        (13, "waiting", 2, False),
        (32, "running", 3, True),
        (34, "terminated", 3, False),
    ]
    ((phase, failure),) = failures
    assert (phase, failure.reason) == ("Running", "CrashLoopBackOff")


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_a_healed_container_counts_as_having_stayed_up(steps):
    *_, (pod, now) = crashing(new_pod(), steps)

    pod["status"] = next_status(pod, lambda _: Behaviour.HEALTHY, now)

    assert health(pod, now=now).verdict == "ready"
    assert next_status(pod, lambda _: Behaviour.HEALTHY, now + timedelta(minutes=1)) == pod["status"]
