"""Kinds that have no rule of their own, judged by the conventions that controllers share.

Each rule is a function of a `Reading` that gives a verdict or passes. No rule names a vendor or a kind.
"""

from collections.abc import Callable, Iterable

from upwell.healthcheck.constructors import NO_STATUS, READY, failing, progressing
from upwell.healthcheck.contract import stored_failure
from upwell.healthcheck.heuristics import gateways
from upwell.healthcheck.heuristics.polarity import denies_any_fault, is_ability, names_a_drawback, polarity
from upwell.healthcheck.heuristics.reading import Phase, Reading
from upwell.healthcheck.heuristics.words import opens_with_error, reports_error, reports_lack, tone, tone_of_type, words
from upwell.healthcheck.signals import Signal, truth
from upwell.healthcheck.verdict import Flag, Health, flagged
from upwell.objects.fields import entries_at, map_at, value_at

_UNRECOGNIZED = Health("unknown", "UnrecognizedStatus", "its status has no conditions, phase or counts to judge by")
_GATES = ("Accepted", "Admitted", "ResolvedRefs", "Valid")
_FIELDS_OF_A_JOB = frozenset({"succeeded", "progress", "finishedAt", "completionTime"})
_OUTCOMES = ("Succeeded", "Synced", "Reconciled")  # Of the last attempt, so False is more than "not yet".
_HEALTH_FLAGS = ("healthy", "valid")  # False is a fault. With the other flags it only means "not yet".
_FLAGS = (*_HEALTH_FLAGS, "isReady", "available", "synced", "succeeded", "completed", "provisioned")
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
    for phase in reading.phases + reading.vital_phases:
        if phase.tone == "bad":
            return failing(phase.value, _explain(phase, reading))
    return None


def _failing_condition(reading: Reading) -> Health | None:
    return _fails(each for each in reading.signals if _is_fault(each, reading))


def _is_fault(signal: Signal, reading: Reading) -> bool:
    kind, why = polarity(signal, reading), tone(signal.reason)
    if kind in ("bad", "unmet"):
        # Some controllers give conditions no status, and list an error only while it holds.
        return why != "busy" and bool(signal.holds or signal.raw.keys().isdisjoint(("status", "state")))
    if signal.holds:
        return signal is reading.summary and why == "bad"
    if _is_refusal(signal):
        return True
    if _is_overruled(signal, reading):
        return False
    if why == "bad":
        return True
    return signal.holds is False and "busy" not in (kind, why) and _is_false_for_a_fault(signal, reading)


def _is_overruled(signal: Signal, reading: Reading) -> bool:
    """Beside a summary that holds, `Synced=False` counts, and a leftover `ValidateFailed` or a mere note does not."""
    if is_ability(signal) or denies_any_fault(reading):
        return True
    if not (reading.summary and reading.summary.holds):
        return False
    return signal.severity == "Info" or not (tone_of_type(signal.type) == "good" or signal.type == "Progressing")


def _is_false_for_a_fault(signal: Signal, reading: Reading) -> bool:
    if signal.severity == "Error" or reports_error(signal.message):
        return True
    if signal.type in _OUTCOMES:
        explanation = signal.reason or signal.message
        return bool(explanation) and tone(explanation) == "neutral" and tone(signal.message) != "busy"
    under_way = any(each.holds and tone_of_type(each.type) == "busy" for each in reading.signals)
    return signal is reading.summary and reports_lack(signal.reason) and not under_way


def _refused_part(reading: Reading) -> Health | None:
    return _fails(filter(_is_refusal, reading.inner_signals))


def _is_refusal(signal: Signal) -> bool:
    return signal.type in _GATES and signal.holds is False and tone(signal.reason) != "busy"


def _error_field(reading: Reading) -> Health | None:
    if reading.error and not (reading.summary and reading.summary.holds):
        return failing("Failed", reading.error)
    return None


def _error_message(reading: Reading) -> Health | None:
    if reading.signals or _flag(reading) is READY or any(phase.tone == "good" for phase in reading.phases):
        return None
    is_busy = any(phase.tone == "busy" for phase in reading.phases)
    is_error = opens_with_error if is_busy else reports_error
    return failing("Failed", reading.detail) if is_error(reading.detail) else None


def _busy_condition(reading: Reading) -> Health | None:
    return _waits(each for each in reading.signals if _is_busy(each, reading))


def _is_busy(signal: Signal, reading: Reading) -> bool:
    kind = polarity(signal, reading)
    if signal.holds:
        return kind in ("bad", "unmet") or (kind == "busy" and tone(signal.reason) != "good")
    is_part = kind == "good" and words(signal.type)[-1] in _PARTS_OF_READY
    return signal.holds is False and is_part and signal.severity != "Info" and not denies_any_fault(reading)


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
    # A phase in the vendor's own words says less than `ready: true`.
    if unsettled and not (unsettled.tone == "neutral" and _flag(reading) is READY):
        waits = progressing(unsettled.value, _explain(unsettled, reading))
        return flagged(waits, Flag.UNSURE) if unsettled.tone == "neutral" else waits
    return READY if reading.phases else None


def _flag(reading: Reading) -> Health | None:
    flags = {key: truth(value) for key, value in entries_at(reading.status) if _is_flag(key)}
    unset = [key for key, value in flags.items() if value is False]
    if fault := next((key for key in unset if key in _HEALTH_FLAGS), None):
        return failing("Unhealthy" if fault == "healthy" else "Invalid", reading.detail or f"status.{fault} is false")
    if unset:
        return progressing("NotReady", reading.detail or f"status.{unset[0]} is false")
    return READY if any(flags.values()) else None


def _is_flag(key: str) -> bool:
    return key in _FLAGS or words(key)[:1] == ("ready",)


def _good_conditions(reading: Reading) -> Health | None:
    # A job is `Created` and `Running` long before it succeeds.
    running = (each for each in reading.signals if each.type == "Running" and each.holds)
    if waits := _waits(each for each in running if "succe" not in each.reason.lower()):
        return waits
    good = [each for each in reading.signals if tone_of_type(each.type) == "good"]
    good = [each for each in good if each.type not in ("Running", "Active") or each.reason == "Ready"]
    good = [each for each in good if each.holds or not each.type.endswith("Running")]  # Its work is done.
    return _waits(each for each in good if not each.holds) or (READY if good else None)


def _enough_replicas(reading: Reading) -> Health | None:
    return READY if reading.replicas else None


def _no_faults(reading: Reading) -> Health | None:
    """Some controllers have only conditions for what can be wrong, and say with each that it is not."""
    denials = [each.holds is False and names_a_drawback(each) for each in reading.signals]
    is_all = reading.status.keys() <= {"conditions", "observedGeneration"}
    return READY if is_all and denials and all(denials) else None


def _other_conditions(reading: Reading) -> Health | None:
    waits = _waits(reading.signals)
    return waits and flagged(waits, Flag.UNSURE)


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
    gateways.broken_listener,
    gateways.unusable_address,
    _error_field,
    _error_message,
    gateways.silent_parent,
    _busy_condition,
    _busy_phase,
    _too_few_replicas,
    _summary,
    _phase,
    _flag,
    _good_conditions,
    _enough_replicas,
    _no_faults,
    _other_conditions,
)
