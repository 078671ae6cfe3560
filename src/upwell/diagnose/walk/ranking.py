"""From everything that a walk found to the few root causes, and the failure tree that leads to them."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from upwell.diagnose.finding import RANK, Finding
from upwell.diagnose.masking import fault_of
from upwell.status.cause import Cause
from upwell.status.text import legal_reason


def worst_below(top: Finding) -> dict[Finding, int]:
    """Return, for `top` and all below it, the best rank among the findings strictly below each. Leaves come first."""
    worst: dict[Finding, int] = {}
    stack = [top]
    while stack:
        finding = stack[-1]
        if pending := [each for each in finding.below if each not in worst]:
            stack += pending
        else:
            worst[stack.pop()] = max([max(each.rank, worst[each]) for each in finding.below], default=0)
    return worst


def root_causes(top: Finding, *, in_stored_order: bool = False) -> list[Finding]:
    """Return the deepest findings of the best rank, one for each group of equal ones, with `count` set."""
    if not top.below and not top.stored:
        return [top] if top.rank else []  # Most objects of a survey.
    worst = worst_below(top)
    best = max(top.rank, worst[top])
    if best <= RANK["unknown"]:
        return [top] if top.rank else []  # An object that cannot be judged explains no other.
    groups = _groups([each for each in top.reachable() if each.rank == best and worst[each] < best])
    leaders = []
    for group in groups:
        leader = group[0] if in_stored_order else min(group, key=_name)
        leader.count = sum(each.stored.count if each.stored else each.count for each in group)
        leaders.append(leader)
    return leaders if in_stored_order else sorted(leaders, key=lambda each: (-each.depth, -each.count, _name(each)))


def as_cause(finding: Finding) -> Cause:
    """Return `finding` alone, as a leaf."""
    return Cause(
        object=finding.object,
        reason=legal_reason(finding.reason),
        message=finding.full_message,
        terminal=finding.terminal,
        step=finding.stored.step if finding.stored else None,
        count=finding.count,
    )


def failure_tree(top: Finding, leaves: Sequence[Finding]) -> Cause:
    """Return the paths from `top` to each of `leaves`. What an object stores stays as it is, and only grows deeper."""
    branches: dict[Finding, dict[Finding, None]] = {}
    for leaf in leaves:
        for parent, child in pairwise(leaf.path()):
            branches.setdefault(parent, {})[child] = None

    def build(finding: Finding) -> Cause:
        if stored := finding.stored:
            below = finding.below if stored.causes else branches.get(finding, ())
            heads_tree = not (finding.parent and finding.parent.stored and finding.parent.stored.causes)
            where = finding.object if heads_tree else stored.object
            return replace(stored, object=where, causes=tuple(map(build, below)))
        causes = tuple(map(build, branches.get(finding, ())))
        if finding.verdict == "failing":
            return replace(as_cause(finding), causes=causes)
        root = causes[0].root_cause
        message = f"{root.object}: {root.message}"
        return Cause(object=finding.object, reason="ChildFailed", message=message, terminal=False, causes=causes)

    return build(top)


def _groups(findings: list[Finding]) -> list[list[Finding]]:
    if len({(each.object.kind, each.reason, each.message) for each in findings}) == 1:
        return [findings]  # The usual case, which needs no masking.
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for each in findings:
        groups.setdefault(fault_of(each), []).append(each)
    return list(groups.values())


def _name(finding: Finding) -> tuple[str, str, str, str]:
    return finding.object.name, finding.object.namespace or "", finding.object.kind, finding.reason
