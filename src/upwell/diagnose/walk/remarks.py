"""What a walk can tell about an object that the object does not say itself."""

from collections.abc import Sequence

from upwell.diagnose.edges.owners import STATEFUL_SET
from upwell.diagnose.edges.references import claims_of
from upwell.diagnose.finding import Finding
from upwell.diagnose.walk.events import Alarm, last_seen
from upwell.diagnose.walk.ranking import masked
from upwell.objects.fields import Object, group_kind, maps_at, text_at
from upwell.status.text import legal_reason, mask_volatile


def apply_alarms(finding: Finding, alarms: Sequence[Alarm], *, steady: bool) -> None:
    """Let a current Warning make a waiting object fail. To any other it only adds detail."""
    failures = [alarm for alarm in alarms if alarm.is_failure]
    if failures and finding.verdict in ("progressing", "unknown"):
        # Two Warnings that take turns would make the newest one flap; the one that began first stays.
        alarm = min(failures, key=lambda each: (each.first_seen, each.message)) if steady else failures[0]
        finding.verdict, finding.reason = "failing", legal_reason(alarm.reason)
        finding.message = mask_volatile(alarm.message) if steady else alarm.message
    elif not steady and (news := next((each for each in alarms if _is_news(each, finding)), None)):
        finding.notes.append(f"Warning {news.reason}: {news.message}")


def _is_news(alarm: Alarm, finding: Finding) -> bool:
    if alarm.is_restatement or alarm.reason in (finding.reason, "FailedScheduling"):
        return False
    # Controllers wrap one error in different words for a condition and an Event, but the end stays.
    ending = alarm.message[-60:]
    return ending not in finding.message and masked(ending, finding) not in masked(finding.message, finding)


def blocks_update(pod: Finding) -> bool:
    """Whether `pod` fails at a revision that its StatefulSet has left: the controller never replaces such a pod."""
    if not pod.parent or pod.verdict != "failing" or group_kind(pod.parent.obj) != STATEFUL_SET:
        return False
    revision = text_at(pod.obj, "metadata", "labels", "controller-revision-hash")
    wanted = text_at(pod.parent.obj, "status", "updateRevision")
    return bool(revision and wanted) and revision != wanted


def note_blocked_update(pod: Finding) -> None:
    """Say so if a newer revision waits behind `pod`."""
    if blocks_update(pod):
        pod.notes.append(f"the StatefulSet's newer revision is waiting behind this pod: delete pod {pod.object.name}")


def note_binding(claim: Finding, events: Sequence[Object]) -> None:
    """Say what a pending claim waits for: a provisioner, a pod or a class. Only Normal Events tell."""
    newest = max((event for event in events if event.get("type") == "Normal"), key=last_seen, default=None)
    if claim.verdict == "progressing" and (message := text_at(newest, "message") or text_at(newest, "note")):
        claim.notes.append(message)


def note_claim_users(claim: Finding, pods: Sequence[Object]) -> None:
    """Name the pods that keep a deleted claim from going."""
    users = sorted(text_at(pod, "metadata", "name") for pod in pods if claim.object.name in claims_of(pod))
    if users:
        more = f" and {len(users) - 1} more" if len(users) > 1 else ""
        claim.notes.append(f"it stays for as long as pod {users[0]}{more} mounts it")


def explain_namespace(namespace: Finding) -> None:
    """Give a terminating namespace, in which nothing was found, the words of its own conditions."""
    holding = [each for each in maps_at(namespace.obj, "status", "conditions") if each.get("status") in ("True", True)]
    holding.sort(key=lambda each: not text_at(each, "type").endswith("Failure"))
    if holding:
        namespace.reason = legal_reason(text_at(holding[0], "type"))
        namespace.message = "; ".join(text_at(each, "message") or text_at(each, "reason") for each in holding)
