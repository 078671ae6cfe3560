"""The rules for every kind, in their order."""

from upwell.healthcheck.builtin.kinds import RULES, has_no_status
from upwell.healthcheck.constructors import READY, progressing, verdict
from upwell.healthcheck.contract import follows_contract, judge_contract
from upwell.healthcheck.heuristics.custom import judge_custom
from upwell.healthcheck.heuristics.pause import pause_reported, pause_requested
from upwell.healthcheck.heuristics.reading import Reading
from upwell.healthcheck.signals import Signal, signals_at
from upwell.healthcheck.verdict import Health
from upwell.objects.fields import Object, group_kind, int_at, map_at, maps_at, text_at, texts_at, value_at

_MAX_GENERATION_DIGITS = 6  # A longer string of digits is a hash.


def health(obj: Object, *, steady: bool = False) -> Health:
    """Return the verdict on `obj`. It never raises and reads no clock, and `ready` always rests on evidence.

    `steady` is for a result that is stored where others read it. Reason and message then stay the same for as long as
    a fault lasts, and of a container's termination they hold the reason and the exit code, never the text.
    """
    if value_at(obj, "metadata", "deletionTimestamp"):
        return _judge_deleted(obj, steady)
    if follows_contract(obj):
        return _unobserved(obj, steady) or judge_contract(obj)
    kind = group_kind(obj)
    if has_no_status(kind):
        return READY
    # A paused controller never observes the edit that paused it, so that comes first.
    if rule := RULES.get(kind):
        return pause_requested(obj) or _unobserved(obj, steady) or rule(obj, steady)
    reading = Reading(obj)
    return pause_requested(obj) or pause_reported(reading) or _unobserved(obj, steady) or judge_custom(reading)


def _judge_status(obj: Object, steady: bool) -> Health:
    if follows_contract(obj):
        return judge_contract(obj)
    rule = RULES.get(group_kind(obj))
    return rule(obj, steady) if rule else judge_custom(Reading(obj))


def _judge_deleted(obj: Object, steady: bool) -> Health:
    status = _judge_status(obj, steady)
    if status.failure and follows_contract(obj) and not _unobserved(obj, steady):
        return status  # A finalizer is failing.
    finalizers = texts_at(obj, "metadata", "finalizers")
    if group_kind(obj) == ("", "Namespace"):
        finalizers += texts_at(obj, "spec", "finalizers")
    message = "being deleted"
    if finalizers:
        message += f", and held by finalizer{'s' * (len(finalizers) > 1)} {', '.join(finalizers)}"
    if status.failure:
        message += f"; its status says {status.reason}: {status.message}"
    return verdict("terminating", "FinalizersPending", message)


def _unobserved(obj: Object, steady: bool) -> Health | None:
    generation = int_at(obj, "metadata", "generation")
    if generation is None or (observed := _observed_generation(obj)) is None or observed >= generation:
        return None
    message = f"its controller has not yet seen generation {generation}"
    if not steady and (stale := _judge_status(obj, steady)).failure:
        message += f"; stale, from generation {observed}: {stale.reason}: {stale.message}"
    return progressing("GenerationNotObserved", message)


def _observed_generation(obj: Object) -> int | None:
    status = map_at(obj, "status")
    if text_at(obj, "kind") == "Pod":
        return _generation_in(status)  # The scheduler stamps its condition even if the kubelet is too old to.
    # Conditions come first: some controllers leave the field at the last success for as long as they fail.
    signals = signals_at(status) or _signals_by_controller(status)
    stamps = [stamp for each in signals if (stamp := _generation_in(each.raw)) is not None]
    return max(stamps) if stamps else _generation_in(status)


def _signals_by_controller(status: Object) -> list[Signal]:
    """Gateway API gives each controller its own entry. Other nested conditions may be copies of another object's."""
    entries = (entry for value in status.values() if isinstance(value, list) for entry in maps_at(value))
    return [signal for entry in entries if "controllerName" in entry for signal in signals_at(entry)]


def _generation_in(holder: Object) -> int | None:
    value = holder.get("observedGeneration")
    if isinstance(value, str):
        return int(value) if len(value) <= _MAX_GENERATION_DIGITS and value.isdecimal() else None
    return int_at(value)
