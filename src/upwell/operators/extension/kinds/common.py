"""What the kinds share."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from upwell import Model, Rule, matches_selector, to_wire
from upwell.operators._shared import DNS_LABEL

AVAILABLE = "Available"
BLOCKED = "Blocked"
PROGRESSING = "Progressing"
RETRYING = "Retrying"
SUCCEEDED = "Succeeded"

DnsLabel = Annotated[str, Meta(pattern=f"^{DNS_LABEL}$", max_length=63)]
Name = Annotated[str, Meta(min_length=1, max_length=253)]
DeadlineMinutes = Annotated[int, Meta(ge=1, le=720)]


def one_member(discriminator: str, **members: str) -> list[Rule]:
    """Return the rules of a union: each value of the field `discriminator` goes with one member, and only with it."""
    return [
        Rule(
            f"(self.{discriminator} == '{value}') == has(self.{member})",
            f"set {member} when {discriminator} is {value}, and only then",
        )
        for value, member in members.items()
    ]


class LabelRequirement(Model):
    """One expression of a label selector."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = []


class LabelSelector(Model):
    """A standard label selector. An empty one matches everything."""

    match_labels: dict[str, str] = {}
    match_expressions: list[LabelRequirement] = []

    def matches(self, labels: Mapping[str, str]) -> bool:
        return matches_selector(to_wire(self), labels)
