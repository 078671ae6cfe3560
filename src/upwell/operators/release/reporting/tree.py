"""Putting the nodes of many tasks into one tree, and taking it apart again. Pure."""

from collections.abc import Iterable, Sequence

from upwell import Cause
from upwell.operators._shared import some_of
from upwell.operators.release.reporting.judgement import OPERATOR_PHRASES

MULTIPLE_ERRORS = "MultipleErrors"
MAX_LISTED = 20


def plural(reason: str) -> str:
    """Return the reason for several ClusterOperators that share `reason`."""
    return reason.replace("ClusterOperator", "ClusterOperators")


def tree_of(nodes: Iterable[Cause]) -> Cause | None:
    """Return one tree of `nodes`, which are in payload order."""
    return root_of(grouped(nodes))


def grouped(nodes: Iterable[Cause]) -> list[Cause]:
    """Return `nodes` with the ClusterOperators that share a reason under one node, where the first of them stood."""
    groups: dict[str | int, list[Cause]] = {}
    for index, node in enumerate(nodes):
        groups.setdefault(node.reason if node.reason in OPERATOR_PHRASES else index, []).append(node)
    return [members[0] if len(members) == 1 else _group(members) for members in groups.values()]


def root_of(branches: Sequence[Cause], *, omitted: int = 0) -> Cause | None:
    """Return the only branch, or `MultipleErrors` over all. `omitted` counts those that a bound has already cut."""
    if len(branches) <= 1 and not omitted:
        return next(iter(branches), None)
    lines = bullets([branch.message for branch in branches], more=omitted)
    return _parent(MULTIPLE_ERRORS, f"Multiple errors are preventing progress:{lines}", branches, omitted)


def branches_of(root: Cause | None) -> tuple[Sequence[Cause], int]:
    """Undo `root_of`: return the branches, and how many are omitted."""
    if root is None:
        return (), 0
    return (root.causes, root.omitted) if root.reason == MULTIPLE_ERRORS else ((root,), 0)


def is_group(branch: Cause) -> bool:
    """Whether `grouped` made this branch."""
    return branch.object is None and branch.reason in map(plural, OPERATOR_PHRASES)


def members_of(branch: Cause) -> Sequence[Cause]:
    """Undo `grouped` for one branch."""
    return branch.causes if is_group(branch) else (branch,)


def bullets(lines: Sequence[str], *, more: int = 0) -> str:
    """Return the first of `lines` as a list to append to a heading, and a count of the rest."""
    more += len(lines[MAX_LISTED:])
    return "".join(f"\n* {line}" for line in lines[:MAX_LISTED]) + (f"\n* and {more} more" if more else "")


def _group(members: Sequence[Cause]) -> Cause:
    reason = members[0].reason
    names = sorted(member.object.name for member in members if member.object)
    message = f"Cluster operators {some_of(names, limit=MAX_LISTED)} {OPERATOR_PHRASES[reason][1]}"
    return _parent(plural(reason), message, members)


def _parent(reason: str, message: str, causes: Sequence[Cause], omitted: int = 0) -> Cause:
    terminal = all(cause.terminal for cause in causes)
    return Cause(reason=reason, message=message, terminal=terminal, causes=tuple(causes), omitted=omitted)
