"""The findings of one walk as they grow: each object once, without cycles, and within the limits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Unseen
from upwell.healthcheck import follows_contract, is_built_in
from upwell.healthcheck.builtin.pods import steady_reason
from upwell.healthcheck.verdict import Flag, Health, container_of, flags_of
from upwell.objects.fields import Object, text_at
from upwell.status.bounds import MAX_LEVELS as MAX_STORED_LEVELS
from upwell.status.bounds import bound
from upwell.status.cause import Cause, ObjectRef

MAX_LEVELS = 12
MAX_OBJECTS = 2000  # Ready ones do not count: one failing pod among 5,000 must be found.

Identity = str | tuple[str, str, str | None, str]

Solved = Mapping[Identity, Sequence[Finding]]
"""For objects from which an earlier walk started: the root causes that it found."""


def identity(obj: Object) -> Identity:
    """Return what tells `obj` from every other object: its uid or, in a dump without uids, its name."""
    if uid := text_at(obj, "metadata", "uid"):
        return uid
    ref = ObjectRef.of(obj)
    return ref.group, ref.kind, ref.namespace, ref.name


def says_nothing(state: Health | Finding) -> bool:
    """Whether an object has no status, or none that can be read."""
    flags = state.flags if isinstance(state, Finding) else flags_of(state)
    return state.verdict == "unknown" or Flag.NO_STATUS in flags


class Graph:
    """Judges objects as they are added, and hands out those that are still to be looked below."""

    def __init__(self, target: Object, judge: Callable[[Object], Health], solved: Solved) -> None:
        self._solved = solved
        self._judge = judge
        self._known: dict[Identity, Finding] = {}
        self._judged: dict[int, tuple[Object, Health]] = {}  # Holding the object keeps its id from being reused.
        self._unready = 0
        self._fresh: list[Finding] = []
        self.limits: dict[Unseen, None] = {}
        self.top = self._create(target, self.judge(target), None)

    def judge(self, obj: Object) -> Health:
        """Return the verdict on `obj` alone."""
        if id(obj) not in self._judged:
            self._judged[id(obj)] = obj, self._judge(obj)
        return self._judged[id(obj)][1]

    def take_fresh(self) -> list[Finding]:
        """Return the findings that were added since the last call."""
        fresh, self._fresh = self._fresh, []
        return fresh

    def add(self, parent: Finding, obj: Object) -> None:
        """Put `obj` below `parent`, unless that would close a cycle or pass a limit."""
        if known := self._known.get(identity(obj)):
            if known not in parent.below and parent not in known.reachable():
                parent.below.append(known)
            return
        if self._copy_solved(parent, self._solved.get(identity(obj), ())):
            return
        state = self.judge(obj)
        if state.verdict == "ready" and is_built_in(obj):
            parent.below.append(self._create(obj, state, parent))
        elif parent.depth + 1 >= MAX_LEVELS:
            self._stop(obj, f"the walk stops at {MAX_LEVELS} levels")
        elif self._unready >= MAX_OBJECTS:
            self._stop(obj, f"the walk stops at {MAX_OBJECTS:,} objects")
        else:
            self._unready += 1
            parent.below.append(self._create(obj, state, parent))

    def add_all(self, parent: Finding, objects: Iterable[Object]) -> None:
        """Put `objects` below `parent`, in an order that does not depend on the source."""
        for obj in sorted(objects, key=lambda each: (text_at(each, "kind"), text_at(each, "metadata", "name"))):
            self.add(parent, obj)

    def deepen(self, leaf: Finding, obj: Object) -> None:
        """Go on from a leaf of a stored tree, now that its object has been read."""
        state = self.judge(obj)
        if identity(obj) in self._known or state.verdict in ("ready", "suspended"):
            return
        if Flag.NOT_OBSERVED in flags_of(state) or leaf.depth >= MAX_LEVELS or self._unready >= MAX_OBJECTS:
            return
        self._unready += 1
        self._known[identity(obj)] = leaf
        leaf.obj, leaf.flags, leaf.container = obj, flags_of(state), container_of(state)
        if state.failure and (failure := _rooted_at(leaf.object, state.failure)).causes:
            self._graft(leaf, failure)
        elif state.failure and steady_reason(state.reason) == leaf.reason and is_built_in(obj):
            leaf.message = state.message  # The same fault, with the counts and texts that a stored one leaves out.
        elif state.failure and state.message not in leaf.message:
            leaf.notes.append(f"now {state.reason}: {state.message}")
        self._fresh.append(leaf)

    def _copy_solved(self, parent: Finding, culprits: Sequence[Finding]) -> bool:
        """Put the paths to `culprits` below `parent`, unless they cross this walk. Return whether there were any."""
        originals = [*dict.fromkeys(each for culprit in culprits for each in culprit.path())]
        if any(each.obj and identity(each.obj) in self._known for each in originals):
            return False
        copies: dict[Finding | None, Finding] = {None: parent}
        for each in originals:
            above = copies[each.parent]
            copies[each] = replace(each, parent=above, below=[], depth=above.depth + 1, log=None)
            above.below.append(copies[each])
            if each.obj:
                self._known[identity(each.obj)] = copies[each]
        return bool(originals)

    def _create(self, obj: Object, state: Health, parent: Finding | None) -> Finding:
        failure, depth = state.failure, parent.depth + 1 if parent else 0
        terminal = bool(failure and failure.terminal)
        finding = Finding(ObjectRef.of(obj), state.verdict, state.reason, state.message, terminal, obj, parent)
        finding.depth, finding.flags, finding.container = depth, flags_of(state), container_of(state)
        if failure and (failure.causes or follows_contract(obj)):
            finding.stored = failure = _shallow(_rooted_at(finding.object, failure))
            self._graft(finding, failure)
        self._known[identity(obj)] = finding
        self._fresh.append(finding)
        return finding

    def _graft(self, parent: Finding, failure: Cause) -> None:
        for cause in _shallow(failure).causes:
            child = Finding(cause.object or parent.object, "failing", cause.reason, cause.message, cause.terminal)
            child.parent, child.depth, child.stored = parent, parent.depth + 1, cause
            parent.below.append(child)
            self._graft(child, cause)

    def _stop(self, obj: Object, message: str) -> None:
        ref = ObjectRef.of(obj)
        self.limits[Unseen(kind=ref.kind, namespace=ref.namespace, reason="LimitReached", message=message)] = None


def _rooted_at(ref: ObjectRef, failure: Cause) -> Cause:
    """Return a tree whose top node is `ref`'s own. A stored one may start at another object, which the path needs."""
    if failure.object in (None, ref):
        return failure
    return Cause(reason=failure.reason, message=failure.message, terminal=failure.terminal, causes=(failure,))


def _shallow(failure: Cause) -> Cause:
    """Return `failure` as it is, unless someone stored a deeper one than the contract allows."""
    level: tuple[Cause, ...] = (failure,)
    for _ in range(MAX_STORED_LEVELS):
        level = tuple(cause for node in level for cause in node.causes)
    return bound(failure) if level else failure
