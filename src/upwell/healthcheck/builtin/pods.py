"""Pods, whose faults lie in their containers' states."""

import re
from datetime import datetime, timedelta

from upwell.healthcheck.builtin.containers import (
    MIN_STABLE_RUN,
    READINESS_BUDGET,
    PodContainer,
    containers_of,
    has_failed,
    has_restarted,
    never_ran,
)
from upwell.healthcheck.constructors import READY, failing, joined, progressing
from upwell.healthcheck.signals import signal
from upwell.healthcheck.verdict import Container, Flag, Health, Options, container_of, flagged
from upwell.objects.fields import Object, int_at, map_at, text_at, time_at, value_at

_STARTING = ("", "ContainerCreating", "PodInitializing")
_PULLING = ("ErrImagePull", "ImagePullBackOff")
_CRASH_LOOP = "CrashLoopBackOff"
_CONTAINER_ID = re.compile(r"\b[0-9a-f]{64}\b")
_SCHEDULING_TIME = timedelta(minutes=1)


def judge_pod(pod: Object, options: Options) -> Health:
    """Return the verdict on a Pod."""
    phase = text_at(pod, "status", "phase")
    if phase == "Succeeded":
        return READY
    is_ready = phase == "Running" and signal(pod, "Ready").holds
    if is_ready and not (options.now and has_restarted(pod)):
        return _resize_fault(pod) or READY
    containers = _without_stopped_sidecars(list(containers_of(pod)), phase)
    if phase == "Failed":
        return _failed_pod(pod, containers, options)
    if is_ready:
        loops = (_running_fault(each, options) for each in containers)
        return next(filter(None, loops), None) or _resize_fault(pod) or READY
    if faults := [fault for each in containers if (fault := _container_fault(each, options))]:
        # A program may crash for want of a neighbour that cannot start, but never the other way round.
        return min(faults, key=lambda each: bool(options.now and container_of(each)))
    if options.now and (fault := next(filter(None, (_probe_fault(each, options.now) for each in containers)), None)):
        return fault
    return _scheduling(pod, options.now) or _starting(pod, containers, options)


def _without_stopped_sidecars(containers: list[PodContainer], phase: str) -> list[PodContainer]:
    """The kubelet stops the sidecars once the rest is over, and how they exit then says nothing."""
    main = [each for each in containers if not each.is_init]
    is_over = phase == "Failed" or (main and all(each.ended and not each.restarts_after(each.ended) for each in main))
    return [each for each in containers if not each.is_sidecar] if is_over else containers


def _failed_pod(pod: Object, containers: list[PodContainer], options: Options) -> Health:
    reason, message = text_at(pod, "status", "reason"), text_at(pod, "status", "message")
    # An eviction kills the containers, so their exit codes add nothing.
    failed = [each for each in containers if has_failed(each.ended) and reason != "Evicted"]
    if not failed:
        return failing(reason, message or "the pod has failed", terminal=True)
    first = min(failed, key=lambda each: text_at(each.ended, "reason") != "OOMKilled")
    how = _termination(first.ended, f"{first.label} failed", options)
    message = f"{message.strip()} ({how})" if message else how
    return _about(first, first.ended, failing(reason or text_at(first.ended, "reason"), message, terminal=True))


def _resize_fault(pod: Object) -> Health | None:
    pending = signal(pod, "PodResizePending")
    if (pending.holds and pending.reason == "Infeasible") or text_at(pod, "status", "resize") == "Infeasible":
        return failing("ResizeInfeasible", joined("its node cannot give it the new resources", pending.message))
    return None


def _container_fault(container: PodContainer, options: Options) -> Health | None:
    return _waiting_fault(container, options) or _exit_fault(container, options) or _running_fault(container, options)


