"""Pods, whose faults lie in their containers' states."""

from collections.abc import Iterator
from typing import NamedTuple

from upwell.healthcheck.constructors import READY, failing, joined, progressing
from upwell.healthcheck.signals import signal, truth
from upwell.healthcheck.verdict import Container, Flag, Health, Options, flagged
from upwell.objects.fields import Object, count_at, int_at, map_at, maps_at, text_at, time_at

_STARTING = ("", "ContainerCreating", "PodInitializing")
_PULLING = ("ErrImagePull", "ImagePullBackOff")
_CRASH_LOOP = "CrashLoopBackOff"


class _Container(NamedTuple):
    label: str
    is_init: bool
    image: str
    restart_policy: str
    status: Object

    def restarts_after(self, ended: Object) -> bool:
        return self.restart_policy == "Always" or (self.restart_policy == "OnFailure" and _failed(ended))


def judge_pod(pod: Object, options: Options) -> Health:
    """Return the verdict on a Pod."""
    steady = options.steady
    phase = text_at(pod, "status", "phase")
    if phase == "Succeeded" or (phase == "Running" and signal(pod, "Ready").holds):
        return READY
    containers = list(_containers(pod))
    if phase == "Failed":
        return _failed_pod(pod, containers, steady)
    for container in containers:
        if fault := _waiting_fault(pod, container, steady) or _exit_fault(pod, container, steady):
            return fault
    scheduled = signal(pod, "PodScheduled")
    if scheduled.holds is False:
        return scheduled.as_failure() if scheduled.reason == "Unschedulable" else scheduled.as_progress()
    return _starting(pod, containers)


def _containers(pod: Object) -> Iterator[_Container]:
    policy = text_at(pod, "spec", "restartPolicy") or "Always"
    for noun, specs, statuses, default_policy in (
        ("init container", "initContainers", "initContainerStatuses", "Never" if policy == "Never" else "OnFailure"),
        ("container", "containers", "containerStatuses", policy),
    ):
        by_name = {text_at(spec, "name"): spec for spec in maps_at(pod, "spec", specs)}
        for status in maps_at(pod, "status", statuses):
            name = text_at(status, "name")
            spec = by_name.get(name)
            image = text_at(spec, "image") or text_at(status, "image")
            yield _Container(
                f'{noun} "{name}"',
                specs == "initContainers",
                image,
                text_at(spec, "restartPolicy") or default_policy,
                status,
            )


def _failed_pod(pod: Object, containers: list[_Container], steady: bool) -> Health:
    reason, message = text_at(pod, "status", "reason"), text_at(pod, "status", "message")
    for container in containers:
        if _failed(ended := map_at(container.status, "state", "terminated")):
            how = _termination(ended, f"{container.label} failed", steady)
            message = f"{message.strip()} ({how})" if message else how
            return _about(container, ended, failing(reason or text_at(ended, "reason"), message, terminal=True))
    return failing(reason, message or "the pod has failed", terminal=True)


def _waiting_fault(pod: Object, container: _Container, steady: bool) -> Health | None:
    waiting = map_at(container.status, "state", "waiting")
    reason, message = text_at(waiting, "reason"), text_at(waiting, "message")
    if reason in _STARTING:
        return None
    if reason in _PULLING:
        return _pull_fault(pod, container, reason, message, steady)
    last = map_at(container.status, "lastState", "terminated")
    # A command that cannot start alternates between these two reasons.
    if reason == _CRASH_LOOP or (steady and reason == "RunContainerError" and last):
        return _crash_loop(container, last, steady)
    return failing(reason, joined(f"{container.label} cannot start", message))


def _pull_fault(pod: Object, container: _Container, reason: str, message: str, steady: bool) -> Health:
    error = message
    if message.startswith("Back-off pulling image"):
        error = message.partition('": ')[2].removeprefix("ErrImagePull: ")
    # Before 1.32 a kubelet forgets the registry's answer between pulls, so a message that held it would flap. One that
    # stamps the pod's generation is newer than that.
    if steady and int_at(pod, "status", "observedGeneration") is None:
        error = ""
    what = f'{container.label} cannot pull image "{container.image}"'
    return failing("ImagePullBackOff" if steady else reason, joined(what, error))


def _exit_fault(pod: Object, container: _Container, steady: bool) -> Health | None:
    ended = map_at(container.status, "state", "terminated")
    last = map_at(container.status, "lastState", "terminated")
    if steady and ended and container.restarts_after(ended) and (_failed(ended) or last):
        return _crash_loop(container, ended, steady)
    if _failed(ended):
        how = _termination(ended, f"{container.label} failed", steady)
        return _about(container, ended, failing(text_at(ended, "reason") or "Error", how))
    if steady and not ended and last and container.restarts_after(last) and _unready_since_restart(pod, container):
        return _crash_loop(container, last, steady)
    return None


def _unready_since_restart(pod: Object, container: _Container) -> bool:
    if truth(container.status.get("ready")):
        return False
    # If the pod was ready during this run, the crash before it is history.
    started = time_at(container.status, "state", "running", "startedAt")
    unready_since = time_at(signal(pod, "Ready").raw, "lastTransitionTime")
    return not (started and unready_since and unready_since > started)


def _crash_loop(container: _Container, ended: Object, steady: bool) -> Health:
    what = f"{container.label} keeps {'crashing' if _failed(ended) or not ended else 'exiting'}"
    if not steady and (restarts := count_at(container.status, "restartCount")):
        what += f" ({restarts} restart{'s' * (restarts != 1)})"
    return _about(container, ended, failing(_CRASH_LOOP, _termination(ended, what, steady)))


def _about(container: _Container, ended: Object, state: Health) -> Health:
    flags = [Flag.OUT_OF_MEMORY] if text_at(ended, "reason") == "OOMKilled" else []
    previous = not map_at(container.status, "state", "terminated")
    return flagged(state, *flags, container=Container(text_at(container.status, "name"), previous))


def _termination(ended: Object, what: str, steady: bool) -> str:
    """Lead with how the container ended: `CrashLoopBackOff` alone would hide `OOMKilled`."""
    code = int_at(ended, "exitCode")
    how = ", ".join(filter(None, (text_at(ended, "reason"), "" if code is None else f"exit code {code}")))
    return joined(how, what, "" if steady else text_at(ended, "message"))


def _failed(ended: Object) -> bool:
    return count_at(ended, "exitCode") != 0


def _starting(pod: Object, containers: list[_Container]) -> Health:
    if text_at(pod, "status", "phase") == "Unknown":
        return progressing("PodUnknown", text_at(pod, "status", "message") or "its node has stopped reporting")
    for container in containers:
        if reason := text_at(container.status, "state", "waiting", "reason"):
            return progressing(reason, f"{container.label} has not started yet")
        if map_at(container.status, "state", "running") and not truth(container.status.get("ready")):
            state = "is still running" if container.is_init else "is running, but is not ready"
            waits = progressing("ContainersNotReady", f"{container.label} {state}")
            return flagged(waits, container=Container(text_at(container.status, "name")))
    ready = signal(pod, "Ready")
    if ready.holds is False:
        return ready.as_progress()
    waits_for = "its node to start it" if text_at(pod, "spec", "nodeName") else "the scheduler to give it a node"
    return progressing("Pending", f"waiting for {waits_for}")
