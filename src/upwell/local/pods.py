"""The status that a kubelet would write for a pod, given how each of its images behaves. Pure."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

Json = dict[str, Any]

_FIRST_BACKOFF_SECONDS = 10
_MAX_BACKOFF_SECONDS = 300
_RUN = timedelta(seconds=2)  # Of a crashing container, between two back-offs.
_ENDED = timedelta(seconds=1)  # For so long it then shows as terminated.
# No test should wait for minutes, so a container that is to count as stable, or as stuck, started this long ago.
_LONG_AGO = timedelta(hours=1)


class Behaviour(Enum):
    """What a container does. The value is the word that chooses it in an image's name."""

    HEALTHY = ""
    FAIL_PULL = "no-such-image"
    CRASH = "crash"
    RUN_OUT_OF_MEMORY = "oom"
    NEVER_READY = "never-ready"
    HOLD = "never-starts"


_EXITS = {Behaviour.CRASH: ("Error", 1), Behaviour.RUN_OUT_OF_MEMORY: ("OOMKilled", 137)}
_WORDS = re.compile(rf"(?<![a-z0-9])({'|'.join(each.value for each in Behaviour if each.value)})(?![a-z0-9])")


def behaviour_by_name(image: str) -> Behaviour:
    """Return what the name of `image` asks for. Only whole words count: `bloom` does not run out of memory."""
    word = _WORDS.search(image)
    return Behaviour(word[0]) if word else Behaviour.HEALTHY


def images_of(pod: Json) -> list[str]:
    spec = pod["spec"]
    return [container["image"] for container in (*spec.get("initContainers", ()), *spec["containers"])]


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def next_status(pod: Json, behaviour_of: Callable[[str], Behaviour], now: datetime) -> Json:
    """Return the whole status that `pod` should have now; the one that it has, if nothing is to change."""
    spec, old = pod["spec"], pod["status"]
    init: list[Json] = []
    initialized = True
    for container in spec.get("initContainers", ()):
        # A sidecar is an init container that keeps running. The others run to their end, one after another.
        policy = container.get("restartPolicy") or ("Never" if spec["restartPolicy"] == "Never" else "OnFailure")
        init.append(_container(pod, container, behaviour_of(container["image"]) if initialized else None, policy, now))
        is_up = init[-1]["started"] and behaviour_of(container["image"]) not in _EXITS
        initialized &= is_up if policy == "Always" else _exit_code(init[-1]) == 0
    main = [
        _container(
            pod, container, behaviour_of(container["image"]) if initialized else None, spec["restartPolicy"], now
        )
        for container in spec["containers"]
    ]
    phase = _phase(spec["restartPolicy"], init, main)
    status = old | {
        "phase": phase,
        "observedGeneration": pod["metadata"].get("generation"),
        "startTime": old.get("startTime") or timestamp(now),
        "conditions": _merge_conditions(
            old.get("conditions", []), _conditions(pod, phase, initialized, init, main), now
        ),
        "initContainerStatuses": init,
        "containerStatuses": main,
    }
    return {key: value for key, value in status.items() if value}


def next_change(status: Json, behaviour_of: Callable[[str], Behaviour]) -> datetime | None:
    """Return when the first of a pod's crash-looping containers moves on to its next state."""
    looping = (each for each in container_statuses(status) if behaviour_of(each["image"]) in _EXITS)
    return min(filter(None, map(_state_end, looping)), default=None)


def warnings(pod: Json, status: Json, now: datetime) -> list[Json]:
    """Return the Events that a kubelet sends as `pod` takes on `status`: one for each container's new fault."""
    old = {each["name"]: _complaint(pod, each) for each in container_statuses(pod["status"])}
    new = {each["name"]: _complaint(pod, each) for each in container_statuses(status)}
    metadata = pod["metadata"]
    subject = {"apiVersion": "v1", "kind": "Pod"} | {key: metadata[key] for key in ("namespace", "name", "uid")}
    return [
        {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": metadata["namespace"], "generateName": f"{metadata['name'][:50]}-"},
            "involvedObject": subject | {"fieldPath": f"spec.containers{{{name}}}"},
            "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
            "type": "Warning",
            "firstTimestamp": timestamp(now),
            "lastTimestamp": timestamp(now),
            **complaint,
        }
        for name, complaint in new.items()
        if complaint and complaint != old.get(name)
    ]


