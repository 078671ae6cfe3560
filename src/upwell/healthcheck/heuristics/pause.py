"""Telling that someone has paused an object."""

from upwell.healthcheck.constructors import verdict
from upwell.healthcheck.heuristics.reading import Reading
from upwell.healthcheck.heuristics.words import tone
from upwell.healthcheck.signals import Signal, truth
from upwell.healthcheck.verdict import Health
from upwell.objects.fields import Object, entries_at, map_at

_SWITCHES = ("suspend", "suspended", "paused", "pause")


def pause_requested(obj: Object) -> Health | None:
    """Return `suspended` if the spec or an annotation asks for that."""
    spec = map_at(obj, "spec")
    holders = [("spec", spec), *((f"spec.{key}", map_at(spec, key)) for key in spec if str(key).endswith("trategy"))]
    for path, holder in holders:
        for switch in _SWITCHES:
            if switch in holder and truth(holder[switch]):
                return verdict("suspended", "Suspended", f"{path}.{switch} is true")
    for key, value in entries_at(obj, "metadata", "annotations"):
        if key.endswith("/paused") and truth(value) is not False:
            return verdict("suspended", "Suspended", f"the annotation {key} is set")
    return None


def pause_reported(reading: Reading) -> Health | None:
    """Return `suspended` if the status of an unknown kind says so."""
    for signal in reading.signals:
        if _says_paused(signal):
            return verdict("suspended", signal.reason or signal.type, signal.text)
    for phase in reading.phases:
        if phase.tone == "paused":
            return verdict("suspended", phase.value, phase.detail or f"{phase.key} is {phase.value}")
    return None


def _says_paused(signal: Signal) -> bool:
    if signal.type == "Stopped" or tone(signal.type) == "paused":
        return bool(signal.holds)
    return not signal.holds and tone(signal.reason) == "paused"
