"""What the kinds share."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from upwell import Model, Rule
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

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator in ("In", "NotIn") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class LabelSelector(Model):
    """A standard label selector. An empty one matches everything."""

    match_labels: dict[str, str] = {}
    match_expressions: list[LabelRequirement] = []

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            expression.holds(labels) for expression in self.match_expressions
        )
