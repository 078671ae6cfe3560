"""Since when an object has been in its state."""

from datetime import datetime

from upwell.diagnose.finding import Finding
from upwell.healthcheck.signals import signal, signals_at
from upwell.objects.fields import map_at, time_at


def onset(finding: Finding) -> datetime | None:
    """Return the earliest time that the object or its Events give for its present fault."""
    return min(filter(None, (finding.since, stated_onset(finding))), default=None)


def stated_onset(finding: Finding) -> datetime | None:
    """Return the time that the object itself gives."""
    if finding.verdict == "terminating":
        return time_at(finding.obj, "metadata", "deletionTimestamp")
    signals = signals_at(map_at(finding.obj, "status"))
    telling = [each for each in signals if finding.reason and finding.reason in (each.reason, each.type)]
    if not telling and signal(finding.obj, "Ready").holds is False:
        telling = [signal(finding.obj, "Ready")]
    return min(filter(None, (time_at(each.raw, "lastTransitionTime") for each in telling)), default=None)
