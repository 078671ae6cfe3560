"""Since when an object has been in its state."""

from datetime import datetime, timedelta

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
    times = (time_at(each.raw, "lastTransitionTime") for each in telling)
    return min((time for time in times if time and time.year > 1970), default=None)


def in_words(time: timedelta) -> str:
    """Return a time in its two largest units, as kubectl writes an age: `45s`, `12m5s`, `2h5m`, `3d4h`."""
    minutes, seconds = divmod(int(time.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (seconds, "s")]
    first = next((index for index, (count, _) in enumerate(parts) if count), 3)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count) or "0s"
