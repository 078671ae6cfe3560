"""Holding back success while it may be premature. Pure."""

from collections.abc import Iterator
from datetime import datetime

from upwell.diagnose.diagnosis import Diagnosis, top_of
from upwell.healthcheck.builtin.containers import containers_of
from upwell.healthcheck.signals import signal
from upwell.objects.fields import Object, text_at, time_at


class Settling:
    """Gives `seconds` to what is ready only because nothing says otherwise: a container with no probe that has just
    started, and a new object that is assumed to get no status."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._first_seen: dict[tuple[str, datetime], float] = {}

    def remaining(self, diagnosis: Diagnosis, elapsed: float, now: datetime) -> tuple[float, str]:
        """Return the seconds still to wait, and for what. `elapsed` is on the wait's clock, and `now` on the wall's."""
        seen = {start: self._first_seen.get(start, elapsed) for start in _starts(diagnosis)}
        self._first_seen = seen
        # Our own watch bounds the age from below, in case the node's clock is ahead of ours.
        ages = ((max((now - at).total_seconds(), elapsed - first), what) for (what, at), first in seen.items())
        age, what = min(ages, default=(self._seconds, ""))
        return max(self._seconds - age, 0), what


def _starts(diagnosis: Diagnosis) -> Iterator[tuple[str, datetime]]:
    top = top_of(diagnosis)
    if diagnosis.assumed and (created := time_at(top.obj, "metadata", "creationTimestamp")):
        yield "it is new, and may yet get a status", created
    pods = [pod for finding in top.reachable() for pod in finding.pods]
    for pod in [top.obj] if top.kind == ("", "Pod") else pods:
        if started := _unprobed_start(pod):
            yield f"Pod/{text_at(pod, 'metadata', 'name')} has just started, and has no readiness probe", started


def _unprobed_start(pod: Object) -> datetime | None:
    starts = [each.started_at for each in containers_of(pod) if each.started_at and not each.spec.get("readinessProbe")]
    if not starts or text_at(pod, "metadata", "deletionTimestamp"):
        return None
    # A slow kubelet reports a start late, and will report a crash as late.
    reported = None if any(each.spec.get("readinessProbe") for each in containers_of(pod)) else signal(pod, "Ready").raw
    return max(filter(None, [*starts, time_at(reported, "lastTransitionTime")]))
