"""A change of status, as a value that can be written now or later."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from upwell.status.cause import CONTRACT
from upwell.status.conditions import Condition
from upwell.status.outcome import STANDARD_TYPES, Outcome, stamp, standard_conditions
from upwell.status.redaction import Redactor


@dataclass(frozen=True, slots=True)
class Report:
    """A change of status, which can be laid over whatever is stored by the time it is written.

    None removes a field or a condition. What it does not name, such as another controller's condition, stays.
    """

    generation: int
    outcome: Outcome | None
    """None for `ctx.save()`, which leaves the contract's fields as they are."""
    fields: Mapping[str, Any]
    conditions: Mapping[str, Condition | None]
    refused: frozenset[str] = frozenset()
    """The fields whose values the server will not take."""

    def acceptable(self) -> "Report":
        """Return this without what is refused, for the next attempt: a value that it inherited could never clear."""
        fields = {name: value for name, value in self.fields.items() if name not in self.refused}
        return Report(self.generation, self.outcome, fields, {} if "conditions" in self.refused else self.conditions)

    def onto(self, stored: Mapping[str, Any], *, now: str, redactor: Redactor) -> dict[str, Any]:
        """Return the status to store in place of `stored`."""
        status = {name: value for name, value in {**stored, **self.fields}.items() if value is not None}
        conditions = {entry.get("type"): entry for entry in stored.get("conditions") or () if isinstance(entry, dict)}
        for name, condition in self.conditions.items():
            if condition is None:
                conditions.pop(name, None)
            else:
                old = conditions.get(name, {})
                since = old.get("lastTransitionTime") if old.get("status") == condition.status else None
                stamped = stamp(condition, generation=self.generation, since=since or now, redactor=redactor)
                conditions[name] = {"message": ""} | msgspec.to_builtins(stamped)
        if conditions or "conditions" in status:
            status["conditions"] = list(conditions.values())
        return status


def contract_report(generation: int, outcome: Outcome, waiting_since: datetime | None = None) -> Report:
    """Return the report of the contract's own fields and conditions, and of nothing else."""
    fields = {
        "observedGeneration": generation,
        "contract": CONTRACT,
        "failure": outcome.failure and msgspec.json.decode(msgspec.json.encode(outcome.failure)),  # Lists, as stored.
        "waitingSince": waiting_since and msgspec.to_builtins(waiting_since),
    }
    standard = {condition.type: condition for condition in standard_conditions(outcome)}
    return Report(generation, outcome, fields, dict.fromkeys(STANDARD_TYPES) | standard)
