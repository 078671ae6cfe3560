"""What an object's Events add to its verdict."""

from collections.abc import Sequence

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.alarms import Alarm, current_alarms, most_telling
from upwell.diagnose.evidence.onset import stated_onset
from upwell.diagnose.finding import Finding
from upwell.diagnose.masking import masked
from upwell.healthcheck import follows_contract
from upwell.healthcheck.constructors import joined
from upwell.healthcheck.verdict import Container, Flag
from upwell.objects.fields import NEVER, Object
from upwell.status.text import legal_reason


async def events_about(walk: Walk, finding: Finding, **fields: str) -> list[Object]:
    """Return the Events about `finding` whose `type` or `reason` is as given."""
    selector = ",".join(f"{key}={value}" for key, value in fields.items())
    if fields.get("type") != "Warning":
        selector += f",involvedObject.kind={finding.object.kind}"  # Normal Events are many.
    events = (await walk.reader.events(finding.object.namespace or "default", selector)).about(finding.obj)
    return [event for event in events if all(event.get(key) == value for key, value in fields.items())]


async def _warnings(walk: Walk, finding: Finding) -> list[Object]:
    events = await events_about(walk, finding, type="Warning")
    if any(event.get("reason") == "FailedCreate" for event in events):
        events += await events_about(walk, finding, reason="SuccessfulCreate")
    return events


async def _explain(walk: Walk, finding: Finding) -> None:
    _take_cause(walk, finding, await _warnings(walk, finding))


async def _explain_or_add_detail(walk: Walk, finding: Finding) -> None:
    events = await _warnings(walk, finding)
    if _take_cause(walk, finding, events):
        return
    if finding.reason == "ContainersNotReady" and (alarm := _probe_failure(walk, finding, events)):
        # Any start has these, so they change no verdict. But they are all that tells why this one is slow.
        finding.message = joined(finding.message, walk.wording.aside(alarm.message))
    if Flag.RESTARTS in finding.flags:
        finding.since = min((Alarm.of(e).first_seen for e in events if e.get("reason") == "BackOff"), default=None)
    alarms = current_alarms(finding.obj, events, walk.reader.now)
    # A condition keeps its time when only its reason changes, so the Event with that reason tells better.
    began = min((each.first_seen for each in alarms if each.reason == finding.reason), default=NEVER)
    details = (each for each in alarms if each.last_seen >= began and _adds_detail(each, finding))
    if detail := most_telling(details, walk.wording):
        finding.warnings.append(f"Warning {detail.reason}: {detail.message}")


def _take_cause(walk: Walk, finding: Finding, events: Sequence[Object]) -> bool:
    """Let a current Warning make a waiting object fail, or quote a failing probe. Return whether it was either."""
    if Flag.PROBE_FAILS in finding.flags:
        # The pod's status shows that the probe still fails, so an Event of any age gives its text.
        if failure := _probe_failure(walk, finding, events):
            finding.message += f": {walk.wording.quote(failure.message)}"
        return True
    alarms = current_alarms(finding.obj, events, walk.reader.now) if _waits(finding) else []
    if alarm := most_telling((each for each in alarms if each.is_failure), walk.wording):
        finding.revise("failing", legal_reason(alarm.reason), walk.wording.quote(alarm.message))
        finding.since = alarm.first_seen
        if alarm.probe and alarm.container:
            finding.container = Container(alarm.container)
    return alarm is not None


def _probe_failure(walk: Walk, pod: Finding, events: Sequence[Object]) -> Alarm | None:
    name = pod.container.name if pod.container else ""
    own = (alarm for event in events if (alarm := Alarm.of(event)).container in ("", name))
    return walk.wording.typical(each for each in own if each.probe in ("readiness", "startup"))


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


WARNINGS_OF_WAITING = Edge(lambda each: _waits(each) or Flag.PROBE_FAILS in each.flags, one_by_one(_explain))
WARNINGS = Edge(_is_unready, one_by_one(_explain_or_add_detail))
