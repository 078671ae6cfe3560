"""Prometheus metrics, in the process's default registry. The names are controller-runtime's, for its dashboards."""

from collections.abc import Callable, Collection
from functools import cache

from prometheus_client import Counter, Gauge, Histogram

from upwell.status.cause import Cause
from upwell.status.outcome import Outcome

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_CONTROLLER = ["controller"]
_QUEUE = ["name", "controller"]

STATUS_WRITE_FAILURES = Counter(
    "upwell_status_write_failures_total", "Status writes that were refused or not answered.", ["kind", "reason"]
)
FAILING = Gauge("upwell_failing_objects", "Objects with a failure, by its first root cause.", ["kind", "reason"])
LEADER = Gauge("leader_election_master_status", "1 while this replica holds the Lease.", ["name"])

_REQUESTS = Counter("rest_client_requests_total", "Requests to the API server.", ["code", "method", "host"])
_ATTEMPTS = Counter("controller_runtime_reconcile_total", "Attempts, by result.", ["controller", "result"])
_ERRORS = Counter("controller_runtime_reconcile_errors_total", "Attempts that ended in a failure.", _CONTROLLER)
_TERMINAL = Counter("controller_runtime_terminal_reconcile_errors_total", "Attempts that stalled.", _CONTROLLER)
_PANICS = Counter("controller_runtime_reconcile_panics_total", "Unexpected exceptions in handlers.", _CONTROLLER)
_TIMEOUTS = Counter("controller_runtime_reconcile_timeouts_total", "Attempts that timed out.", _CONTROLLER)
_TIME = Histogram("controller_runtime_reconcile_time_seconds", "Length of attempts.", _CONTROLLER, buckets=_SECONDS)
_WORKERS = Gauge("controller_runtime_max_concurrent_reconciles", "The most attempts at once.", _CONTROLLER)
_ACTIVE = Gauge("controller_runtime_active_workers", "Workers that are busy.", _CONTROLLER)
_DEPTH = Gauge("workqueue_depth", "Objects in the queue.", [*_QUEUE, "priority"])
_ADDS = Counter("workqueue_adds_total", "Objects put in the queue.", _QUEUE)
_RETRIES = Counter("workqueue_retries_total", "Retries after a failure.", _QUEUE)
_WAITED = Histogram("workqueue_queue_duration_seconds", "Time spent in the queue.", _QUEUE, buckets=_SECONDS)
_WORKED = Histogram("workqueue_work_duration_seconds", "Time spent on one object.", _QUEUE, buckets=_SECONDS)
_UNFINISHED = Gauge("workqueue_unfinished_work_seconds", "Time spent on the objects in hand.", _QUEUE)
_LONGEST = Gauge("workqueue_longest_running_processor_seconds", "The longest of those times.", _QUEUE)


def count_request(host: str, method: str, code: int) -> None:
    _requests(code, method, host).inc()


_requests = cache(_REQUESTS.labels)  # Looking labels up costs several times what counting does.


class QueueMetrics:
    """Those of one kind's queue."""

    def __init__(self, controller: str) -> None:
        self._labels = (controller, controller)
        self.added = _ADDS.labels(*self._labels).inc
        self.waited = _WAITED.labels(*self._labels).observe
        self.worked = _WORKED.labels(*self._labels).observe

    def read_depth(self, priority: str, depth: Callable[[], int]) -> None:
        _DEPTH.labels(*self._labels, priority).set_function(depth)

    def read_running(self, started: Collection[float], now: Callable[[], float]) -> None:
        """Derive the gauges of work in hand from a live view of its start times."""
        _ACTIVE.labels(self._labels[0]).set_function(lambda: len(started))
        _UNFINISHED.labels(*self._labels).set_function(lambda: sum(now() - each for each in started))
        _LONGEST.labels(*self._labels).set_function(lambda: now() - min(started) if started else 0)


class ControllerMetrics:
    """Those of one kind's attempts."""

    def __init__(self, kind: str, concurrency: int, handler: str = "") -> None:
        controller = f"{kind.lower()}/{handler}" if handler else kind.lower()
        self.queue = QueueMetrics(controller)
        self.panicked = _PANICS.labels(controller).inc
        self.timed_out = _TIMEOUTS.labels(controller).inc
        self._kind = kind
        self._failing: dict[str, str] = {}
        self._results = {
            result: _ATTEMPTS.labels(controller, result) for result in ("success", "error", "requeue", "requeue_after")
        }
        self._time = _TIME.labels(controller)
        self._errors, self._terminal = _ERRORS.labels(controller), _TERMINAL.labels(controller)
        self._retries = _RETRIES.labels(controller, controller)
        _WORKERS.labels(controller).set(concurrency)

    def attempted(self, outcome: Outcome, seconds: float, *, timed: bool) -> None:
        """Count a finished attempt. `timed` says that it asked for a time for the next."""
        self._time.observe(seconds)
        if outcome.failure:
            self._results["error"].inc()
            self._errors.inc()
            (self._terminal if outcome.failure.terminal else self._retries).inc()
        else:
            self._results["requeue_after" if timed else "requeue" if outcome.waiting else "success"].inc()

    def failing(self, uid: str, failure: Cause | None) -> None:
        """Count the object with `uid` under the reason of `failure`, and no longer under any other."""
        before, reason = self._failing.pop(uid, None), failure.root_cause.reason if failure else None
        if reason:
            self._failing[uid] = reason
        if reason != before:
            if before:
                FAILING.labels(self._kind, before).dec()
            if reason:
                FAILING.labels(self._kind, reason).inc()
