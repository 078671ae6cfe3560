"""A script: the steps of one trial, each written like a command line."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

Choice = int | str
"""A name, or a number that picks among whatever names there are when the step is played."""


@dataclass(frozen=True)
class Step:
    """One disturbance: `ACTION [TARGET [DETAIL]] [--FAULT[=DETAIL]]`."""

    action: str
    target: Choice = ""
    detail: Choice = ""
    fault: str = ""
    fault_detail: Choice = ""

    @classmethod
    def parse(cls, line: str) -> Self:
        """Return the step that `str` wrote, or raise `ValueError`."""
        words = shlex.split(line)
        fault, _, fault_detail = (words.pop()[2:] if words and words[-1].startswith("--") else "").partition("=")
        if not 1 <= len(words) <= 3 or any(word.startswith("--") for word in words):
            raise ValueError(f"{line!r} is no step: write ACTION [TARGET [DETAIL]] [--FAULT[=DETAIL]]")
        action, target, detail = [*words, "", ""][:3]
        return cls(action, target, detail, fault, fault_detail)

    def without_fault(self) -> Self:
        return replace(self, fault="", fault_detail="")

    def __str__(self) -> str:
        fault = self.fault and f"--{self.fault}={self.fault_detail}".removesuffix("=")
        return shlex.join(str(word) for word in (self.action, self.target, self.detail, fault) if word != "")


def choose(choice: Choice, names: Sequence[str]) -> str | None:
    """Return the one of `names` that `choice` picks, or None."""
    if isinstance(choice, str):
        return choice if choice in names else None
    return names[choice % len(names)] if names else None


class _Weighted(Protocol):
    @property
    def weight(self) -> int: ...


def weighted(table: Mapping[str, _Weighted]) -> list[str]:
    """Return each name as often as its weight says."""
    return [name for name, each in table.items() for _ in range(each.weight)]
