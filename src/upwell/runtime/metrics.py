"""The runtime's Prometheus metrics, in the process's default registry."""

from prometheus_client import Counter

STATUS_WRITE_FAILURES = Counter(
    "upwell_status_write_failures_total",
    "Status writes that the API server refused or did not answer.",
    ["kind", "reason"],
)
