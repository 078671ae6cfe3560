"""From an attempt's outcome to the status that says it. Pure."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from upwell.model import Resource, Status, to_wire
from upwell.runtime.declare.operator import Projection
from upwell.status.cause import CONTRACT
from upwell.status.conditions import Condition
from upwell.status.outcome import STANDARD_TYPES, Outcome, stamp, standard_conditions, with_true_values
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


class Draft:
    """The status of the handler's copy of an object, from which each write of one attempt is made."""

    def __init__(self, obj: Resource, projection: Projection[Any] | None, unwritten: Report | None) -> None:
        self._obj = obj
        self._generation = obj.metadata.generation
        self._status_type = type(obj.status)
        self._projection = projection
        self._at_start = {condition.type: condition for condition in obj.status.conditions}
        self._touched = set(unwritten.conditions) if unwritten else set()

    def report(self, outcome: Outcome | None, waiting_since: datetime | None) -> Report:
        """Return all that the handler has set, with `outcome` and its projection.

        Raises what the projection raises, and `msgspec.ValidationError` for a field of the wrong type.
        """
        # A copy, so that an early write's projection does not leak into the handler that is still running.
        status = msgspec.convert(to_wire(self._obj.status), self._status_type)
        if outcome is None:
            return Report(self._generation, None, _own_fields(status), self._own_conditions(status))
        standard = {}
        if self._projection:
            status.observed_generation, status.failure = self._generation, outcome.failure
            own = [condition for condition in status.conditions if condition.type not in STANDARD_TYPES]
            status.conditions = standard_conditions(outcome) + own
            projected = replace(self._obj, status=status)
            self._projection(projected, outcome)
            status = msgspec.convert(to_wire(projected.status), self._status_type)
            standard = {worded.type: worded for worded in with_true_values(status.conditions, outcome)}
        return self._over(contract_report(self._generation, outcome, waiting_since), status, standard)

    def salvage(self, outcome: Outcome, waiting_since: datetime | None, stored: Mapping[str, Any]) -> Report:
        """Return `outcome` with no projection, and with each field that is of the wrong type as it is in `stored`."""
        status = msgspec.convert(stored, self._status_type)
        for name in status.__struct_fields__:
            with suppress(Exception):  # `report` has raised for the first such field, and will for each next one.
                changed = replace(status, **{name: getattr(self._obj.status, name)})
                status = msgspec.convert(to_wire(changed), self._status_type)
        return self._over(contract_report(self._generation, outcome, waiting_since), status, {})

    def _over(self, contract: Report, status: Status, worded: Mapping[str, Condition]) -> Report:
        fields = {**_own_fields(status), **contract.fields}
        conditions = {**contract.conditions, **worded, **self._own_conditions(status)}
        return Report(self._generation, contract.outcome, fields, conditions)

    def _own_conditions(self, status: Status) -> dict[str, Condition | None]:
        current = {condition.type: condition for condition in status.conditions}
        names = dict.fromkeys((*current, *self._at_start, *self._touched))
        self._touched.update(name for name in names if current.get(name) != self._at_start.get(name))
        return {name: current.get(name) for name in names if name in self._touched and name not in STANDARD_TYPES}


def _own_fields(status: Status) -> dict[str, Any]:
    names = _own_field_names(type(status))
    wire = to_wire(status) if names else {}
    return {name: wire.get(name) for name in names}


@cache
def _own_field_names(status_type: type[Status]) -> tuple[str, ...]:
    return tuple(name for name in status_type.__struct_encode_fields__ if name not in Status.__struct_encode_fields__)
