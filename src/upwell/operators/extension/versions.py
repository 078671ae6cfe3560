"""Version ranges in the syntax of OLM and Helm. Pure.

`semver` parses and orders the versions. The ranges are read here: npm's syntax, which libraries offer, has no `!=` and
no comma, and lets fewer pre-releases in.
"""

import re
from dataclasses import dataclass
from typing import Self

from semver import Version

_PART = r"(?:[0-9]{1,19}|[xX*])"
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_TERM = re.compile(
    rf"\s*(?P<operator>!=?|==|>=|=>|<=|=<|~>|[=><~^]|)\s*v?(?P<parts>{_PART}(?:\.{_PART}){{0,2}})"
    rf"(?:-(?P<prerelease>{_WORDS}))?(?:\+{_WORDS})?(?:\s*,(?!\s*$)|\s+|$)"
)
_HYPHENATED = re.compile(r"([^\s,]+) +- +([^\s,]+)")
_SPELLINGS = {"": "=", "==": "=", "!": "!=", "=>": ">=", "=<": "<=", "~>": "~"}

Rank = tuple[Version, bool, Version]


def rank_of(version: Version, release: str | None) -> Rank:
    """Return what orders bundles: the version, then its rebuilds, which OLM compares as if they were pre-releases."""
    if release and Version.is_valid(f"0.0.0-{release}"):
        return version, True, Version.parse(f"0.0.0-{release}")
    return version, False, Version(0)


@dataclass(frozen=True, slots=True)
class _Term:
    operator: str
    low: Version
    end: Version | None
    """The first version past those that the term's own version stands for, if that is more than one."""
    exact: bool

    def holds(self, version: Version, *, by_order: bool = False) -> bool:
        # For a catalog's ranges, 1.2.x reaches up to 1.3.0 and so holds 1.3.0-rc.1.
        end = self.end.finalize_version() if self.end and by_order and self.operator not in ("~", "^") else self.end
        below = version < self.low
        above = version > self.low if self.exact else end is not None and version >= end
        match self.operator:
            case "<":
                return below
            case ">=":
                return not below
            case ">":
                return above
            case "<=":
                return not above
            case "!=":
                return below or above
        return not below and not above


@dataclass(frozen=True, slots=True)
class Range:
    """Alternatives, each of which is terms that must all hold."""

    text: str
    _alternatives: tuple[tuple[_Term, ...], ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the range that `text` spells, or raise ValueError."""
        return cls(text, tuple(_terms(alternative.strip(), text) for alternative in text.split("||")))

    def spans(self, version: Version) -> bool:
        """Whether `version` is inside by semver's order alone, as a catalog's ranges mean it."""
        return any(all(term.holds(version, by_order=True) for term in terms) for terms in self._alternatives)

    def allows(self, version: Version) -> bool:
        """Like `spans`, but a pre-release matches only an alternative that names one."""
        return any(
            all(term.holds(version) for term in terms)
            for terms in self._alternatives
            if not version.prerelease or any(term.low.prerelease for term in terms)
        )


def _terms(alternative: str, whole: str) -> tuple[_Term, ...]:
    text = _HYPHENATED.sub(r">=\1 <=\2", alternative) if " - " in alternative else alternative
    terms: list[_Term] = []
    position = 0
    while position < len(text) or not terms:
        found = _TERM.match(text, position)
        if found is None:
            raise ValueError(f"{whole!r} is not a version range; write it like 1.2.3, 1.2.x, ~1.2 or '>=1.2.0 <2.0.0'")
        terms.append(_term(found))
        position = found.end()
    return tuple(terms)


def _term(found: re.Match[str]) -> _Term:
    operator = _SPELLINGS.get(found["operator"], found["operator"])
    numbers: list[int] = []
    for part in found["parts"].split("."):
        if not part.isdigit():
            break
        numbers.append(int(part))
    fixed = numbers
    if operator == "~":
        fixed = numbers[:2]
    elif operator == "^":
        fixed = numbers[: next((place + 1 for place, number in enumerate(numbers) if number), len(numbers))]
    # "0" is the lowest pre-release, so that 1.3.0-rc.1 is already past ~1.2.
    end = _version([*fixed[:-1], fixed[-1] + 1], "0") if fixed else None
    exact = len(numbers) == 3 and operator not in ("~", "^")
    return _Term(operator, _version(numbers, found["prerelease"]), end, exact)


def _version(numbers: list[int], prerelease: str | None) -> Version:
    major, minor, patch = [*numbers, 0, 0, 0][:3]
    return Version(major, minor, patch, prerelease)