def _waiting_fault(container: PodContainer, options: Options) -> Health | None:
    waiting = map_at(container.status, "state", "waiting")
    reason, message = text_at(waiting, "reason"), text_at(waiting, "message")
    last = container.last_run
    if reason in _STARTING:
        is_restarting = waiting and options.now and container.is_loop(last, container.restarts + 1)
        return _crash_loop(container, last, options) if is_restarting and container.restarts_after(last) else None
    if reason in _PULLING:
        return _pull_fault(container, reason, message, options)
    # A command that cannot start, or a hook that fails, alternates between its own reason and the back-off.
    is_retry = last and (options.steady or (options.now and never_ran(last)))
    if reason == _CRASH_LOOP or (is_retry and reason in ("RunContainerError", "PostStartHookError")):
        return _crash_loop(container, last, options)
    if options.steady and reason == "PostStartHookError":
        message = "its postStart hook failed"  # The kubelet's message holds what the hook wrote.
    return failing(reason, joined(f"{container.label} cannot start", message))


def _pull_fault(container: PodContainer, reason: str, message: str, options: Options) -> Health:
    error = message
    if message.startswith("Back-off pulling image"):
        error = message.partition('": ')[2].removeprefix("ErrImagePull: ")
    # Before 1.32 a kubelet forgets the registry's answer between pulls, so a message that held it would flap. One that
    # stamps the pod's generation is newer than that.
    if options.steady and int_at(container.pod, "status", "observedGeneration") is None:
        error = ""
    what = f'{container.label} cannot pull image "{container.image}"'
    return failing(steady_reason(reason) if options.steady else reason, joined(what, error))


def steady_reason(reason: str) -> str:
    """Return one name for the reasons that take turns while an image cannot be pulled, and any other as it is."""
    return "ImagePullBackOff" if reason in _PULLING else reason


def _exit_fault(container: PodContainer, options: Options) -> Health | None:
    if not (ended := container.ended):
        return None
    restarts = container.restarts_after(ended)
    if restarts and options.now and _is_single_exit(container, options.now):
        return None
    loops = restarts and bool(has_failed(ended) or container.last_run)
    if loops and (options.steady or (options.now and (container.last_run or never_ran(ended)))):
        return _crash_loop(container, ended, options)
    if not has_failed(ended):
        return None
    how = _termination(ended, f"{container.label} failed", options)
    state = _about(container, ended, failing(text_at(ended, "reason") or "Error", how))
    return flagged(state, Flag.RESTARTS) if loops and container.restarts else state


def _is_single_exit(container: PodContainer, now: datetime) -> bool:
    """Whether `container` has only just ended, and not in a loop: the kubelet starts it again at once."""
    ended, finished = container.ended, time_at(container.ended, "finishedAt")
    is_recent = finished is not None and now - finished < MIN_STABLE_RUN
    return is_recent and not never_ran(ended) and not container.is_loop(ended, container.restarts + 1)


def _running_fault(container: PodContainer, options: Options) -> Health | None:
    last = container.last_run
    if container.ended or (last and not container.restarts_after(last)):
        return None
    # With no clock, all that shows a loop is a run that has not become ready.
    never_ready = options.steady and last and not container.is_ready and not container.unready_since
    if container.is_between_crashes(options.now) if options.now else never_ready:
        return flagged(_crash_loop(container, last, options), Flag.RUNNING_AGAIN)
    return None


def _probe_fault(container: PodContainer, now: datetime) -> Health | None:
    probe, lost = container.awaited_probe, container.unready_since
    if not probe or container.is_starting(now) or (lost and now - lost <= READINESS_BUDGET):
        return None
    how = "fails" if lost else "has never passed"
    message = f"{container.label} {how} its {probe} probe{_probe_target(map_at(container.spec, f'{probe}Probe'))}"
    return flagged(failing("Unhealthy", message), Flag.PROBE_FAILS, container=Container(container.name))


def _probe_target(probe: Object) -> str:
    if get := map_at(probe, "httpGet"):
        return f" (GET {text_at(get, 'path').partition('?')[0] or '/'} on port {get.get('port')})"
    port = value_at(probe, "tcpSocket", "port") or value_at(probe, "grpc", "port")
    return f" (port {port})" if port else ""


