"""Which Warning Events about an object still hold, and which of them says most. Pure."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from upwell.diagnose.sources.events import last_seen, subject_of
from upwell.diagnose.wording import Wording
from upwell.healthcheck.builtin.containers import READINESS_BUDGET, containers_of
from upwell.objects.fields import NEVER, Object, count_at, group_kind, int_at, maps_at, text_at, time_at

MAX_AGE = timedelta(minutes=20)
MIN_PROBE_FAILURES = 3

# The kubelet warns of these and goes on, so they explain a failure but make none.
_ADVISORY = frozenset({"DNSConfigForming", "FailedToRetrieveImagePullSecret", "MissingClusterDNS", "ProbeWarning"})
_SAID_ONCE = "Multi-Attach error"  # The controller does not repeat it, however long it lasts.
_LOST_RACE = "the object has been modified; please apply your changes"
# A busy kubelet says these of pods that start a moment later.
_PASSING = re.compile(r"failed to sync \w+ cache|object \S+ not registered")
_PASSING_TIME = timedelta(minutes=1)
_RESTATEMENT = re.compile(r"Error: \w+|Back-off .*", re.DOTALL)
_TIME_OUT = re.compile(r"(timed out waiting for the condition|context deadline exceeded)\W*$")
_CONTAINER = re.compile(r"\{(.+)\}")


class Alarm(NamedTuple):
    """An Event, in one shape. `container` is empty unless it is about one."""

    reason: str
    message: str
    first_seen: datetime
    last_seen: datetime
    times: int
    container: str

    @classmethod
    def of(cls, event: Object) -> Self:
        """Return what `event` says, in either API's shape."""
        message = (text_at(event, "message") or text_at(event, "note")).removeprefix("(combined from similar events): ")
        last = last_seen(event)
        firsts = (time_at(event, key) for key in ("firstTimestamp", "deprecatedFirstTimestamp", "eventTime"))
        times = max(count_at(event, "count"), count_at(event, "series", "count"), count_at(event, "deprecatedCount"), 1)
        container = _CONTAINER.search(text_at(subject_of(event), "fieldPath"))
        first = next(filter(None, firsts), last)
        reason = text_at(event, "reason") or "Warning"
        return cls(reason, message.strip(), first, last, times, container[1] if container else "")

    @property
    def is_failure(self) -> bool:
        """Whether this makes a failing object of a progressing one."""
        return self.reason not in _ADVISORY

    @property
    def is_restatement(self) -> bool:
        """Whether this only repeats a container's state."""
        return _RESTATEMENT.fullmatch(self.message) is not None

    @property
    def is_noise(self) -> bool:
        """Whether healthy objects get this too."""
        if _PASSING.search(self.message):
            return self.last_seen - self.first_seen < _PASSING_TIME
        return _LOST_RACE in self.message

    @property
    def probe(self) -> str:
        """`liveness`, `readiness` or `startup`, if this is a probe's failure."""
        word = self.message.partition(" probe ")[0].lower()
        return word if self.reason == "Unhealthy" and word in ("liveness", "readiness", "startup") else ""


def most_telling(alarms: Iterable[Alarm], wording: Wording) -> Alarm | None:
    """Return a specific error before a bare time-out, and of equal ones that which `wording` prefers."""

    def vagueness(alarm: Alarm) -> tuple[bool, bool]:
        return alarm.is_restatement, _TIME_OUT.search(alarm.message) is not None

    return min(wording.in_order(alarms), key=vagueness, default=None)


def current_alarms(obj: Object, events: Sequence[Object], now: datetime | None) -> list[Alarm]:
    """Return the Warnings among the `events` of `obj` that still hold."""
    alarms = [Alarm.of(event) for event in events if event.get("type") == "Warning"]
    if not alarms or now is None:
        return []
    since = _last_progress(obj)
    created = max((last_seen(each) for each in events if each.get("reason") == "SuccessfulCreate"), default=NEVER)
    return [
        alarm
        for alarm in alarms
        if (now - alarm.last_seen <= MAX_AGE or alarm.message.startswith(_SAID_ONCE))
        and (alarm.last_seen >= since or _explains_pull(alarm, obj))
        and not (alarm.is_noise or _is_over(alarm, obj, created) or _is_part_of_a_start(alarm, obj, now))
    ]


def _last_progress(obj: Object) -> datetime:
    conditions = maps_at(obj, "status", "conditions")
    times = (time_at(each, "lastTransitionTime") for each in conditions if each.get("status") in ("True", True))
    return max(filter(None, times), default=NEVER)


def _explains_pull(alarm: Alarm, pod: Object) -> bool:
    """An older kubelet gives the registry's answer only in an Event, which it sends before it updates the pod."""
    containers = maps_at(pod, "status", "initContainerStatuses") + maps_at(pod, "status", "containerStatuses")
    stuck = (each for each in containers if text_at(each, "state", "waiting", "reason") == "ImagePullBackOff")
    return any(alarm.message.startswith(f'Failed to pull image "{text_at(each, "image")}"') for each in stuck)


def _is_over(alarm: Alarm, obj: Object, last_created: datetime) -> bool:
    if alarm.reason == "FailedScheduling":
        return bool(text_at(obj, "spec", "nodeName"))
    if alarm.reason == "FailedCreate":
        return last_created > alarm.last_seen or (last_created == alarm.last_seen and _has_all_pods(obj))
    if group_kind(obj) != ("", "Pod"):
        return False
    # What kept a container from starting is over once it has started.
    containers = [each for each in containers_of(obj) if alarm.container in ("", each.name)]
    starts = [each.started_at for each in containers]
    starts += [time_at(each.ended, "finishedAt") for each in containers if each.is_init and each.is_ready]
    return any(start and start > alarm.last_seen for start in starts)


def _has_all_pods(owner: Object) -> bool:
    if (wanted := int_at(owner, "status", "desiredNumberScheduled")) is not None:
        return count_at(owner, "status", "currentNumberScheduled") >= wanted
    if group_kind(owner) == ("batch", "Job"):
        return count_at(owner, "status", "active") >= count_at(owner, "spec", "parallelism", default=1)
    return count_at(owner, "status", "replicas") >= count_at(owner, "spec", "replicas", default=1)


def _is_part_of_a_start(alarm: Alarm, pod: Object, now: datetime) -> bool:
    if alarm.reason != "Unhealthy":
        return False
    if alarm.times < MIN_PROBE_FAILURES:
        return True
    containers = [each for each in containers_of(pod) if alarm.container in ("", each.name)]
    for each in containers:
        if alarm.probe == "startup" and each.started_at and each.awaited_probe != "startup":
            return bool(each.spec.get("startupProbe"))  # It has passed since.
        if each.is_starting(now):
            # Readiness is first probed when the startup probe has passed, which only this Event shows.
            is_overdue = alarm.probe == "readiness" and now - alarm.first_seen > READINESS_BUDGET
            return not (is_overdue and each.spec.get("startupProbe") and not each.restarts)
    # A container that is ready has passed since, and one that has ended once is about to start again.
    return bool(containers) and all(each.is_ready or (each.ended and not each.restarts) for each in containers)
