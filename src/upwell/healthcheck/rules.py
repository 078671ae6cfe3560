"""The rules for every kind, in their order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from upwell.healthcheck.builtin.kinds import RULES, has_no_status
from upwell.healthcheck.constructors import READY, progressing, verdict
from upwell.healthcheck.contract import follows_contract, judge_contract
from upwell.healthcheck.heuristics.custom import judge_custom
from upwell.healthcheck.heuristics.pause import pause_reported, pause_requested
from upwell.healthcheck.heuristics.reading import Reading
from upwell.healthcheck.signals import Signal, signals_at
from upwell.healthcheck.verdict import Flag, Health, Options, flagged
from upwell.objects.fields import Object, group_kind, int_at, map_at, maps_at, text_at, texts_at, value_at
from upwell.objects.kinds import GroupKind

_MAX_GENERATION_DIGITS = 6  # A longer string of digits is a hash.
_IGNORED = flagged(Health("ready", "Ignored", "a rule ignores it"), Flag.IGNORED, Flag.BY_USER)


def health(obj: Object, *, steady: bool = False, now: datetime | None = None) -> Health:
    """Return the verdict on one object. It never raises and reads no clock, and `ready` always rests on evidence.

    Args:
        obj: Any Kubernetes object, as a dict.
        steady: For a result that is stored where others read it. Reason and message then stay the same for as long as
            a fault lasts, and hold nothing that the program in a container wrote.
        now: The time at which `obj` was read; UTC if it has no zone. With it, the rules that need a clock apply: a
            container that keeps restarting fails between its crashes too, and so does a probe that never passes.

    Example:
        >>> claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": "Pending"}}
        >>> health(claim).verdict, health(claim).message
        ('progressing', 'waiting for a volume to be bound')
    """
    return DEFAULT_RULES.judge(obj, Options(steady, now.replace(tzinfo=now.tzinfo or UTC) if now else None))


@dataclass(frozen=True, kw_only=True, slots=True)
class HealthRules:
    """The rules by which objects are judged: upwell's, and a user's own in front of them."""

    by_kind: Mapping[GroupKind, Callable[[Object], Health | None]] = field(default_factory=dict)
    """By group and kind, a rule for the status. None leaves the object to upwell's rules, as are one that is being
    deleted or has an unobserved generation. A rule does not make its kind built-in, so its children are still found.
    An empty kind stands for the rest of its group."""
    ignores: Callable[[Object], bool] | None = None
    """Whether an object counts as ready, whatever it says. Nothing below it is looked at."""

    def judge(self, obj: Object, options: Options) -> Health:
        """Return the verdict on `obj`."""
        if self.ignores and self.ignores(obj):
            return _IGNORED
        if value_at(obj, "metadata", "deletionTimestamp"):
            return _judge_deleted(obj, options)
        kind = group_kind(obj)
        if (own_rule := self.by_kind.get(kind) or self.by_kind.get(GroupKind(kind.group, ""))) and (
            own := own_rule(obj)
        ):
            return flagged(pause_requested(obj) or _unobserved(obj, options) or own, Flag.BY_USER)
        if follows_contract(obj):
            return _unobserved(obj, options) or judge_contract(obj)
        if has_no_status(kind):
            return READY
        # A paused controller never observes the edit that paused it, so that comes first.
        if rule := RULES.get(kind):
            return pause_requested(obj) or _unobserved(obj, options) or rule(obj, options)
        reading = Reading(obj)
        return pause_requested(obj) or pause_reported(reading) or _unobserved(obj, options) or judge_custom(reading)


DEFAULT_RULES = HealthRules()


def _judge_status(obj: Object, options: Options) -> Health:
    if follows_contract(obj):
        return judge_contract(obj)
    rule = RULES.get(group_kind(obj))
    return rule(obj, options) if rule else judge_custom(Reading(obj))


def _judge_deleted(obj: Object, options: Options) -> Health:
    status = _judge_status(obj, options)
    if status.failure and follows_contract(obj) and not _unobserved(obj, options):
        return status  # A finalizer is failing.
    finalizers = texts_at(obj, "metadata", "finalizers")
    if group_kind(obj) == ("", "Namespace"):
        finalizers += texts_at(obj, "spec", "finalizers")
    message = "being deleted"
    if finalizers:
        message += f", and held by finalizer{'s' * (len(finalizers) > 1)} {', '.join(finalizers)}"
    if status.failure:
        message += f"; its status says {status.reason}: {status.message}"
    leaving = verdict("terminating", "FinalizersPending", message)
    return flagged(leaving, Flag.HAS_FINALIZERS) if finalizers else leaving


def _unobserved(obj: Object, options: Options) -> Health | None:
    generation = int_at(obj, "metadata", "generation")
    if generation is None or (observed := _observed_generation(obj)) is None or observed >= generation:
        return None
    message = f"its controller has not yet seen generation {generation}"
    if not options.steady and (stale := _judge_status(obj, options)).failure:
        message += f"; stale, from generation {observed}: {stale.reason}: {stale.message}"
    return flagged(progressing("GenerationNotObserved", message), Flag.NOT_OBSERVED)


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
