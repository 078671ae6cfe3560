"""Conditions, however a controller spells them."""

from typing import NamedTuple

from upwell.healthcheck.constructors import failing, progressing
from upwell.healthcheck.verdict import Health
from upwell.objects.fields import Object, entries_at, map_at, maps_at, text_at

_TRUTH = {"true": True, "false": False}


class Signal(NamedTuple):
    """One condition. `holds` is None when its status is Unknown, absent or unreadable."""

    type: str
    holds: bool | None
    reason: str
    message: str
    raw: Object

    @property
    def text(self) -> str:
        """The message, or else the condition put into words."""
        state = "Unknown" if self.holds is None else str(self.holds)
        return self.message.strip() or f"condition {self.type} is {state}"

    @property
    def severity(self) -> str:
        """`Error`, `Warning` or `Info`, where the controller grades its conditions."""
        return text_at(self.raw, "severity")

    def as_failure(self, *, terminal: bool = False) -> Health:
        """Return the verdict `failing`, in this condition's words."""
        return failing(self._reason, self.text, terminal=terminal)

    def as_progress(self) -> Health:
        """Return the verdict `progressing`, in this condition's words."""
        return progressing(self._reason, self.text)

    @property
    def _reason(self) -> str:
        return self.reason or (self.type if self.holds else f"Not{self.type}")


def truth(value: object) -> bool | None:
    """Return what a bool, or `true` or `false` in any case, says; None for anything else."""
    if isinstance(value, bool):
        return value
    return _TRUTH.get(value.lower()) if isinstance(value, str) else None


def signals_at(holder: object) -> list[Signal]:
    """Return the `conditions` of `holder`, which are a list or a map by type; or its one `condition`."""
    if listed := maps_at(holder, "conditions"):
        return [_signal(text_at(raw, "type"), raw) for raw in listed]
    if type := text_at(holder, "condition", "type"):
        return [_signal(type, map_at(holder, "condition"))]
    by_type = entries_at(holder, "conditions")
    return [_signal(text_at(raw, "type") or name, raw) for name, raw in by_type if isinstance(raw, dict)]


def signal(obj: object, type: str) -> Signal:
    """Return the condition of exactly this type in the status of `obj`; an absent one is Unknown, with empty `raw`."""
    for raw in maps_at(obj, "status", "conditions"):
        if raw.get("type") == type:
            return _signal(type, raw)
    return Signal(type, None, "", "", {})


def _signal(type: str, raw: Object) -> Signal:
    holds = truth(raw.get("status", raw.get("state")))
    return Signal(type.rpartition("/")[2], holds, text_at(raw, "reason"), text_at(raw, "message"), raw)
