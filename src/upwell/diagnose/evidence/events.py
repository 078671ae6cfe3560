"""What an object's Events add to its verdict."""

from collections.abc import Sequence

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.alarms import Alarm, current_alarms, most_telling
from upwell.diagnose.evidence.onset import stated_onset
from upwell.diagnose.finding import Finding
from upwell.diagnose.masking import masked
from upwell.healthcheck import follows_contract
from upwell.healthcheck.verdict import Container, Flag
from upwell.objects.fields import Object
from upwell.status.text import legal_reason, mask_volatile


async def events_about(walk: Walk, finding: Finding, **fields: str) -> list[Object]:
    """Return the Events about `finding` whose `type` or `reason` is as given."""
    selector = ",".join(f"{key}={value}" for key, value in fields.items())
    if fields.get("type") != "Warning":
        selector += f",involvedObject.kind={finding.object.kind}"  # Normal Events are many.
    events = (await walk.reader.events(finding.object.namespace or "default", selector)).about(finding.obj)
    return [event for event in events if all(event.get(key) == value for key, value in fields.items())]


def quoted(walk: Walk, alarm: Alarm) -> str:
    """Return the message of `alarm`, as this walk may give it."""
    return mask_volatile(alarm.message) if walk.steady else alarm.message


async def _read_warnings(walk: Walk, finding: Finding) -> None:
    """Let a current Warning make a waiting object fail. To any other it only adds detail."""
    events = await events_about(walk, finding, type="Warning")
    if any(event.get("reason") == "FailedCreate" for event in events):
        events += await events_about(walk, finding, reason="SuccessfulCreate")
    alarms = current_alarms(finding.obj, events, walk.reader.now)
    if Flag.PROBE_FAILS in finding.flags:
        _quote_probe(walk, finding, [Alarm.of(event) for event in events])
    elif _waits(finding) and (alarm := most_telling((each for each in alarms if each.is_failure), steady=walk.steady)):
        finding.revise("failing", legal_reason(alarm.reason), quoted(walk, alarm))
        finding.since = alarm.first_seen
        if alarm.probe and alarm.container:
            finding.container = Container(alarm.container)
    elif not walk.steady:
        if Flag.RESTARTS in finding.flags:
            finding.since = min((Alarm.of(e).first_seen for e in events if e.get("reason") == "BackOff"), default=None)
        if detail := most_telling((each for each in alarms if _adds_detail(each, finding)), steady=False):
            finding.warnings.append(f"Warning {detail.reason}: {detail.message}")


def _quote_probe(walk: Walk, pod: Finding, alarms: Sequence[Alarm]) -> None:
    """The pod's status shows that the probe still fails, so an Event of any age gives its text."""
    name = pod.container.name if pod.container else ""
    own = [each for each in alarms if each.probe in ("readiness", "startup") and each.container in ("", name)]
    # The first failures of a probe are those of any start, such as a refused connection.
    if alarm := max(own, key=lambda each: (each.last_seen, each.times, each.message), default=None):
        alarm = max(own, key=lambda each: (each.times, each.message)) if walk.steady else alarm
        pod.message += f": {quoted(walk, alarm)}"


def _adds_detail(alarm: Alarm, finding: Finding) -> bool:
    if alarm.is_restatement or alarm.reason in (finding.reason, "FailedScheduling"):
        return False
    if finding.container:
        # A container that has run is past its mounts, and one that has died fails its readiness probe as a result.
        is_about_it = alarm.container == finding.container.name or (not alarm.container and alarm.reason == "Unhealthy")
        if not is_about_it or alarm.probe == "readiness":
            return False
    elif finding.kind != ("", "Pod") and (began := stated_onset(finding)) and alarm.last_seen < began:
        return False
    # Controllers wrap one error in different words for a condition and an Event, but the end stays.
    ending = alarm.message.removeprefix("Error: ")[-60:]
    return ending not in finding.message and masked(ending, finding) not in masked(finding.message, finding)


def _waits(finding: Finding) -> bool:
    # Whatever explains a derived verdict is below the object, so its own Warnings are symptoms or unrelated.
    is_explained = Flag.WARMING_UP in finding.flags or Flag.DERIVED in finding.flags
    return finding.verdict in ("progressing", "unknown") and not is_explained and not follows_contract(finding.obj)


def _is_unready(finding: Finding) -> bool:
    # The Events of a Namespace are in another, which a dump of this one rightly lacks.
    return finding.verdict != "ready" and not follows_contract(finding.obj) and finding.kind != ("", "Namespace")


WARNINGS_OF_WAITING = Edge(lambda each: _waits(each) or Flag.PROBE_FAILS in each.flags, one_by_one(_read_warnings))
WARNINGS = Edge(_is_unready, one_by_one(_read_warnings))
