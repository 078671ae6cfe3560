"""The fields of the status contract."""

from datetime import datetime
from typing import Annotated, Literal

from upwell.model.base import Model
from upwell.model.markers import KeyedBy
from upwell.status.cause import Cause
from upwell.status.conditions import Condition

_TRUTH: dict[bool | None, Literal["True", "False", "Unknown"]] = {True: "True", False: "False", None: "Unknown"}


class Status(Model):
    """What the operator last observed."""

    observed_generation: int = -1
    """The generation that this status describes; -1 until the operator has seen the object."""
    conditions: Annotated[list[Condition], KeyedBy("type")] = []
    """Ready, Reconciling, Stalled, and the kind's own conditions."""
    failure: Cause | None = None
    """What is wrong, down to its root causes. Absent when nothing is."""
    contract: str | None = None
    """The version of the status contract that these fields keep."""
    waiting_since: datetime | None = None
    """When the wait for an unready child began."""

    def condition(self, type: str) -> Condition | None:
        """Return the condition of this type, if there is one.

        Args:
            type: Such as "Ready".

        Example:
            >>> Status().condition("Ready") is None
            True
        """
        return next((condition for condition in self.conditions if condition.type == type), None)

    def is_true(self, type: str) -> bool:
        """Whether there is a condition of this type, and it is True.

        Args:
            type: Such as "Ready".

        Example:
            >>> Status().is_true("Ready")
            False
        """
        condition = self.condition(type)
        return condition is not None and condition.is_true

    def set_condition(self, type: str, status: bool | None, reason: str, message: str = "") -> None:
        """Add a condition, or replace the one of its type where it stands.

        Args:
            type: The condition's name, in CamelCase.
            status: None is Unknown.
            reason: CamelCase and stable, for programs.
            message: For people.

        Raises:
            TypeError: If `status` is not True, False or None.

        Example:
            >>> status = Status()
            >>> status.set_condition("Certified", True, "Issued")
            >>> status.is_true("Certified")
            True
        """
        if not (status is None or isinstance(status, bool)):
            raise TypeError(f"the status of the condition {type} is True, False or None, not {status!r}")
        new = Condition(type=type, status=_TRUTH[status], reason=reason, message=message)
        for index, old in enumerate(self.conditions):
            if old.type == type:
                self.conditions[index] = new
                return
        self.conditions.append(new)

    def remove_condition(self, type: str) -> None:
        """Remove the condition of this type, if there is one.

        Args:
            type: The condition's name.

        Example:
            ```python
            site.status.remove_condition("Certified")
            ```
        """
        self.conditions[:] = [condition for condition in self.conditions if condition.type != type]
