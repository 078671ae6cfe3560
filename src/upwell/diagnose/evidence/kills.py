"""Containers that do not crash, but are killed by the kubelet: for a probe, or for a hook. Only Events tell."""

from collections.abc import Sequence

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.evidence.alarms import MAX_AGE, MIN_PROBE_FAILURES, Alarm, most_telling
from upwell.diagnose.evidence.events import events_about
from upwell.diagnose.finding import Finding
from upwell.healthcheck.builtin.containers import PodContainer, containers_of
from upwell.healthcheck.builtin.pods import restarts_so_far
from upwell.healthcheck.constructors import joined
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import count_at, time_at, value_at

_HOOK = "postStart"
# By what the kubelet's `Killing` Event says: what failed, and our reason.
_CAUSES = {
    "failed liveness probe": ("liveness", "LivenessProbeFailed"),
    "failed startup probe": ("startup", "StartupProbeFailed"),
    "FailedPostStartHook": (_HOOK, "PostStartHookFailed"),
}
_EXITS_ON_A_SIGNAL = (0, 137, 143)
_EXPLAINED = frozenset({Flag.OUT_OF_MEMORY, Flag.PROBE_FAILS, Flag.BY_USER})


def _may_be_killed(pod: Finding) -> bool:
    return pod.verdict == "failing" and pod.container is not None and _EXPLAINED.isdisjoint(pod.flags)


def _blamed(pod: Finding) -> PodContainer | None:
    return next((each for each in containers_of(pod.obj) if pod.container and each.name == pod.container.name), None)


def _spec_can_kill(pod: Finding) -> bool:
    spec = container.spec if (container := _blamed(pod)) else {}
    return bool(spec.get("livenessProbe") or spec.get("startupProbe") or value_at(spec, "lifecycle", _HOOK))


async def _name_the_killer(walk: Walk, pod: Finding) -> None:
    if not (container := _blamed(pod)) or not (container.ended or container.last_run):
        return
    warnings = _about(container, await events_about(walk, pod, type="Warning"))
    if not _spec_can_kill(pod) and not any(each.probe in ("liveness", "startup") for each in warnings):
        return
    kills = _about(container, await events_about(walk, pod, reason="Killing"))
    if not (found := _killer(container, kills, warnings)):
        return
    (what, reason), evidence = found
    said = (each for each in warnings if each.probe == what or (what == _HOOK and each.reason == "FailedPostStartHook"))
    alarm = most_telling((each for each in said if each.message != "PostStartHook failed"), walk.wording)
    count = walk.wording.aside(restarts_so_far(container))
    message = f"the kubelet kills {container.label} for its {what} {'hook' if what == _HOOK else 'probe'}{count}"
    # An older kubelet's Event holds what the hook wrote.
    quote = walk.wording.aside if what == _HOOK else walk.wording.quote
    pod.revise("failing", reason, joined(message, quote(alarm.message) if alarm else ""), *pod.flags)
    pod.warnings, pod.notes = [], []  # They tell of a crash.
    pod.since = evidence.first_seen


def _about(container: PodContainer, events: Sequence[dict[str, object]]) -> list[Alarm]:
    return [alarm for alarm in map(Alarm.of, events) if alarm.container in ("", container.name)]


def _killer(
    container: PodContainer, kills: Sequence[Alarm], warnings: Sequence[Alarm]
) -> tuple[tuple[str, str], Alarm] | None:
    """Return why the kubelet ended the last run of `container`, if it did, and the Event that shows it."""
    run = container.ended or container.last_run
    started, finished = time_at(run, "startedAt"), time_at(run, "finishedAt")
    on_signal = count_at(run, "exitCode") in _EXITS_ON_A_SIGNAL

    def is_recent(alarm: Alarm) -> bool:
        return not finished or finished - alarm.last_seen <= MAX_AGE

    for kill in sorted(kills, key=lambda each: each.last_seen, reverse=True):
        # The kubelet drops Events when a pod has many, so the last kill may have none.
        is_usual = is_recent(kill) and (on_signal or (kill.times > 1 and 2 * kill.times > container.restarts))
        cause = next((cause for words, cause in _CAUSES.items() if words in kill.message), None)
        if cause and (is_usual or (started and kill.last_seen >= started)):
            return cause, kill
    for what, reason in _CAUSES.values():
        for alarm in warnings if on_signal else ():
            is_enough = alarm.probe == what == "liveness" and alarm.times >= MIN_PROBE_FAILURES
            if is_recent(alarm) and (is_enough or (what == _HOOK and alarm.reason == "FailedPostStartHook")):
                return (what, reason), alarm
    return None


KILLS = Edge(_may_be_killed, one_by_one(_name_the_killer))
KILLS_BY_SPEC = Edge(lambda pod: _may_be_killed(pod) and _spec_can_kill(pod), one_by_one(_name_the_killer))
"""Spares an operator a request for each plain crash."""