def container_statuses(status: Json) -> list[Json]:
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _container(pod: Json, container: Json, behaviour: Behaviour | None, policy: str, now: datetime) -> Json:
    """Return one container's status. `behaviour` is None while it waits for an init container."""
    name, image = container["name"], container["image"]
    old = next((each for each in container_statuses(pod["status"]) if each["name"] == name), {})
    if _is_finished(old, policy):
        return old
    status = {
        "name": name,
        "image": image,
        "imageID": "",
        "ready": False,
        "started": False,
        "restartCount": old.get("restartCount", 0),
        "lastState": old.get("lastState", {}),
    }
    if behaviour is None:
        return status | _waiting("PodInitializing")
    if behaviour is Behaviour.HOLD:
        return status | _waiting("ContainerCreating")
    if behaviour is Behaviour.FAIL_PULL:
        message = f'Back-off pulling image "{image}": ErrImagePull: {_pull_error(image)}'
        return status | _waiting("ImagePullBackOff", message)
    if behaviour in _EXITS:
        ended = _terminated(*_EXITS[behaviour], now)
        return status | ({"state": ended} if policy == "Never" else _crash_loop(pod, container, old, ended, now))
    if behaviour is Behaviour.HEALTHY and policy != "Always":
        is_init = container not in pod["spec"]["containers"]
        return status | {"state": _terminated("Completed", 0, now), "ready": is_init}
    is_healthy = behaviour is Behaviour.HEALTHY
    has_probe = "readinessProbe" in container or "startupProbe" in container
    running = old.get("state", {}).get("running") or {"startedAt": timestamp(now)}
    if status["restartCount"] or (has_probe and not is_healthy):
        status["lastState"] = _long_ago(status["lastState"], now)
        running = {"startedAt": _at_most(running["startedAt"], now)}
    return status | {"state": {"running": running}, "started": True, "ready": is_healthy}


def _is_finished(container: Json, policy: str) -> bool:
    code = _exit_code(container)
    return code is not None and (policy == "Never" or (policy == "OnFailure" and code == 0))


def _long_ago(last_state: Json, now: datetime) -> Json:
    if not (run := last_state.get("terminated")):
        return last_state
    return {"terminated": run | {key: _at_most(run[key], now) for key in ("startedAt", "finishedAt") if run.get(key)}}


def _at_most(moment: str, now: datetime) -> str:
    return min(moment, timestamp(now - _LONG_AGO))


def _complaint(pod: Json, container: Json) -> Json:
    state, metadata = container.get("state", {}), pod["metadata"]
    if _reason(state) == "ImagePullBackOff":
        image = container["image"]
        return {"reason": "Failed", "message": f'Failed to pull image "{image}": {_pull_error(image)}', "count": 1}
    if _reason(state) == "CrashLoopBackOff":
        where = f"{container['name']} in pod {_full_name(metadata)}"
        return {"reason": "BackOff", "message": f"Back-off restarting failed container {where}", "count": 1}
    is_init = any(each["name"] == container["name"] for each in pod["spec"].get("initContainers", ()))
    is_stuck = "running" in state and not container["ready"] and not (is_init and container["restartCount"])
    if is_stuck and pod["spec"]["restartPolicy"] == "Always":
        # Three is the number of failures in a row after which a probe counts as failed.
        message = "Readiness probe failed: HTTP probe failed with statuscode: 503"
        return {"reason": "Unhealthy", "message": message, "count": 3}
    return {}


def _pull_error(image: str) -> str:
    return f'failed to pull and unpack image "{image}": failed to resolve reference "{image}": {image}: not found'


def _full_name(metadata: Json) -> str:
    return f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"


def _crash_loop(pod: Json, container: Json, old: Json, ended: Json, now: datetime) -> Json:
    """Go round a kubelet's states: backing off, running, terminated. A new fault starts with the back-off."""
    state, restarts, end = old.get("state", {}), old.get("restartCount", 0), _state_end(old)
    if end is None or _reason(old["lastState"]) != _reason(ended):
        return _backing_off(pod, container["name"], restarts + 1, ended)
    if now < end:
        return old
    if "waiting" in state:
        # With no readiness probe a container is ready for as long as it runs.
        running = {"state": {"running": {"startedAt": timestamp(now)}}, "restartCount": restarts + 1}
        is_ready = "readinessProbe" not in container and container in pod["spec"]["containers"]
        return running | {"started": True, "ready": is_ready}
    if "running" in state:
        began = max(state["running"]["startedAt"], timestamp(now - _RUN))
        return {"state": {"terminated": ended["terminated"] | {"startedAt": began}}}
    return _backing_off(pod, container["name"], restarts, state)


