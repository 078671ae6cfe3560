"""Finding the signals in the status of an unknown kind: conditions, phases, error fields and replica counts."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from upwell.healthcheck.heuristics.words import Tone, tone, words
from upwell.healthcheck.signals import Signal, signals_at
from upwell.objects.fields import Object, entries_at, int_at, list_at, map_at, maps_at, text_at, time_at

_SUMMARIES = """
    ready available healthy succeeded successful complete completed established programmed accepted valid reconciled
    synced
"""
_HAVE = ("readyReplicas", "availableReplicas", "updatedReplicas", "numberReady", "updatedNumberScheduled", "ready")
_WANT = ("desiredReplicas", "replicas", "desiredNumberScheduled", "size")
_FRACTION = re.compile(r"([0-9]{1,9})/([0-9]{1,9})")
_PHASE_WORDS = ("phase", "state", "status", "health")
_OUTCOME_KEYS = ("stage", "result", "outcome", "compliant")
# These have a tone only as the whole of a phase: `Initialized=True` is an early step, and `ScalingUp` is not good.
_TONES_OF_PHASES: dict[str, Tone] = {
    **dict.fromkeys(("red", "down"), "bad"),
    **dict.fromkeys(("stopped", "disabled"), "paused"),
    **dict.fromkeys(("enabled", "attached", "initialized", "exists", "up", "true"), "good"),
}
_ERROR_WORDS = frozenset({"error", "errors", "failure", "failures", "err"})
_DETAIL_WORDS = frozenset({"message", "msg", "reason", "details", "description"})
_PAST_WORDS = frozenset({"history", "previous", "prev", "desired", "target"})


class Phase(NamedTuple):
    """A word for the state that an object is in, found at `key` of the map `holder`."""

    key: str
    value: str
    holder: Object

    @property
    def tone(self) -> Tone:
        """What the value says."""
        return _TONES_OF_PHASES.get(self.value.lower()) or tone(self.value)

    @property
    def detail(self) -> str:
        """What stands beside the phase to explain it."""
        return _detail_in(self.holder)


class Reading:
    """The signals of one object, each found when first asked for."""

    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.status = map_at(obj, "status")

    @cached_property
    def signals(self) -> list[Signal]:
        """The conditions of the status, or else those one level down, as in Gateway API's `parents`."""
        # Entries with no type are a log of past phases.
        own = [signal for signal in signals_at(self.status) if signal.type]
        return own[-1:] if self._is_log(own) else own or self.inner_signals

    def _is_log(self, signals: list[Signal]) -> bool:
        """Whether each phase was appended as a condition that stays True, so that only the last still holds."""
        if len(signals) < 2 or not all(signal.holds for signal in signals):
            return False
        before, last = (time_at(signal.raw, "lastTransitionTime") for signal in signals[-2:])
        names_phase = any(phase.value.lower() == signals[-1].type.lower() for phase in self.phases)
        return bool(names_phase and before and last and before < last)

    @cached_property
    def inner_signals(self) -> list[Signal]:
        """The conditions one level down."""
        return [signal for _, part in self._parts for signal in signals_at(part)]

    @cached_property
    def summary(self) -> Signal | None:
        """The condition that speaks for the whole object. Of several with its type, one that is not True."""
        for name in _SUMMARIES.split():
            if found := [signal for signal in self.signals if signal.type.lower() == name]:
                return min(found, key=lambda signal: signal.holds is True)
        return None

    @cached_property
    def phases(self) -> list[Phase]:
        """The phases nearest to the top of the status."""
        if whole := text_at(self.obj, "status"):
            return [Phase("status", whole, {})]
        parts = [part for _, part in self._parts]
        found = _phases_among([self.status]) or _phases_among(parts) or _phases_among(_maps_below(parts))
        outcomes = (Phase(key, text_at(self.status, key), self.status) for key in _OUTCOME_KEYS)
        return found or [phase for phase in outcomes if phase.tone != "neutral"]

    @cached_property
    def vital_phases(self) -> list[Phase]:
        """The phases one level down that count whatever the top says: `lastOperation`'s, `jobStatus`'s, any health."""
        return [
            phase
            for key, part in self._parts
            for phase in _phases_in(part, exact=True)
            if words(key)[:1] == ("last",)
            or (self.status[key] is part and (phase.key == "health" or _ends_in_phase(key)))
        ]

    @cached_property
    def detail(self) -> str:
        """The longest text in `message`, `reason` and their like."""
        return _detail_in(self.status)

    @cached_property
    def error(self) -> str:
        """The longest text in `error`, `lastError`, `failureMessage` and their like."""
        texts = (text for key, value in entries_at(self.status) if _is_error(key) for text in _texts(value))
        return max(texts, key=len, default="")

    @cached_property
    def replicas(self) -> tuple[int, int] | None:
        """The lowest count of ready or updated replicas, and the number wanted."""
        have = [count for key in _HAVE if (count := int_at(self.status, key)) is not None]
        candidates = [int_at(self.obj, "spec", "replicas"), *(int_at(self.status, key) for key in _WANT)]
        wanted = next((count for count in candidates if count is not None), None)
        if have and wanted is not None:
            return min(have), wanted
        holders = [self.status, *(part for _, part in self._parts)]
        counts = [*self._named_counts(), *(each for holder in holders for each in _fractions(holder))]
        return min(counts, key=lambda pair: pair[0] - pair[1], default=None)

    def _named_counts(self) -> Iterator[tuple[int, int]]:
        """Counts of something that is not called a replica, such as `readyInstances` of `instances`."""
        for key, value in entries_at(self.status):
            if key.startswith("ready") and (noun := key.removeprefix("ready")) and (have := int_at(value)) is not None:
                total = noun[0].lower() + noun[1:]
                paths = (("spec", total), ("status", f"desired{noun}"), ("status", total))
                if totals := [count for path in paths if (count := int_at(self.obj, *path)) is not None]:
                    yield have, totals[0]

    @cached_property
    def _parts(self) -> list[tuple[str, Object]]:
        """The maps one level down, in lists too."""
        return list(_parts_of(self.status))


