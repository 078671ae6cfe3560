"""What an edge is, and what it works with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import Graph
from upwell.diagnose.sources.source import Address, Reader
from upwell.healthcheck.verdict import Flag
from upwell.status.cause import ObjectRef
from upwell.status.redaction import Redactor

Rights = Mapping[tuple[str, str], Mapping[str, tuple[str, ...]]]
"""By the group and kind of a finding: the kinds that are read below it, each with its verbs."""


class Need(NamedTuple):
    """An object that `referrer` names in `field`, and that is missing or has not been looked for yet."""

    referrer: Finding
    address: Address
    field: str
    may_be_output: bool
    """True if the referrer may be about to create it."""
    is_known_missing: bool


@dataclass(kw_only=True, slots=True)
class Walk:
    """One walk in progress."""

    reader: Reader
    graph: Graph
    steady: bool
    """Whether messages must stay the same while a fault lasts."""
    may_read: Callable[[Finding, Address], bool]
    may_hide_failure: Callable[[Finding], bool]
    redactor: Redactor = field(default_factory=Redactor)
    needs: list[Need] = field(default_factory=list)

    @property
    def seeks_hidden(self) -> bool:
        """Whether the target says that it is ready, and the walk looks for a failure below it all the same."""
        return self.may_hide_failure(self.graph.top)


@dataclass(frozen=True, slots=True)
class Edge:
    """One way to learn more about a finding. `follow` gets all the findings of one level that it `applies` to."""

    applies: Callable[[Finding], bool]
    follow: Callable[[Walk, Sequence[Finding]], Awaitable[None]]
    rights: Rights = field(default_factory=dict)
    """What an operator must be granted for it, besides the right to list Events."""


def one_by_one(
    follow: Callable[[Walk, Finding], Awaitable[None]],
) -> Callable[[Walk, Sequence[Finding]], Awaitable[None]]:
    """Return a follower of a level, given one of a single finding."""

    async def follow_level(walk: Walk, level: Sequence[Finding]) -> None:
        for finding in level:
            await follow(walk, finding)

    return follow_level


def of_kind(*kinds: tuple[str, str]) -> Callable[[Finding], bool]:
    """Return a test for findings of these kinds."""
    return lambda finding: finding.kind in kinds


def missing(referrer: Finding, address: Address, field: str) -> Finding:
    """Return the failure of an object that `referrer` names in `field`, and that does not exist."""
    kind, namespace, name = address
    ref = ObjectRef(api_version=kind.api_version, kind=kind.name, namespace=namespace, name=name)
    message = f'{ref.kind} "{ref.name}" does not exist, and {referrer.object} names it in {field}'
    flags = frozenset([Flag.MISSING])
    return Finding(ref, "failing", "NotFound", message, parent=referrer, depth=referrer.depth + 1, flags=flags)
