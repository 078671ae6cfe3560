"""What a CRD can say about a field beyond its type. Each goes in `Annotated`, beside any `msgspec.Meta`."""

from dataclasses import dataclass
from enum import Enum
from typing import Final


@dataclass(frozen=True, slots=True)
class Rule:
    """A CEL expression that the API server checks on each write, and what it answers when that is false.

    `self` is the field, or the object when the rule is in a class's `rules=`. Fields have their camelCase names.

    Args:
        expression: CEL that must be true.
        message: What a refused write is told.

    Example:
        ```python
        class Range(Model, rules=[Rule("self.low <= self.high", "low is above high")]):
            low: int
            high: int
        ```
    """

    expression: str
    message: str


@dataclass(frozen=True, slots=True, init=False)
class KeyedBy:
    """Makes a list of models a map on these fields: no two entries share them, and apply merges entry by entry.

    Args:
        field: The name of a field of the list's model.
        *more: Further fields of the key.

    Example:
        ```python
        class Port(Model):
            name: str
            number: int

        class ServerSpec(Model):
            ports: Annotated[list[Port], KeyedBy("name")] = []
        ```
    """

    fields: tuple[str, ...]

    def __init__(self, field: str, *more: str) -> None:
        object.__setattr__(self, "fields", (field, *more))


class _Flag(Enum):
    ATOMIC = "Atomic"
    DISPENSABLE = "Dispensable"
    IMMUTABLE = "Immutable"


Atomic: Final = _Flag.ATOMIC
"""Server-side apply replaces this list, dict or model whole, and never merges into it."""

Dispensable: Final = _Flag.DISPENSABLE
"""The operator can work without this field of a status, so an older CRD that lacks it only costs a warning."""

Immutable: Final = _Flag.IMMUTABLE
"""The API server refuses to change, set or unset this field once the object exists."""
