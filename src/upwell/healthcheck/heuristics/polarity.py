"""What a condition means when it is True, from its whole name, its reason and its siblings."""

from upwell.healthcheck.heuristics.reading import Reading
from upwell.healthcheck.heuristics.words import Tone, reports_error, tone, tone_of_type, words
from upwell.healthcheck.signals import Signal

_ABILITIES = frozenset({"upgradeable", "upgradable", "migratable", "evictable"})
# A name that ends so states an ability or a setting, whatever comes before: `UnsupportedConfigUpgradeable`.
_SETTINGS = _ABILITIES | {"enabled", "allowed", "managed"}
_FAULTS = ("degraded", "fail", "error", "unhealthy", "stalled")
_OVERALL_FAULTS = ("Degraded", "Failing")


def polarity(signal: Signal, reading: Reading) -> Tone:
    """Return the tone of the condition's type, unless its context shows that a bad word in it names no fault."""
    found = tone_of_type(signal.type)
    if found not in ("bad", "unmet"):
        return found
    if not _SETTINGS.isdisjoint(words(signal.type)[-1:]):
        return "neutral"
    if signal.type in _OVERALL_FAULTS or not signal.holds or reports_error(signal.message):
        return found
    # `PublicAccessBlocked` is as it should be if its reason is a success.
    is_success = tone(signal.reason) == "good" and len(words(signal.type)) > 1 and not _is_plainly_a_fault(signal)
    return "neutral" if is_success or (denies_any_fault(reading) and not _is_plainly_a_fault(signal)) else found


def is_ability(signal: Signal) -> bool:
    """Whether the condition says what could be done to the object, so that False is no fault."""
    return not _ABILITIES.isdisjoint(words(signal.type)[-1:])


def names_a_drawback(signal: Signal) -> bool:
    """Whether the condition is one that is False when all is well."""
    return tone_of_type(signal.type) == "bad" or not {"disabled", "deprecated"}.isdisjoint(words(signal.type))


def denies_any_fault(reading: Reading) -> bool:
    """Whether the summary holds, and the controller also says in so many words that the whole is not degraded."""
    overall = [each for each in reading.signals if each.type in _OVERALL_FAULTS]
    return bool(reading.summary and reading.summary.holds and overall) and all(each.holds is False for each in overall)


def _is_plainly_a_fault(signal: Signal) -> bool:
    said = words(signal.type)
    return any(word.startswith(_FAULTS) for word in said[:1] + said[-1:])