def _crash_loop(container: PodContainer, run: Object, options: Options) -> Health:
    what = f"{container.label} keeps {'crashing' if has_failed(run) or not run else 'exiting'}"
    what += "" if options.steady else restarts_so_far(container)
    state = _about(container, run, failing(_CRASH_LOOP, _termination(run, what, options)))
    return flagged(state, Flag.RESTARTS, *([Flag.EXITS_CLEANLY] if run and not has_failed(run) else []))


def restarts_so_far(container: PodContainer) -> str:
    """Return the count of restarts, to end a phrase; nothing if there were none."""
    count, again = container.restarts, ", running again" if container.started_at else ""
    return f" ({count} restart{'s' * (count != 1)}{again})" if count else ""


def _about(container: PodContainer, run: Object, state: Health) -> Health:
    if never_ran(run):
        return flagged(state, Flag.CANNOT_START)  # It has no log.
    flags = [Flag.OUT_OF_MEMORY] if text_at(run, "reason") == "OOMKilled" else []
    return flagged(state, *flags, container=Container(container.name, previous=not container.ended))


def _termination(run: Object, what: str, options: Options) -> str:
    """Lead with how the container ended: `CrashLoopBackOff` alone would hide `OOMKilled`."""
    code, text = int_at(run, "exitCode"), text_at(run, "message")
    how = ", ".join(filter(None, (text_at(run, "reason"), "" if code is None else f"exit code {code}")))
    if options.steady:
        text = _CONTAINER_ID.sub("<id>", text) if never_ran(run) else ""
    return joined(how, what, text)


def _scheduling(pod: Object, now: datetime | None) -> Health | None:
    scheduled = signal(pod, "PodScheduled")
    if scheduled.holds is False:
        is_fault = scheduled.reason in ("Unschedulable", "SchedulerError")
        return scheduled.as_failure() if is_fault else scheduled.as_progress()
    created = time_at(pod, "metadata", "creationTimestamp")
    is_untouched = map_at(pod, "status").keys() <= {"phase", "qosClass"} and not text_at(pod, "spec", "nodeName")
    if is_untouched and now and created and now - created > _SCHEDULING_TIME:
        name = text_at(pod, "spec", "schedulerName") or "default-scheduler"
        return failing("NotScheduled", f'no scheduler has looked at it: is the scheduler "{name}" running?')
    return None


def _starting(pod: Object, containers: list[PodContainer], options: Options) -> Health:
    if text_at(pod, "status", "phase") == "Unknown":
        return progressing("PodUnknown", text_at(pod, "status", "message") or "its node has stopped reporting")
    for each in containers:
        if reason := text_at(each.status, "state", "waiting", "reason"):
            return progressing(reason, f"{each.label} has not started yet")
        if options.now and each.ended and each.restarts_after(each.ended):
            how = _termination(each.ended, f"{each.label} has ended, and is started again", options)
            return _about(each, each.ended, progressing("Restarting", how))
        if map_at(each.status, "state", "running") and not each.is_ready:
            state = "is still running" if each.is_init and not each.is_sidecar else "is running, but is not ready"
            return flagged(progressing("ContainersNotReady", f"{each.label} {state}"), container=Container(each.name))
    done = [each.label for each in containers if each.ended and not each.is_init]
    if options.now and done and (left := [each.label for each in containers if each.started_at and not each.is_init]):
        return progressing("ContainersNotReady", f"{done[0]} has completed, but {left[0]} is still running")
    ready = signal(pod, "Ready")
    if ready.holds is False:
        return ready.as_progress()
    if text_at(pod, "spec", "nodeName"):
        return progressing("Pending", "waiting for its node to start it")
    name = text_at(pod, "spec", "schedulerName")
    scheduler = "the scheduler" if name in ("", "default-scheduler") else f'the scheduler "{name}"'
    return progressing("Pending", f"waiting for {scheduler} to give it a node")
