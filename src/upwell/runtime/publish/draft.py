"""From an attempt's outcome to the status that says it. Pure."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from upwell.model import Resource, Status, to_wire
from upwell.runtime.declare.reconciler import Projection
from upwell.status.conditions import Condition
from upwell.status.outcome import STANDARD_TYPES, Outcome, standard_conditions, with_true_values
from upwell.status.report import Report, contract_report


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

        Raises what the projection raises, `msgspec.ValidationError` for a field of the wrong type, and
        `UnicodeEncodeError` for one with a lone surrogate.
        """
        if outcome and not self._projection and self._is_untouched():
            return contract_report(self._generation, outcome, waiting_since)
        # A copy, so that an early write's projection does not leak into the handler that is still running.
        status = self._checked(self._obj.status)
        if outcome is None:
            return Report(self._generation, None, _own_fields(status), self._own_conditions(status))
        standard = {}
        if self._projection:
            status.observed_generation, status.failure = self._generation, outcome.failure
            own = [condition for condition in status.conditions if condition.type not in STANDARD_TYPES]
            status.conditions = standard_conditions(outcome) + own
            projected = replace(self._obj, status=status)
            self._projection(projected, outcome)
            status = self._checked(projected.status)
            standard = {worded.type: worded for worded in with_true_values(status.conditions, outcome)}
        return self._over(contract_report(self._generation, outcome, waiting_since), status, standard)

    def salvage(self, outcome: Outcome, waiting_since: datetime | None, stored: Mapping[str, Any]) -> Report:
        """Return `outcome` with no projection, and with each field that is of the wrong type as it is in `stored`."""
        status = msgspec.convert(stored, self._status_type)
        for name in status.__struct_fields__:
            with suppress(Exception):  # `report` has raised for the first such field, and will for each next one.
                changed = replace(status, **{name: getattr(self._obj.status, name)})
                status = self._checked(changed)
        return self._over(contract_report(self._generation, outcome, waiting_since), status, {})

    def _is_untouched(self) -> bool:
        """Whether the kind has no status of its own, and the handler has set no condition."""
        if self._touched or _own_field_names(self._status_type):
            return False
        status = self._obj.status
        return type(status) is self._status_type and status.conditions == list(self._at_start.values())

    def _checked(self, status: Status) -> Status:
        """Return a copy of `status`, or raise if it could not be stored and read back."""
        wire = to_wire(status)
        copy = msgspec.convert(wire, self._status_type)
        # Only encoding finds a lone surrogate. In a condition's reason or message one is replaced.
        texts = [wire.get(name) for name in _own_field_names(self._status_type)]
        msgspec.json.encode(texts + [condition.type for condition in copy.conditions])
        return copy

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
