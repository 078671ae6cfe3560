"""The message of `ReconciliationIssues`: the failure tree and the waits as JSON, within a condition's size. Pure."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from msgspec.structs import replace

from upwell import Cause, ObjectRef, clip, to_wire
from upwell.operators._shared import canonical
from upwell.operators.release.kinds import Effect
from upwell.operators.release.reporting.judgement import Issue
from upwell.operators.release.reporting.tree import MULTIPLE_ERRORS, branches_of, grouped, is_group, members_of, root_of

MAX_BYTES = 32768

_MESSAGE_BYTES = 2048
_PARENT_MESSAGE_BYTES = (_MESSAGE_BYTES, 512, 128)
_STRONGEST_FIRST: tuple[Effect, ...] = get_args(Effect)


@dataclass(slots=True, kw_only=True)
class _Node:
    message: str
    fields: dict[str, Any]
    children: list["_Node"]
    omitted: int
    weight: int
    """What it adds to its parent's `omitted` if it is dropped: for a group, its tasks."""
    rank: int = field(default=0, init=False)
    """It is kept if at least this many leaves are."""


def issues_json(failure: Cause | None, issues: Sequence[Issue]) -> str | None:
    """Return the JSON of the redacted `failure`, and of the waits among `issues`. None if there is neither.

    To fit, the messages of parents shrink. Then trailing siblings go, waits first, and are counted in `omitted`.
    """
    by_object = {issue.manifest.ref: issue for issue in issues}
    places = {ref: place for place, ref in enumerate(by_object)}
    failures, omitted = branches_of(failure)
    waits = grouped(replace(issue.node, message=issue.summary, causes=()) for issue in issues if issue.is_wait)

    def place(branch: Cause) -> int:
        first = members_of(branch)[0].object
        return places.get(first, -1) if first else -1

    tree = root_of(sorted([*failures, *waits], key=place), omitted=omitted)
    return _fitted(_branch(tree, by_object)) if tree else None


def _branch(cause: Cause, issues: Mapping[ObjectRef, Issue]) -> _Node:
    """Return a node at or above the level of tasks, which has an effect."""
    if cause.reason == MULTIPLE_ERRORS or is_group(cause):
        children = [_branch(below, issues) for below in cause.causes]
        effect = min((child.fields["effect"] for child in children), key=_STRONGEST_FIRST.index)
        return _Node(
            message=cause.message,
            fields={"reason": cause.reason, "effect": effect},
            children=children,
            omitted=cause.omitted,
            weight=cause.omitted + sum(child.weight for child in children),
        )
    node, issue = _plain(cause), issues.get(cause.object) if cause.object else None
    node.fields["effect"] = issue.effect if issue else "Fail"
    if issue:
        ref = node.fields.pop("object")
        del ref["apiVersion"]
        node.fields["manifest"] = ref | {"group": issue.manifest.ref.group, "originalFilename": issue.manifest.file}
        if issue.manifest.expected and issue.since:
            node.fields["transitionStart"] = issue.since
    return node


def _plain(cause: Cause) -> _Node:
    fields: dict[str, Any] = {"reason": cause.reason}
    fields |= {"object": to_wire(cause.object)} if cause.object else {}
    fields |= {"count": cause.count} if cause.count > 1 else {}
    children = [_plain(below) for below in cause.causes]
    return _Node(message=cause.message, fields=fields, children=children, omitted=cause.omitted, weight=cause.count)


def _fitted(root: _Node) -> str:
    leaves = sorted(_leaves(root), key=lambda leaf: leaf.fields.get("effect") == "None")
    for rank, leaf in enumerate(leaves, 1):
        leaf.rank = rank
    _rank_parents(root)

    def encoded(kept: int, parent_bytes: int = _PARENT_MESSAGE_BYTES[-1]) -> bytes:
        return canonical(_value(root, kept, parent_bytes))

    for parent_bytes in _PARENT_MESSAGE_BYTES:
        if len(whole := encoded(len(leaves), parent_bytes)) <= MAX_BYTES:
            return whole.decode()
    # One path always fits: the tree has at most 9 levels, and the longest message escapes to 12 KiB.
    more = bisect_left(range(2, len(leaves)), True, key=lambda kept: len(encoded(kept)) > MAX_BYTES)
    return encoded(1 + more).decode()


def _leaves(node: _Node) -> Iterator[_Node]:
    for child in node.children:
        yield from _leaves(child)
    if not node.children:
        yield node


def _rank_parents(node: _Node) -> int:
    node.rank = min(map(_rank_parents, node.children), default=node.rank)
    return node.rank


def _value(node: _Node, kept: int, parent_bytes: int) -> dict[str, Any]:
    value = node.fields | {"message": clip(node.message, max_bytes=parent_bytes if node.children else _MESSAGE_BYTES)}
    if children := [_value(child, kept, parent_bytes) for child in node.children if child.rank <= kept]:
        value["children"] = children
    if omitted := node.omitted + sum(child.weight for child in node.children if child.rank > kept):
        value["omitted"] = omitted
    return value