def _backing_off(pod: Json, name: str, restarts: int, ended: Json) -> Json:
    minutes, seconds = divmod(_backoff_seconds(restarts), 60)
    pause = f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
    message = f"back-off {pause} restarting failed container={name} pod={_full_name(pod['metadata'])}"
    return {"restartCount": restarts, "lastState": ended} | _waiting("CrashLoopBackOff", message)


def _state_end(container: Json) -> datetime | None:
    """Return when a container that is in a crash loop leaves its state."""
    state, last_run = container.get("state", {}), container.get("lastState", {}).get("terminated", {})
    if not last_run.get("finishedAt"):
        return None
    if _reason(state) == "CrashLoopBackOff":
        pause = timedelta(seconds=_backoff_seconds(container["restartCount"]))
        return datetime.fromisoformat(last_run["finishedAt"]) + pause
    if "running" in state:
        return datetime.fromisoformat(state["running"]["startedAt"]) + _RUN
    finished = state.get("terminated", {}).get("finishedAt")
    return datetime.fromisoformat(finished) + _ENDED if finished else None


def _backoff_seconds(restarts: int) -> int:
    return min(_FIRST_BACKOFF_SECONDS << min(max(restarts - 1, 0), 10), _MAX_BACKOFF_SECONDS)


def _reason(state: Json) -> str | None:
    return next((details.get("reason") for details in state.values()), None)


def _exit_code(container: Json) -> int | None:
    code: int | None = container.get("state", {}).get("terminated", {}).get("exitCode")
    return code


def _waiting(reason: str, message: str = "") -> Json:
    return {"state": {"waiting": {"reason": reason} | ({"message": message} if message else {})}}


def _terminated(reason: str, exit_code: int, now: datetime) -> Json:
    moment = timestamp(now)
    return {"terminated": {"reason": reason, "exitCode": exit_code, "startedAt": moment, "finishedAt": moment}}


def _phase(policy: str, init: list[Json], main: list[Json]) -> str:
    if policy == "Never" and any(_exit_code(container) and not container["lastState"] for container in init):
        return "Failed"
    if all(_is_finished(container, policy) for container in main):
        return "Failed" if any(map(_exit_code, main)) else "Succeeded"
    never_ran = any("waiting" in container["state"] and not container["lastState"] for container in main)
    return "Pending" if never_ran else "Running"


def _conditions(pod: Json, phase: str, initialized: bool, init: list[Json], main: list[Json]) -> dict[str, Json]:
    """Return the kubelet's conditions by type, each as its reason and message; empty if it is true."""

    def unless_all_ready(containers: list[Json], reason: str, adjective: str) -> Json:
        names = " ".join(container["name"] for container in containers if not container["ready"])
        return {"reason": reason, "message": f"containers with {adjective} status: [{names}]"} if names else {}

    ended = {"Succeeded": {"reason": "PodCompleted"}, "Failed": {"reason": "PodFailed"}}.get(phase)
    sidecars = [container for container in init if container["started"]]
    containers_ready = ended or unless_all_ready(sidecars + main, "ContainersNotReady", "unready")
    return {
        "PodReadyToStartContainers": ended or {},
        "Initialized": {} if initialized else unless_all_ready(init, "ContainersNotInitialized", "incomplete"),
        "Ready": containers_ready or _closed_gates(pod),
        "ContainersReady": containers_ready,
        "PodScheduled": {},
    }


def _closed_gates(pod: Json) -> Json:
    true = {condition["type"] for condition in pod["status"].get("conditions", ()) if condition["status"] == "True"}
    closed = [
        gate["conditionType"] for gate in pod["spec"].get("readinessGates", ()) if gate["conditionType"] not in true
    ]
    message = ", ".join(f'the status of pod readiness gate "{gate}" is not "True"' for gate in closed)
    return {"reason": "ReadinessGatesNotReady", "message": message} if closed else {}


def _merge_conditions(old: list[Json], objections: dict[str, Json], now: datetime) -> list[Json]:
    conditions = [condition for condition in old if condition["type"] not in objections]
    since = {(condition["type"], condition["status"]): condition.get("lastTransitionTime") for condition in old}
    for kind, objection in objections.items():
        status = str(not objection)
        changed = since.get((kind, status)) or timestamp(now)
        conditions.append(
            {"type": kind, "status": status, "lastProbeTime": None, "lastTransitionTime": changed, **objection}
        )
    return conditions
