"""A clock that only moves when it is told to, and objects as the API server would send them."""

import heapq
import itertools
import json
from dataclasses import dataclass, field

from upwell import ApiResource
from upwell.runtime.schedule.queue import Queue
from upwell.runtime.telemetry.metrics import QueueMetrics

CONFIG_MAPS = ApiResource(group="", version="v1", kind="ConfigMap", plural="configmaps")
_METRICS = QueueMetrics("virtual")


@dataclass(order=True)
class Timer:
    at: float
    order: int
    callback: object = field(compare=False)

    def when(self):
        return self.at

    def cancel(self):
        self.callback = None


class VirtualClock:
    def __init__(self):
        self._now, self._timers, self._order = 0.0, [], itertools.count()

    def time(self):
        return self._now

    def call_at(self, when, callback):
        timer = Timer(when, next(self._order), callback)
        heapq.heappush(self._timers, timer)
        return timer

    def advance(self, seconds):
        end = self._now + seconds
        while self._timers and self._timers[0].at <= end:
            timer = heapq.heappop(self._timers)
            self._now = max(self._now, timer.at)
            if timer.callback:
                timer.callback()
        self._now = end


def virtual_queue():
    return Queue(_METRICS, VirtualClock())


def take(queue):
    """Return the next item, which must be there: no event loop is running."""
    getting = queue.get()
    try:
        getting.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("the queue has nothing to hand out")


def raw(name, version, *, uid="uid", parent=None, labels=None):
    metadata = {"name": name, "namespace": "shop", "uid": uid, "resourceVersion": str(version), "labels": labels}
    if parent:
        owner = {"apiVersion": "example.com/v1", "kind": "Widget", "name": parent, "uid": parent, "controller": True}
        metadata["ownerReferences"] = [owner]
    return json.dumps({"metadata": metadata}).encode()


class Owners(dict):
    """Observers by uid."""

    def reconciles(self, parent):
        return True

    def find(self, parent):
        return [self[parent.uid]] if parent.uid in self else []
