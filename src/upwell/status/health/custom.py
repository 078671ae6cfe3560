"""Kinds that have no rule of their own, judged by the conventions that controllers share."""

from upwell.status.fields import Object, value_at
from upwell.status.health.contract import stored_failure
from upwell.status.health.reading import phases, status_signals
from upwell.status.health.verdicts import NO_STATUS, READY, failing, progressing
from upwell.status.health.words import is_bad, is_busy, is_good, reports_error
from upwell.status.verdict import Health


def judge_custom(obj: Object) -> Health:
    """Return the verdict on an object of an unknown kind."""
    if not value_at(obj, "status"):
        return NO_STATUS
    if stored := stored_failure(obj):
        return stored
    signals, states = status_signals(obj), phases(obj)
    for each in signals:
        if each.holds and is_bad(each.type):
            return each.as_failure(terminal=each.type == "Stalled")
        if not each.holds and not is_bad(each.type):
            if is_bad(each.reason) or (not is_busy(each.reason) and reports_error(each.message)):
                return each.as_failure()
    for phase in states:
        if not is_good(phase.value):
            return (failing if is_bad(phase.value) else progressing)(phase.value, phase.text)
    for each in signals:
        if each.type in ("Ready", "Available", "Healthy", "Succeeded"):
            return READY if each.holds else each.as_progress()
    if states:
        return READY
    return signals[0].as_progress() if signals else Health("unknown", "UnrecognizedStatus", "")
