"""Conditions, however a controller spells them."""

from typing import NamedTuple

from upwell.status.fields import Object, entries_at, maps_at, text_at, value_at
from upwell.status.health.verdicts import failing, progressing
from upwell.status.verdict import Health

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


def signals_at(holder: object, key: str = "conditions") -> list[Signal]:
    """Return the conditions under `key`, which are a list or a map by type."""
    listed = [_signal(text_at(raw, "type"), raw) for raw in maps_at(holder, key)]
    return listed or [
        _signal(text_at(raw, "type") or name, raw) for name, raw in entries_at(holder, key) if isinstance(raw, dict)
    ]


def signal(obj: object, type: str) -> Signal:
    """Return the condition of exactly this type in the status of `obj`; an absent one is Unknown, with empty `raw`."""
    for raw in maps_at(obj, "status", "conditions"):
        if raw.get("type") == type:
            return _signal(type, raw)
    return Signal(type, None, "", "", {})


def _signal(type: str, raw: Object) -> Signal:
    holds = truth(value_at(raw, "status"))
    return Signal(type.rpartition("/")[2], holds, text_at(raw, "reason"), text_at(raw, "message"), raw)
