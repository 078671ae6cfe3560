"""The rules of the status contract, and the checks that need only one version of an object. Pure.

An object that does not claim the contract is held to those that Kubernetes's own conventions share with it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import msgspec

from upwell.healthcheck import follows_contract, is_built_in
from upwell.healthcheck.signals import signal
from upwell.objects.fields import Object, int_at, map_at, maps_at, text_at, time_at, value_at
from upwell.status.bounds import MAX_BYTES, MAX_CAUSES, MAX_LEVELS, MAX_MESSAGE_BYTES
from upwell.status.cause import Cause, ObjectRef, merge_equal
from upwell.status.conditions import READY, RECONCILING, STALLED
from upwell.status.outcome import MAX_CONDITION_MESSAGE_BYTES
from upwell.status.redaction import Redactor
from upwell.status.text import ELLIPSIS, clip, is_legal_reason

_EXCLUSIVE = ((READY, RECONCILING), (READY, STALLED), (READY, "Failed"), (READY, "Error"), (RECONCILING, STALLED))
_MAX_QUOTED_BYTES = 80


class Rule(Enum):
    """What can be breached. `str(rule)` is its name, such as `stale-ready`."""

    NO_READY_CONDITION = 1, "Without a Ready condition, a failure has no place where tools would find it."
    UNEXPLAINED = 1, "An object that is not ready says why."
    ILLEGAL_STATE = 1, "An object is ready, progressing, retrying or stalled, and its conditions and failure agree."
    WRONG_TERMINAL = 2, "A failure built from children is terminal exactly when all of them are."
    FLAPPING = 3, "Starting a retry does not clear a failure, so a lasting fault reads the same at any instant."
    NO_GENERATION = 4, "Without observedGeneration, a Ready from before an edit passes for one from after it."
    WRONG_GENERATION = 4, "observedGeneration is a generation that has existed, and it never goes back."
    STALE_READY = 4, "Ready is True only for the current generation."
    CONTRADICTION = 4, "Conditions that exclude each other are never True together."
    FAILING_CHILD = 4, "An object is ready only when its children are."
    MALFORMED_FAILURE = 5, "status.failure is a tree of causes, with legal reasons and equal siblings merged."
    OUT_OF_BOUNDS = 5, "A failure stays within 32 KiB, 8 levels, 20 causes a node and 2 KiB a message."
    TRANSITION_TIME = 6, "lastTransitionTime moves when a condition's status does, and only then."
    NEEDLESS_WRITES = 6, "A status that differs only in a time or a request id is not worth a write."
    ENDLESS_WRITES = 6, "Once an object is ready, or keeps failing in one way, the writes stop."
    LEAKED_CREDENTIAL = 7, "Everyone who may read an object reads its messages, so they hold no credentials."
    ILLEGAL_CONDITION = 8, "One condition that breaks the standard schema can have a whole status refused."

    def __init__(self, guarantee: int, explanation: str) -> None:
        self.guarantee = guarantee
        self.explanation = explanation

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")

    @classmethod
    def named(cls, name: str) -> "Rule":
        """Return the rule of this name, or raise a `ValueError` that lists them."""
        for rule in cls:
            if str(rule) == name:
                return rule
        raise ValueError(f"{name!r} is no rule of the contract: use one of {', '.join(sorted(map(str, cls)))}")


@dataclass(frozen=True, slots=True)
class Breach:
    """The first time that one object broke one rule."""

    rule: Rule
    object: ObjectRef
    detail: str

    def __str__(self) -> str:
        return f"{self.object}: {self.rule} (guarantee {self.rule.guarantee}): {self.detail}"

    def to_dict(self) -> dict[str, Any]:
        """Return what `-o json` prints."""
        return {
            "rule": str(self.rule),
            "guarantee": self.rule.guarantee,
            "explanation": self.rule.explanation,
            "object": msgspec.to_builtins(self.object),
            "detail": self.detail,
        }


Fault = tuple[Rule, str]


def faults_in(obj: Object) -> Iterator[Fault]:
    """Yield what is wrong with this version of `obj`, however briefly it stands."""
    yield from _generations(obj)
    yield from _contradictions(obj)
    if not is_built_in(obj):  # Several built-in kinds are older than the standard condition.
        yield from _conditions(obj)
    if follows_contract(obj):
        yield from _state(obj)
        yield from _failure(obj)
    yield from _credentials(obj)


def ready_generation(obj: Object) -> int | None:
    """Return the generation that the Ready condition speaks of, if the status says."""
    stamp = int_at(signal(obj, READY).raw, "observedGeneration")
    return int_at(obj, "status", "observedGeneration") if stamp is None else stamp


def quoted(value: object) -> str:
    """Return a short quotation of a value from a status."""
    return repr(clip(value, max_bytes=_MAX_QUOTED_BYTES)) if isinstance(value, str) else "missing"


def _generations(obj: Object) -> Iterator[Fault]:
    generation, overall = int_at(obj, "metadata", "generation"), int_at(obj, "status", "observedGeneration")
    if generation is None:
        return
    ready, stamp = signal(obj, READY), ready_generation(obj)
    if ready.holds and stamp is None and not is_built_in(obj):
        yield Rule.NO_GENERATION, "Ready is True, and neither it nor the status has an observedGeneration"
    if (newest := max(stamp or 0, overall or 0)) > generation:
        yield Rule.WRONG_GENERATION, f"observedGeneration is {newest}, and the object is at generation {generation}"
    elif follows_contract(obj) and ready.raw and stamp != overall:
        yield Rule.WRONG_GENERATION, f"Ready is of generation {stamp}, and the status of {overall}"


def _contradictions(obj: Object) -> Iterator[Fault]:
    for first, second in _EXCLUSIVE:
        if signal(obj, first).holds and signal(obj, second).holds:
            yield Rule.CONTRADICTION, f"{first} and {second} are both True"


def _conditions(obj: Object) -> Iterator[Fault]:
    conditions = maps_at(obj, "status", "conditions")
    for name, count in Counter(text_at(condition, "type") for condition in conditions).items():
        if not name or count > 1:
            yield Rule.ILLEGAL_CONDITION, f"{quoted(name)} appears {count} times" if name else "a condition has no type"
    for condition in conditions:
        name, reason = clip(text_at(condition, "type"), max_bytes=_MAX_QUOTED_BYTES), text_at(condition, "reason")
        if condition.get("status") not in ("True", "False", "Unknown"):
            yield Rule.ILLEGAL_CONDITION, f"the status of {name} is not the text True, False or Unknown"
        if (reason or follows_contract(obj)) and not is_legal_reason(reason):
            yield Rule.ILLEGAL_CONDITION, f"the reason of {name} is {quoted(reason)}, which is not one CamelCase word"
        if time_at(condition, "lastTransitionTime") is None:
            yield Rule.ILLEGAL_CONDITION, f"{name} has no lastTransitionTime that reads as a time"
        if _size(text_at(condition, "message")) > MAX_CONDITION_MESSAGE_BYTES:
            yield Rule.ILLEGAL_CONDITION, f"the message of {name} is over {MAX_CONDITION_MESSAGE_BYTES} bytes"
    ready = signal(obj, READY)
    if ready.holds is False and not (ready.reason or ready.message):
        yield Rule.UNEXPLAINED, "Ready is False, with no reason and no message"


def _state(obj: Object) -> Iterator[Fault]:
    ready, reconciling, stalled = (signal(obj, name).holds for name in (READY, RECONCILING, STALLED))
    failure = map_at(obj, "status", "failure")
    terminal = failure.get("terminal") is True
    if ready is None:
        yield Rule.ILLEGAL_STATE, "Ready is neither True nor False"
    elif ready and failure:
        yield Rule.ILLEGAL_STATE, "Ready is True, and there is a failure"
    elif not (ready or reconciling or stalled):
        yield Rule.ILLEGAL_STATE, "Ready is False, and neither Reconciling nor Stalled is True"
    elif not ready and bool(stalled) != terminal:
        detail = "Stalled is True with no terminal failure" if stalled else "the failure is terminal, and not Stalled"
        yield Rule.ILLEGAL_STATE, detail


def _failure(obj: Object) -> Iterator[Fault]:
    stored = value_at(obj, "status", "failure")
    if stored is None:
        return
    try:
        failure = msgspec.convert(stored, Cause)
    except (msgspec.ValidationError, RecursionError) as error:
        yield Rule.MALFORMED_FAILURE, f"status.failure does not decode: {clip(str(error), max_bytes=200)}"
        return
    nodes = list(failure.walk())
    measures = (
        (len(msgspec.json.encode(stored)), MAX_BYTES, "bytes"),
        (_levels(failure), MAX_LEVELS, "levels"),
        (max(len(node.causes) for node in nodes), MAX_CAUSES, "causes in one node"),
        (max(_size(node.message) for node in nodes), MAX_MESSAGE_BYTES, "bytes in one message"),
    )
    if excess := [f"{size} {unit}" for size, limit, unit in measures if size > limit]:
        yield Rule.OUT_OF_BOUNDS, f"the failure has {' and '.join(excess)}"
        return
    for node in nodes:
        if not is_legal_reason(node.reason):
            yield Rule.MALFORMED_FAILURE, f"the reason {quoted(node.reason)} is not one CamelCase word"
        if len(merge_equal(node.causes)) < len(node.causes):
            yield Rule.MALFORMED_FAILURE, f"equal causes below {quoted(node.reason)} are not merged"
    yield from _terminal_flag(failure)


def _terminal_flag(failure: Cause) -> Iterator[Fault]:
    # Only the top: below it, a parent may have overruled its child's flags, and levels may have been dropped.
    if failure.reason != "ChildFailed" or not failure.causes:
        return
    all_terminal = all(cause.terminal for cause in failure.causes)
    if failure.terminal and not all_terminal:
        yield Rule.WRONG_TERMINAL, "the failure is terminal, though a child's is being retried"
    elif all_terminal and not failure.terminal and not failure.omitted:
        yield Rule.WRONG_TERMINAL, "the failure is not terminal, though every child's is"


def _credentials(obj: Object) -> Iterator[Fault]:
    holders = [signal(obj, name).raw for name in (READY, RECONCILING, STALLED)] + [map_at(obj, "status", "failure")]
    for holder in holders:
        holders.extend(maps_at(holder, "causes"))
    for message in {text_at(holder, "message")[:MAX_CONDITION_MESSAGE_BYTES] for holder in holders}:
        # A cut can go through a mark, and what is left of that looks like a value.
        if ELLIPSIS not in message and Redactor().text(message) != message:
            yield Rule.LEAKED_CREDENTIAL, f"a message holds a credential: {quoted(Redactor().text(message))}"


def _levels(failure: Cause) -> int:
    levels, nodes = 0, [failure]
    while nodes:
        levels, nodes = levels + 1, [cause for node in nodes for cause in node.causes]
    return levels


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
