"""One container of a pod: its spec beside its status, and what its restarts and probes say at a given time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from upwell.healthcheck.signals import signal, truth
from upwell.objects.fields import Object, count_at, map_at, maps_at, text_at, time_at

MIN_STABLE_RUN = timedelta(minutes=1)
READINESS_BUDGET = timedelta(minutes=2)

_BACKOFF_RESET = timedelta(minutes=10)  # After a run this long the kubelet forgets a container's crashes.
_LONGEST_LOOP_RUN = timedelta(hours=1)
_RUNTIME_ERRORS = ("StartError", "ContainerCannotRun")


class PodContainer(NamedTuple):
    """A container that has a status."""

    pod: Object
    spec: Object
    status: Object
    is_init: bool

    @property
    def name(self) -> str:
        return text_at(self.status, "name")

    @property
    def label(self) -> str:
        """How a message names it."""
        return f'{"init container" if self.is_init else "container"} "{self.name}"'

    @property
    def image(self) -> str:
        return text_at(self.spec, "image") or text_at(self.status, "image")

    @property
    def is_sidecar(self) -> bool:
        """Whether it is an init container that keeps running."""
        return self.is_init and text_at(self.spec, "restartPolicy") == "Always"

    @property
    def is_ready(self) -> bool:
        return bool(truth(self.status.get("ready")))

    @property
    def restarts(self) -> int:
        return count_at(self.status, "restartCount")

    @property
    def started_at(self) -> datetime | None:
        """When its run began, if it is running."""
        return time_at(self.status, "state", "running", "startedAt")

    @property
    def ended(self) -> Object:
        """How it ended, if that is its present state."""
        return map_at(self.status, "state", "terminated")

    @property
    def last_run(self) -> Object:
        """How the run before its present state ended."""
        return map_at(self.status, "lastState", "terminated")

    def restarts_after(self, run: Object) -> bool:
        """Whether the kubelet starts it again after a run that ended so."""
        of_pod = text_at(self.pod, "spec", "restartPolicy") or "Always"
        policy = text_at(self.spec, "restartPolicy") or ("OnFailure" if self.is_init and of_pod != "Never" else of_pod)
        return policy == "Always" or (policy == "OnFailure" and has_failed(run))

    def is_loop(self, run: Object, exits: int) -> bool:
        """Whether `run`, the last of so many that have ended, is part of a loop. One restart is none."""
        # Both reasons mean that the node lost the container, as in a reboot.
        if exits < 2 or not run or text_at(run, "reason") in ("Unknown", "ContainerStatusUnknown"):
            return False
        if (length := run_length(run)) <= _BACKOFF_RESET:
            return True
        # Only the last run is on record. A longer one counts if the pod's age shows that the others were alike.
        born, end = self._born, time_at(run, "finishedAt")
        return length <= _LONGEST_LOOP_RUN and not (born and end and (end - born) / exits > 2 * length)

    def is_between_crashes(self, now: datetime) -> bool:
        """Whether it is running in a loop, and has not yet stayed up clearly longer than it did before."""
        if not (started := self.started_at):
            return False
        if self.last_run:
            loops = self.is_loop(self.last_run, self.restarts)
        else:  # The kubelet forgets a run once it has removed its container. The count and the pod's age remain.
            born = self._born
            loops = born is not None and self.restarts >= 2 and started - born <= self.restarts * _BACKOFF_RESET
        return loops and now - started < max(2 * run_length(self.last_run), MIN_STABLE_RUN)

    @property
    def _born(self) -> datetime | None:
        return time_at(self.pod, "status", "startTime") or time_at(self.pod, "metadata", "creationTimestamp")

    @property
    def unready_since(self) -> datetime | None:
        """When it stopped being ready, if it was ready during this run."""
        started, changed = self.started_at, time_at(signal(self.pod, "Ready").raw, "lastTransitionTime")
        return changed if started and changed and changed > started and not self.is_ready else None

    @property
    def awaited_probe(self) -> str:
        """`startup` or `readiness`, if it is running and that probe keeps it from being ready."""
        if self.is_ready or not self.started_at:
            return ""
        if self.spec.get("startupProbe") and not truth(self.status.get("started")):
            return "startup"
        return "readiness" if self.spec.get("readinessProbe") else ""

    def is_starting(self, now: datetime) -> bool:
        """Whether it has not been ready yet in this run, and its probes' budget still allows that."""
        if not (self.awaited_probe and (started := self.started_at)):
            return False
        budget = _budget(map_at(self.spec, "startupProbe"))
        if self.awaited_probe == "readiness":
            budget = max(budget, _budget(map_at(self.spec, "readinessProbe")), READINESS_BUDGET.total_seconds())
        return not self._has_been_ready() and (now - started).total_seconds() <= budget

    def _has_been_ready(self) -> bool:
        # The kubelet can write a pod's first status a moment after its container has started.
        first_status = time_at(signal(self.pod, "PodReadyToStartContainers").raw, "lastTransitionTime")
        since = self.unready_since
        return self.awaited_probe == "readiness" and since is not None and not (first_status and since <= first_status)


def containers_of(pod: Object) -> Iterator[PodContainer]:
    """Yield the containers that have a status, the init containers first."""
    for specs, statuses in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        by_name = {text_at(spec, "name"): spec for spec in maps_at(pod, "spec", specs)}
        for status in maps_at(pod, "status", statuses):
            yield PodContainer(pod, by_name.get(text_at(status, "name"), {}), status, specs == "initContainers")


def has_restarted(pod: Object) -> bool:
    """Whether any container has. It is a cheap test, for the many pods that have not."""
    statuses = maps_at(pod, "status", "containerStatuses") + maps_at(pod, "status", "initContainerStatuses")
    return any(status.get("restartCount") for status in statuses)


def has_failed(run: Object) -> bool:
    """Whether a run ended with an error."""
    return count_at(run, "exitCode") != 0


def never_ran(run: Object) -> bool:
    """Whether the container runtime could not start a run, so that its message is the runtime's and no program's."""
    return text_at(run, "reason") in _RUNTIME_ERRORS


def run_length(run: Object) -> timedelta:
    """Return how long a run lasted."""
    start, end = time_at(run, "startedAt"), time_at(run, "finishedAt")
    # A run that never started has the start time 0.
    return end - start if start and end and start.year > 1970 else timedelta()


def _budget(probe: Object) -> float:
    """Return the seconds after which the kubelet has given up on `probe`, with its first tick a period late."""
    if not probe:
        return 0
    interval = max(count_at(probe, "periodSeconds") or 10, count_at(probe, "timeoutSeconds"))
    return count_at(probe, "initialDelaySeconds") + ((count_at(probe, "failureThreshold") or 3) + 1) * interval
