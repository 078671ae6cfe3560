"""Events: which Warnings about an object still hold."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from upwell.objects.fields import Object, count_at, map_at, maps_at, text_at, time_at

MAX_AGE = timedelta(minutes=20)

_MIN_PROBE_FAILURES = 3
# The kubelet warns of these and goes on, so they explain a failure but make none.
_ADVISORY = frozenset({"DNSConfigForming", "FailedToRetrieveImagePullSecret", "MissingClusterDNS"})
_LOST_RACE = "the object has been modified; please apply your changes"
_RESTATEMENT = re.compile(r"Error: \w+|Back-off .*", re.DOTALL)
_NEVER = datetime.min.replace(tzinfo=UTC)


class Alarm(NamedTuple):
    """A Warning Event that still holds."""

    reason: str
    message: str
    first_seen: datetime
    last_seen: datetime

    @property
    def is_failure(self) -> bool:
        """Whether this makes a failing object of a progressing one."""
        return self.reason not in _ADVISORY

    @property
    def is_restatement(self) -> bool:
        """Whether this only repeats a container's state."""
        return _RESTATEMENT.fullmatch(self.message) is not None


class EventIndex:
    """Finds Events by their object: by uid, since a StatefulSet's pods reuse names, and by name if there is none."""

    def __init__(self, events: Iterable[Object]) -> None:
        self._by_name: dict[tuple[str, str, str], list[Object]] = {}
        for event in events:
            about = _subject(event)
            key = text_at(about, "kind"), text_at(about, "namespace"), text_at(about, "name")
            self._by_name.setdefault(key, []).append(event)

    def about(self, obj: Object) -> list[Object]:
        """Return the Events about `obj`."""
        metadata = map_at(obj, "metadata")
        name, uid = text_at(metadata, "name"), text_at(metadata, "uid")
        events = self._by_name.get((text_at(obj, "kind"), text_at(metadata, "namespace"), name), ())
        # The kubelet gives its node's name as the uid.
        return [event for event in events if not uid or text_at(_subject(event), "uid") in (uid, "", name)]


def last_seen(event: Object) -> datetime:
    """Return when `event` last happened, in either API's shape."""
    return (
        time_at(event, "series", "lastObservedTime")
        or time_at(event, "lastTimestamp")
        or time_at(event, "deprecatedLastTimestamp")
        or time_at(event, "eventTime")
        or time_at(event, "metadata", "creationTimestamp")
        or _NEVER
    )


def current_alarms(obj: Object, events: Sequence[Object], now: datetime | None) -> list[Alarm]:
    """Return the Warnings among the `events` of `obj` that still hold, the newest first."""
    warnings = [event for event in events if event.get("type") == "Warning"]
    if not warnings or now is None:
        return []
    since = _last_progress(obj)
    created = max((last_seen(each) for each in events if each.get("reason") == "SuccessfulCreate"), default=_NEVER)
    alarms = []
    for event in warnings:
        alarm = _alarm(event)
        fresh = now - alarm.last_seen <= MAX_AGE and (alarm.last_seen >= since or _explains_pull(alarm, obj))
        if fresh and not _is_over(alarm, obj, created) and not _is_noise(alarm, event):
            alarms.append(alarm)
    # Times are in whole seconds, so ties are common, and must not depend on the order of the input.
    return sorted(alarms, key=lambda alarm: (alarm.last_seen, alarm.first_seen, alarm.message), reverse=True)


def _subject(event: Object) -> Object:
    return map_at(event, "involvedObject") or map_at(event, "regarding")


def _alarm(event: Object) -> Alarm:
    message = (text_at(event, "message") or text_at(event, "note")).removeprefix("(combined from similar events): ")
    last = last_seen(event)
    first = (
        time_at(event, "firstTimestamp") or time_at(event, "deprecatedFirstTimestamp") or time_at(event, "eventTime")
    )
    return Alarm(text_at(event, "reason") or "Warning", message.strip(), first or last, last)


def _last_progress(obj: Object) -> datetime:
    conditions = maps_at(obj, "status", "conditions")
    times = (time_at(each, "lastTransitionTime") for each in conditions if each.get("status") in ("True", True))
    return max(filter(None, times), default=_NEVER)


def _explains_pull(alarm: Alarm, pod: Object) -> bool:
    """An older kubelet gives the registry's answer only in an Event, which it sends before it updates the pod."""
    containers = maps_at(pod, "status", "initContainerStatuses") + maps_at(pod, "status", "containerStatuses")
    stuck = (each for each in containers if text_at(each, "state", "waiting", "reason") == "ImagePullBackOff")
    return any(alarm.message.startswith(f'Failed to pull image "{text_at(each, "image")}"') for each in stuck)


def _is_over(alarm: Alarm, obj: Object, last_created: datetime) -> bool:
    if alarm.reason == "FailedScheduling":
        return bool(text_at(obj, "spec", "nodeName"))
    return alarm.reason == "FailedCreate" and last_created > alarm.last_seen


def _is_noise(alarm: Alarm, event: Object) -> bool:
    if alarm.reason == "Unhealthy":
        times = max(count_at(event, "count"), count_at(event, "series", "count"), count_at(event, "deprecatedCount"))
        return times < _MIN_PROBE_FAILURES
    return _LOST_RACE in alarm.message
