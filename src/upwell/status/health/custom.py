"""Kinds that have no rule of their own, judged by the conventions that controllers share.

Each rule is a function of a `Reading` that gives a verdict or passes. No rule names a vendor or a kind.
"""

from collections.abc import Callable, Iterable

from upwell.status.fields import entries_at, map_at, text_at, value_at
from upwell.status.health.contract import stored_failure
from upwell.status.health.reading import Phase, Reading
from upwell.status.health.signals import Signal
from upwell.status.health.verdicts import NO_STATUS, READY, failing, progressing
from upwell.status.health.words import reports_error, tone, tone_of_type, words
from upwell.status.verdict import Health

_UNRECOGNIZED = Health("unknown", "UnrecognizedStatus", "its status has no conditions, phase or counts to judge by")
_GATES = ("Accepted", "ResolvedRefs", "Valid")
_FIELDS_OF_A_JOB = frozenset({"succeeded", "progress", "finishedAt", "completionTime"})
_PARTS_OF_READY = ("ready", "available", "healthy", "installed", "synced")


def judge_custom(reading: Reading) -> Health:
    """Return the verdict of the first rule that has one."""
    return next(filter(None, (rule(reading) for rule in RULES)), _UNRECOGNIZED)


def _no_status(reading: Reading) -> Health | None:
    return None if value_at(reading.obj, "status") else NO_STATUS


def _failure_tree(reading: Reading) -> Health | None:
    return stored_failure(reading.obj)


def _stalled(reading: Reading) -> Health | None:
    return _fails((each for each in reading.signals if each.type == "Stalled" and each.holds), terminal=True)


def _bad_phase(reading: Reading) -> Health | None:
    for phase in reading.phases + reading.last_runs:
        if phase.tone == "bad":
            return failing(phase.value, _explain(phase, reading))
    return None


def _failing_condition(reading: Reading) -> Health | None:
    return _fails(each for each in reading.signals if _is_fault(each, reading))


def _is_fault(signal: Signal, reading: Reading) -> bool:
    kind, why = tone_of_type(signal.type), tone(signal.reason)
    if kind in ("bad", "unmet"):
        return bool(signal.holds) and why != "busy"
    if signal.holds:
        return signal is reading.summary and why == "bad"
    if _is_refusal(signal):
        return True
    # Beside a summary that holds, `Synced=False` counts, and a leftover `ValidateFailed` does not.
    if reading.summary and reading.summary.holds and kind != "good" and signal.type != "Progressing":
        return False
    return why == "bad" or (
        kind != "busy" and signal.holds is False and why != "busy" and reports_error(signal.message)
    )


def _refused_part(reading: Reading) -> Health | None:
    return _fails(filter(_is_refusal, reading.inner_signals))


def _is_refusal(signal: Signal) -> bool:
    return signal.type in _GATES and signal.holds is False and tone(signal.reason) != "busy"


def _error_field(reading: Reading) -> Health | None:
    if reading.error and not (reading.summary and reading.summary.holds):
        return failing("Failed", reading.error)
    return None


def _busy_condition(reading: Reading) -> Health | None:
    return _waits(each for each in reading.signals if _is_busy(each))


def _is_busy(signal: Signal) -> bool:
    kind = tone_of_type(signal.type)
    if signal.holds:
        return kind in ("bad", "unmet") or (kind == "busy" and tone(signal.reason) != "good")
    is_part = kind == "good" and words(signal.type)[-1] in _PARTS_OF_READY
    return signal.holds is False and is_part and text_at(signal.raw, "severity") != "Info"


def _busy_phase(reading: Reading) -> Health | None:
    for phase in reading.phases:
        # For something that runs to an end, `Running` is not yet success.
        if phase.tone == "busy" or (phase.value.lower() == "running" and _FIELDS_OF_A_JOB & reading.status.keys()):
            return progressing(phase.value, _explain(phase, reading))
    return None


def _too_few_replicas(reading: Reading) -> Health | None:
    if reading.replicas and reading.replicas[0] < (wanted := reading.replicas[1]):
        return progressing("ReplicasNotReady", f"waiting for {wanted} replica{'s' * (wanted != 1)} to be ready")
    return None


def _summary(reading: Reading) -> Health | None:
    summary = reading.summary
    if summary is None:
        return None
    if summary.holds and summary.type == "Synced" and map_at(reading.obj, "spec", "forProvider"):
        return progressing("Creating", "it is synced with its provider, but has no Ready condition yet")
    return READY if summary.holds else summary.as_progress()


def _phase(reading: Reading) -> Health | None:
    unsettled = next((phase for phase in reading.phases if phase.tone != "good"), None)
    if unsettled:
        return progressing(unsettled.value, _explain(unsettled, reading))
    return READY if reading.phases else None


def _flag(reading: Reading) -> Health | None:
    if reading.status.get("healthy") is False:
        return failing("Unhealthy", "status.healthy is false")
    flags = {key: value for key, value in entries_at(reading.status) if isinstance(value, bool) and _is_flag(key)}
    if unset := next((key for key, value in flags.items() if not value), None):
        return progressing("NotReady", f"status.{unset} is false")
    return READY if flags else None


def _is_flag(key: str) -> bool:
    return key in ("healthy", "isReady") or words(key)[:1] == ("ready",)


def _good_conditions(reading: Reading) -> Health | None:
    # A job is `Created` and `Running` long before it succeeds.
    running = (each for each in reading.signals if each.type == "Running" and each.holds)
    if waits := _waits(each for each in running if "succe" not in each.reason.lower()):
        return waits
    good = [each for each in reading.signals if tone_of_type(each.type) == "good"]
    good = [each for each in good if each.type not in ("Running", "Active")]
    return _waits(each for each in good if not each.holds) or (READY if good else None)


def _enough_replicas(reading: Reading) -> Health | None:
    return READY if reading.replicas else None


def _other_conditions(reading: Reading) -> Health | None:
    return _waits(reading.signals)


def _explain(phase: Phase, reading: Reading) -> str:
    return phase.detail or reading.error or f"{phase.key} is {phase.value}"


def _fails(signals: Iterable[Signal], *, terminal: bool = False) -> Health | None:
    telling = _most_telling(signals)
    return telling.as_failure(terminal=terminal) if telling else None


def _waits(signals: Iterable[Signal]) -> Health | None:
    telling = _most_telling(signals)
    return telling.as_progress() if telling else None


def _most_telling(signals: Iterable[Signal]) -> Signal | None:
    """A summary often says only "1 of 2 completed"."""
    return max(signals, key=lambda signal: len(signal.message), default=None)


RULES: tuple[Callable[[Reading], Health | None], ...] = (
    _no_status,
    _failure_tree,
    _stalled,
    _bad_phase,
    _failing_condition,
    _refused_part,
    _error_field,
    _busy_condition,
    _busy_phase,
    _too_few_replicas,
    _summary,
    _phase,
    _flag,
    _good_conditions,
    _enough_replicas,
    _other_conditions,
)