def _parts_of(holder: Object) -> Iterator[tuple[str, Object]]:
    for key, value in entries_at(holder):
        if (
            isinstance(value, dict | list)
            and key not in ("conditions", "condition")
            and _PAST_WORDS.isdisjoint(words(key))
        ):
            yield from ((key, part) for part in ([value] if isinstance(value, dict) else maps_at(value)))


def _maps_below(holders: list[Object]) -> list[Object]:
    return [part for holder in holders for _, part in _parts_of(holder)]


def _fractions(holder: Object) -> Iterator[tuple[int, int]]:
    """Counts written for a printer column, such as `ready: 2/3`."""
    for key, value in entries_at(holder):
        if {"ready", "replicas"} & set(words(key)) and (found := _FRACTION.fullmatch(text_at(value))):
            yield int(found[1]), int(found[2])


def _phases_among(holders: list[Object]) -> list[Phase]:
    return [phase for holder in holders for phase in _phases_in(holder, exact=True) or _phases_in(holder, exact=False)]


def _phases_in(holder: Object, *, exact: bool) -> list[Phase]:
    return [
        Phase(key, value, holder)
        for key, value in entries_at(holder)
        if isinstance(value, str) and value.strip() and (key in _PHASE_WORDS if exact else _ends_in_phase(key))
    ]


def _ends_in_phase(key: str) -> bool:
    said = words(key)
    return bool(said) and said[-1] in _PHASE_WORDS and _PAST_WORDS.isdisjoint(said)


def _detail_in(holder: Object) -> str:
    return max((text_at(value) for key, value in entries_at(holder) if _is_detail(key)), key=len, default="")


def _is_detail(key: str) -> bool:
    return not _DETAIL_WORDS.isdisjoint(words(key)[-1:])


def _is_error(key: str) -> bool:
    said = words(key)
    return not _ERROR_WORDS.isdisjoint(said[-2:] if _is_detail(key) else said[-1:])


def _texts(value: object) -> Iterator[str]:
    for item in list_at(value) or [value]:
        if isinstance(item, str):
            yield item.strip()
        yield from (text_at(text).strip() for key, text in entries_at(item) if _is_detail(key) or _is_error(key))
