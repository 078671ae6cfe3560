"""Finding the conditions and phases of an unknown kind."""

from typing import NamedTuple

from upwell.status.fields import Object, entries_at, map_at, text_at
from upwell.status.health.signals import Signal, signals_at


class Phase(NamedTuple):
    value: str
    text: str


def status_signals(obj: Object) -> list[Signal]:
    return signals_at(map_at(obj, "status"))


def phases(obj: Object) -> list[Phase]:
    said = text_at(obj, "status", "message") or text_at(obj, "status", "reason")
    return [
        Phase(value, said or f"status.{key} is {value}")
        for key, value in entries_at(obj, "status")
        if key in ("phase", "state", "status", "health") and isinstance(value, str) and value
    ]
