"""How an attempt went, and the conditions that say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar, cast

import msgspec
from msgspec.structs import replace

from upwell.status.cause import Cause
from upwell.status.conditions import READY, RECONCILING, STALLED, Condition
from upwell.status.redaction import MARK, Redactor
from upwell.status.text import clip, legal_reason, mask_volatile

MAX_CONDITION_MESSAGE_BYTES = 32768
STANDARD_TYPES = (READY, RECONCILING, STALLED)

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What a projection is given: the result of an attempt, redacted and within the bounds."""

    failure: Cause | None = None
    """What goes into `status.failure`."""
    waiting: Cause | None = None
    """What the attempt waits for, in the shape of a cause. A failure outranks it."""
    finished: bool = True
    """False for the one early write of an attempt that is still running."""
    _notes: Mapping[type, object] = field(default_factory=dict, repr=False)

    @property
    def state(self) -> Literal["ready", "progressing", "retrying", "stalled"]:
        """The state of the contract that this outcome puts the object in."""
        if self.failure:
            return "stalled" if self.failure.terminal else "retrying"
        return "progressing" if self.waiting else "ready"

    @property
    def reason(self) -> str:
        """What Ready says by default: the reason of the first root cause, or of the wait."""
        shown = self.failure or self.waiting
        return shown.root_cause.reason if shown else "Reconciled"

    @property
    def message(self) -> str:
        """The message that goes with `reason`."""
        shown = self.failure or self.waiting
        return shown.root_cause.message if shown else ""

    def noted(self, kind: type[T]) -> T | None:
        """Return the last value of this type that the handler gave to `ctx.note`, if it got that far."""
        return cast(T | None, self._notes.get(kind))


def standard_conditions(outcome: Outcome) -> list[Condition]:
    """Return Ready, and whichever of Reconciling and Stalled is True."""
    state, reason, message = outcome.state, outcome.reason, outcome.message
    if state == "ready":
        return [Condition(type=READY, status="True", reason=reason)]
    ready = Condition(type=READY, status="False", reason=reason, message=message)
    if outcome.failure is None:
        return [ready, Condition(type=RECONCILING, status="True", reason=reason, message=message)]
    if state == "stalled":
        return [ready, Condition(type=STALLED, status="True", reason=outcome.failure.reason, message=message)]
    return [ready, Condition(type=RECONCILING, status="True", reason="RetryingAfterFailure", message=message)]


def with_true_values(conditions: Sequence[Condition], outcome: Outcome) -> list[Condition]:
    """Return the standard conditions of `outcome`, worded as in `conditions` wherever those tell the truth."""
    worded = {condition.type: condition for condition in conditions}
    return [
        own if (own := worded.get(condition.type)) and own.status == condition.status else condition
        for condition in standard_conditions(outcome)
    ]


def stamp(condition: Condition, *, generation: int, since: str, redactor: Redactor) -> Condition:
    """Return `condition` fit to store: one illegal entry would have the whole status refused."""
    return replace(
        condition,
        reason=legal_reason(condition.reason or condition.type, default="Unknown"),
        message=condition.message
        and clip(_redacted(condition.message, redactor), max_bytes=MAX_CONDITION_MESSAGE_BYTES),
        observed_generation=generation,
        last_transition_time=since,
    )


def _redacted(message: str, redactor: Redactor) -> str:
    """Redact `message`. Of a JSON object only the string values are touched, so that it still parses."""
    try:
        document = msgspec.json.decode(message) if message.startswith("{") else None
        if document is None:
            return redactor.text(message)
        redacted = _redacted_values(document, redactor)
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError):
        return redactor.text(message)
    if redacted == document:
        return message
    text = msgspec.json.encode(redacted).decode()
    # The mark is longer than the shortest secrets, and JSON that grew past the bound would be cut.
    return text if len(text.encode()) <= MAX_CONDITION_MESSAGE_BYTES else text.replace(MARK, "***")


def _redacted_values(value: object, redactor: Redactor) -> object:
    if isinstance(value, dict):
        return {key: _redacted_values(item, redactor) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted_values(item, redactor) for item in value]
    return redactor.text(value) if isinstance(value, str) else value


def fingerprint(failure: Cause | None) -> int | None:
    """Return a value that is equal for two reports of one fault, whose times and request ids differ."""
    if failure is None:
        return None
    return hash(tuple(replace(node, message=mask_volatile(node.message), causes=()) for node in failure.walk()))
