"""What a search can find, beside the rules of `upwell lint`."""

from collections.abc import Iterable
from dataclasses import dataclass

from upwell.diagnose.lint.rules import Rule

GUARANTEE_OF = {
    "operator-died": 1,
    "swallowed-failure": 1,
    "stuck-finalizer": 1,
    "failed-by-sibling": 1,
    "not-risen": 2,
    "not-cleared": 3,
    "not-recovered": 3,
    "stale-message": 3,
    "falsely-ready": 4,
    "missed-change": 4,
    "stale-copy": 4,
    "drift": 4,
    "lost-error": 5,
    "no-rest": 6,
    "restart-writes": 6,
    "leaked-secret": 7,
    "unwritten-status": 8,
    "unreported-refusal": 8,
    "wrong-deletion": 9,
    "readopted": 9,
    "silent-deletion": 9,
    "overwritten": 9,
    "not-withdrawn": 9,
    "job-repeated": 10,
    "stray-daemon": 10,
    "hot-loop": 10,
} | {str(rule): rule.guarantee for rule in Rule}

_TITLES = (
    "nothing is swallowed",
    "it rises",
    "it clears",
    "never falsely ready",
    "every error is kept",
    "quiet",
    "secrets stay out",
    "a failure to report is reported",
    "nothing of others' is deleted",
    "a loop is a failure",
)


@dataclass(frozen=True)
class Breach:
    """A broken rule, and a sentence that says what happened."""

    rule: str
    detail: str

    def __str__(self) -> str:
        number = GUARANTEE_OF[self.rule]
        return f"Guarantee {number} ({_TITLES[number - 1]}) is breached [{self.rule}]:\n  {self.detail}"


class Breached(Exception):
    """Ends a trial."""

    def __init__(self, breach: Breach) -> None:
        super().__init__(str(breach))
        self.breach = breach


def rules_named(names: Iterable[str]) -> frozenset[str]:
    """Return `names` as a set, or raise a `ValueError` that lists the rules."""
    found = frozenset([names] if isinstance(names, str) else names)
    if unknown := sorted(found - GUARANTEE_OF.keys()):
        raise ValueError(f"{unknown[0]!r} is no rule: use one of {', '.join(sorted(GUARANTEE_OF))}")
    return found
