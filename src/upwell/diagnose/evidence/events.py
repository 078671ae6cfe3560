"""Events: which Warnings about an object still hold."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.masking import masked
from upwell.diagnose.sources.events import NEVER, last_seen
from upwell.healthcheck import follows_contract
from upwell.objects.fields import Object, count_at, maps_at, text_at, time_at
from upwell.status.text import legal_reason, mask_volatile

MAX_AGE = timedelta(minutes=20)

_MIN_PROBE_FAILURES = 3
# The kubelet warns of these and goes on, so they explain a failure but make none.
_ADVISORY = frozenset({"DNSConfigForming", "FailedToRetrieveImagePullSecret", "MissingClusterDNS"})
_LOST_RACE = "the object has been modified; please apply your changes"
_RESTATEMENT = re.compile(r"Error: \w+|Back-off .*", re.DOTALL)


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


async def events_about(walk: Walk, finding: Finding, fields: str) -> list[Object]:
    """Return the Events about `finding` that match a field selector, and maybe others about it."""
    return (await walk.reader.events(finding.object.namespace or "default", fields)).about(finding.obj)


async def _read_warnings(walk: Walk, finding: Finding) -> None:
    """Let a current Warning make a waiting object fail. To any other it only adds detail."""
    events = await events_about(walk, finding, "type=Warning")
    if any(event.get("reason") == "FailedCreate" for event in events):
        fields = f"reason=SuccessfulCreate,involvedObject.kind={finding.object.kind}"
        events += [each for each in await events_about(walk, finding, fields) if each.get("type") == "Normal"]
    alarms = current_alarms(finding.obj, events, walk.reader.now)
    failures = [alarm for alarm in alarms if alarm.is_failure]
    if failures and _waits(finding):
        # Two Warnings that take turns would make the newest one flap; the one that began first stays.
        alarm = min(failures, key=lambda each: (each.first_seen, each.message)) if walk.steady else failures[0]
        message = mask_volatile(alarm.message) if walk.steady else alarm.message
        finding.revise("failing", legal_reason(alarm.reason), message)
    elif not walk.steady and (detail := next((each for each in alarms if _adds_detail(each, finding)), None)):
        finding.warnings.append(f"Warning {detail.reason}: {detail.message}")


async def _note_binding(walk: Walk, claim: Finding) -> None:
    """Say what a pending claim waits for: a provisioner, a pod or a class. Only Normal Events tell."""
    events = await events_about(walk, claim, "type=Normal,involvedObject.kind=PersistentVolumeClaim")
    newest = max((event for event in events if event.get("type") == "Normal"), key=last_seen, default=None)
    if message := text_at(newest, "message") or text_at(newest, "note"):
        claim.notes.append(message)


def _adds_detail(alarm: Alarm, finding: Finding) -> bool:
    if alarm.is_restatement or alarm.reason in (finding.reason, "FailedScheduling"):
        return False
    # Controllers wrap one error in different words for a condition and an Event, but the end stays.
    ending = alarm.message[-60:]
    return ending not in finding.message and masked(ending, finding) not in masked(finding.message, finding)


def _waits(finding: Finding) -> bool:
    return finding.verdict in ("progressing", "unknown") and not follows_contract(finding.obj)


def _is_unready(finding: Finding) -> bool:
    # The Events of a Namespace are in another, which a dump of this one rightly lacks.
    return finding.verdict != "ready" and not follows_contract(finding.obj) and finding.kind != ("", "Namespace")


def current_alarms(obj: Object, events: Sequence[Object], now: datetime | None) -> list[Alarm]:
    """Return the Warnings among the `events` of `obj` that still hold, the newest first."""
    warnings = [event for event in events if event.get("type") == "Warning"]
    if not warnings or now is None:
        return []
    since = _last_progress(obj)
    created = max((last_seen(each) for each in events if each.get("reason") == "SuccessfulCreate"), default=NEVER)
    alarms = []
    for event in warnings:
        alarm = _alarm(event)
        fresh = now - alarm.last_seen <= MAX_AGE and (alarm.last_seen >= since or _explains_pull(alarm, obj))
        if fresh and not _is_over(alarm, obj, created) and not _is_noise(alarm, event):
            alarms.append(alarm)
    # Times are in whole seconds, so ties are common, and must not depend on the order of the input.
    return sorted(alarms, key=lambda alarm: (alarm.last_seen, alarm.first_seen, alarm.message), reverse=True)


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
    return max(filter(None, times), default=NEVER)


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


WARNINGS_OF_WAITING = Edge(_waits, one_by_one(_read_warnings))
WARNINGS = Edge(_is_unready, one_by_one(_read_warnings))
CLAIM_BINDING = Edge(
    lambda finding: finding.kind == ("", "PersistentVolumeClaim") and finding.verdict == "progressing",
    one_by_one(_note_binding),
)
