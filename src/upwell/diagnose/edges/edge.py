"""What an edge is, and what it works with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from upwell.diagnose.edges.references import is_name
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import Graph
from upwell.diagnose.sources.source import Address, Reader
from upwell.diagnose.wording import Wording
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object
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
    wording: Wording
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


def add_missing(referrer: Finding, address: Address, field: str) -> Finding:
    """Return a new failure below `referrer`: an object that it names in `field`, and that does not exist."""
    kind, namespace, name = address
    ref = ObjectRef(api_version=kind.api_version, kind=kind.name, namespace=namespace, name=name)
    message = f'{ref.kind} "{ref.name}" does not exist, and {referrer.object} names it in {field}'
    return referrer.add_below(ref, "failing", "NotFound", message, Flag.MISSING)


async def look_up(walk: Walk, address: Address) -> Object | None:
    """Return the object at `address`; an empty one if it does not exist, and None if that is not known.

    In a dump, one counts as missing if others of its kind were saved from the same namespace.
    """
    if not all(map(is_name, (address.name, address.namespace or "default"))):
        return None
    found = await walk.reader.fetch([address])
    if address in found:
        return found[address] or {}
    return {} if walk.reader.is_dump and await walk.reader.select(address.kind, address.namespace) else None


def add_needed(walk: Walk, parent: Finding, obj: Object) -> Finding | None:
    """Put `obj` below `parent`, and return its finding; None if a limit or a cycle keeps it out."""
    walk.graph.add(parent, obj)
    ref = ObjectRef.of(obj)
    return next((each for each in reversed(parent.below) if each.object == ref), None)
