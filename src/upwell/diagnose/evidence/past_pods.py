"""Pods that are gone or replaced, and still explain their owner: a failed Job's, and those of an eviction loop."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.alarms import Alarm, most_telling
from upwell.diagnose.evidence.events import events_about
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.events import last_seen, subject_of
from upwell.diagnose.sources.owners import JOB, POD_REPLACERS
from upwell.healthcheck.signals import signal
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import NEVER, Object, count_at, created_at, group_kind, text_at, time_at
from upwell.status.cause import ObjectRef
from upwell.status.text import legal_reason

_CREATED = re.compile(r"Created pod: (\S+)")
# The kubelet evicts a pod for its own limit on local storage, and so will evict every one like it.
_OWN_LIMIT = re.compile(r"exceed(s|ed) .*limit")
_WINDOW = timedelta(hours=1)
_SHORT_LIFE = timedelta(minutes=10)
_MIN_QUIET = timedelta(minutes=5)  # The kubelet measures a pod's storage only every minute or two.


class Eviction(NamedTuple):
    """One eviction of a pod. `life` is None if only an Event is left of the pod."""

    at: datetime
    pod: str
    message: str
    life: timedelta | None


async def eviction_loop(walk: Walk, owner: Object, pods: Sequence[Object]) -> Eviction | None:
    """Return the last eviction among the pods of `owner`, if they keep being evicted and none has yet stayed."""
    now = walk.reader.now
    wanted = count_at(owner, "status", "desiredNumberScheduled", default=count_at(owner, "spec", "replicas", default=1))
    if not now or not wanted:
        return None
    evictions = [_eviction(pod, message) for pod in pods if (message := await _why_evicted(walk, pod)) is not None]
    is_replacing = evictions or len(pods) < wanted or any(now - created_at(pod) < _SHORT_LIFE for pod in pods)
    if is_replacing and group_kind(owner) in (("apps", "StatefulSet"), ("apps", "DaemonSet")):
        recalled = await _evictions_in_events(walk, owner)  # These two delete an evicted pod at once.
        evictions = recalled if len(recalled) > wanted else evictions
    recent = sorted((each for each in evictions if now - each.at <= _WINDOW), key=lambda each: each[:2])
    if not recent:
        return None
    last = recent[-1]
    repeats = len(recent) > wanted  # So replacements were evicted too.
    is_bound_to = _OWN_LIMIT.search(last.message) and last.life is not None and last.life <= _SHORT_LIFE
    cycle = last.life or last.at - recent[-min(len(recent), 2)].at
    return last if (repeats or is_bound_to) and now - last.at < max(2 * cycle, _MIN_QUIET) else None


async def _why_evicted(walk: Walk, pod: Object) -> str | None:
    if text_at(pod, "status", "reason") == "Evicted":
        return text_at(pod, "status", "message").strip()
    if text_at(pod, "status", "phase") not in ("Succeeded", "Failed"):
        return None
    # The kubelet can lose the reason, as when the program exits with 0 on SIGTERM. Then only its Event tells.
    warnings = await walk.reader.events(text_at(pod, "metadata", "namespace"), "type=Warning")
    return next((Alarm.of(event).message for event in warnings.about(pod) if event.get("reason") == "Evicted"), None)


def _eviction(pod: Object, message: str) -> Eviction:
    ended = (time_at(signal(pod, type).raw, "lastTransitionTime") for type in ("DisruptionTarget", "Ready"))
    at = max([created_at(pod), *filter(None, ended)])
    return Eviction(at, text_at(pod, "metadata", "name"), message, at - created_at(pod))


async def _evictions_in_events(walk: Walk, owner: Object) -> list[Eviction]:
    namespace, name = text_at(owner, "metadata", "namespace"), text_at(owner, "metadata", "name")
    own = re.compile(re.escape(name) + (r"-\d+" if owner.get("kind") == "StatefulSet" else r"-[a-z0-9]{5}"))
    events = (await walk.reader.events(namespace, "type=Warning")).with_reason(namespace, "Evicted")
    found = (Eviction(last_seen(e), text_at(subject_of(e), "name"), Alarm.of(e).message, None) for e in events)
    return [each for each in found if own.fullmatch(each.pod) and each.at >= created_at(owner)]


async def _blame_evictions(walk: Walk, owner: Finding) -> None:
    (pods,) = await walk.reader.owned([owner.obj])
    if not (last := await eviction_loop(walk, owner.obj, pods)):
        return
    if any(each.object.name == last.pod and each.reason == "Evicted" for each in owner.below):
        return
    if last.life is not None:  # The pod is still there, and may have passed for one that has completed.
        owner.below = [each for each in owner.below if each.object.name != last.pod]
    pod = _add_past_pod(owner, last.pod, "Evicted", last.message, last.at)
    pod.obj = next(
        (each for each in pods if last.life is not None and text_at(each, "metadata", "name") == last.pod), {}
    )
    pod.flags = frozenset([Flag.RUNNING_AGAIN] if pod.obj else [Flag.RUNNING_AGAIN, Flag.DELETED])
    pod.notes += filter(None, [walk.wording.aside("the pod that replaces it has not yet stayed for long enough")])


async def _recall_deleted_pods(walk: Walk, job: Finding) -> None:
    """A Job deletes its running pods when it gives up, and its own reason is then only that it did."""
    if any(each.verdict == "failing" for each in job.below):
        return
    namespace = job.object.namespace or "default"
    creations = sorted(await events_about(walk, job, reason="SuccessfulCreate"), key=last_seen, reverse=True)
    for name in (found[1] for event in creations if (found := _CREATED.search(Alarm.of(event).message))):
        pod = {"kind": "Pod", "metadata": {"name": name, "namespace": namespace}}
        warnings = (await walk.reader.events(namespace, "type=Warning")).about(pod)
        alarms = [Alarm.of(event) for event in warnings if event.get("type") == "Warning"]
        if not (alarms := [each for each in alarms if each.is_failure and not each.is_noise]):
            continue
        starts = (await walk.reader.events(namespace, "reason=Started,involvedObject.kind=Pod")).about(pod)
        started = max((last_seen(each) for each in starts if each.get("reason") == "Started"), default=NEVER)
        alarms = [each for each in alarms if each.last_seen >= started or each.reason in ("BackOff", "Unhealthy")]
        if alarm := most_telling(alarms, walk.wording):
            past = _add_past_pod(job, name, *_in_a_pod_s_words(walk, alarm), alarm.first_seen)
            past.terminal, past.flags = job.terminal, frozenset([Flag.DELETED])
            past.notes.append("the Job has deleted this pod, and its log with it")
            return


def _in_a_pod_s_words(walk: Walk, alarm: Alarm) -> tuple[str, str]:
    if alarm.message.startswith("Back-off restarting"):
        return "CrashLoopBackOff", f'container "{alarm.container}" kept crashing' if alarm.container else alarm.message
    is_pull = alarm.message.startswith("Failed to pull image")
    return "ImagePullBackOff" if is_pull else legal_reason(alarm.reason), walk.wording.quote(alarm.message)


def _add_past_pod(owner: Finding, name: str, reason: str, message: str, since: datetime) -> Finding:
    ref = ObjectRef(api_version="v1", kind="Pod", namespace=owner.object.namespace, name=name)
    pod = owner.add_below(ref, "failing", reason, message)
    pod.since = since
    return pod


EVICTIONS = Edge(
    lambda each: each.kind in POD_REPLACERS and each.verdict != "terminating", one_by_one(_blame_evictions)
)
DELETED_PODS = Edge(lambda each: each.kind == JOB and each.verdict == "failing", one_by_one(_recall_deleted_pods))
