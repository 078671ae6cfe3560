"""One reconciled object, for as long as its uid lives, and the register of all of them."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from upwell.runtime.cache.entry import Key, Parent
from upwell.runtime.cache.store import Store
from upwell.runtime.schedule.own_writes import Change
from upwell.runtime.schedule.schedule import Schedule
from upwell.runtime.state.publication import Publication
from upwell.runtime.state.subscriptions import Subscriptions
from upwell.runtime.telemetry.logs import name_of
from upwell.runtime.telemetry.secrets import SharedRedactor
from upwell.status.cause import Cause, ObjectRef
from upwell.status.redaction import Redactor, forget_old_values, is_secret

T = TypeVar("T")
OwnReason = str | Callable[[Cause], str]


class Doubt(NamedTuple):
    """A related object that has changed since Ready was worked out."""

    store: Store
    key: Key
    was_counted: bool
    """Whether the latest finished attempt counted its health."""

    @property
    def ref(self) -> ObjectRef:
        return self.store.ref(self.key)


class Doubts(Protocol):
    """Is told when an object's Ready may no longer be true."""

    def doubt(self, subject: "Subject", about: Doubt | None = None) -> None: ...

    def clear(self, subject: "Subject") -> None: ...


class Subject:
    """An identity, and the parts that hold the object's state."""

    __slots__ = (
        "_counted",
        "_doubts",
        "_memory",
        "_poller",
        "awaited",
        "gone",
        "key",
        "orphaning",
        "own_reasons",
        "publication",
        "redactor",
        "ref",
        "schedule",
        "subscriptions",
        "uid",
    )

    def __init__(self, ref: ObjectRef, uid: str, schedule: Schedule, publication: Publication, doubts: Doubts) -> None:
        self.ref = ref
        self.uid = uid
        self.key: Key = (ref.namespace or "", ref.name)
        self.schedule = schedule
        self.publication = publication
        self.subscriptions = Subscriptions()
        self.redactor: Redactor = SharedRedactor()
        self.awaited: tuple[ObjectRef, ...] = ()
        """What its latest attempt found not ready."""
        self.own_reasons: Mapping[ObjectRef, OwnReason] | None = None
        """The `reason=` of each `ctx.require` of its latest attempt."""
        self.gone = False
        self.orphaning = False
        """Whether it is being deleted with `--cascade=orphan`."""
        self._doubts = doubts
        self._counted: tuple[str, ...] = ()
        self._memory: dict[type, object] | None = None
        self._poller: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        return name_of(self.ref)

    def related_changed(self, store: Store, key: Key, uid: str, version: int) -> None:
        """Note a change of something that the object controls or has read."""
        if self.schedule.is_pruning(uid):
            return
        self.schedule.related_changed(store, key, version)
        if (was_counted := uid in self._counted) or self.schedule.own_writes:  # A running attempt may count it.
            self._doubts.doubt(self, Doubt(store, key, was_counted))

    def doubt(self) -> None:
        """Note that something is not ready, that the object is being deleted, or that its attempt is held up."""
        self._doubts.doubt(self)

    def concluding(self, counted: tuple[str, ...]) -> None:
        """Note that an attempt is working out its outcome, which rests on the objects with these uids."""
        self._counted = counted
        self._doubts.clear(self)

    def begin_attempt(self) -> Collection[Change]:
        """Drop all that would have started this attempt, and return the changes among that."""
        self.poll_with(None)
        self.publication.postpone(None, 0)
        forget_old_values(self.redactor)
        return self.schedule.begin_attempt()

    def poll_with(self, poller: asyncio.Task[None] | None) -> None:
        """Keep the task that polls below the children until the next attempt, in place of any earlier one."""
        if self._poller:
            self._poller.cancel()
        self._poller = poller

    def learn_secrets(self, obj: Mapping[str, Any]) -> None:
        """If `obj` is a Secret, keep its values out of this object's messages from now on."""
        if is_secret(obj):
            self.redactor.add_secret(obj)

    def memory(self, kind: type[T]) -> T:
        """Return the object's own instance of `kind`. Once the object is gone, that is a new one each time."""
        if self.gone:
            return kind()
        memory = self._memory = self._memory or {}
        if kind not in memory:
            memory[kind] = kind()
        return cast(T, memory[kind])

    def keep_reasons(self, reasons: Mapping[ObjectRef, OwnReason]) -> None:
        self.own_reasons = reasons or None

    def awaits(self, refs: tuple[ObjectRef, ...]) -> None:
        self.awaited = refs

    def begin_orphaning(self) -> None:
        self.orphaning = True

    def close(self) -> None:
        """Forget the object, which is gone or no longer ours to reconcile."""
        self.gone, self._memory = True, None
        self.schedule.close()
        self.poll_with(None)


class Subjects:
    """Every object that this process reconciles."""

    def __init__(self) -> None:
        self._by_kind: dict[tuple[str, str], list[Mapping[Key, Subject]]] = {}

    def register(self, kind: tuple[str, str], subjects: Mapping[Key, Subject]) -> None:
        """Take a live view of one controller's objects."""
        self._by_kind.setdefault(kind, []).append(subjects)

    def get(self, ref: ObjectRef) -> Subject | None:
        return next(iter(self.all(ref)), None)

    def all(self, ref: ObjectRef) -> list[Subject]:
        """Return an object once for each handler that selects it."""
        key = (ref.namespace or "", ref.name)
        return [subjects[key] for subjects in self._by_kind.get(ref.group_kind, ()) if key in subjects]

    def cycle(self, subject: Subject, awaited: ObjectRef) -> list[ObjectRef]:
        """Return the shortest chain of waits from `awaited` to `subject`, with both. Empty if there is none."""
        first = self.get(awaited)
        came_from: dict[Subject, Subject | None] = {first: None} if first else {}
        frontier = list(came_from)
        for each in frontier:
            if each is subject:
                chain, step = [], cast(Subject | None, each)
                while step:
                    chain.append(step.ref)
                    step = came_from[step]
                return chain[::-1]
            for other in filter(None, map(self.get, each.awaited)):
                if other not in came_from:
                    came_from[other] = each
                    frontier.append(other)
        return []

    def reconciles(self, parent: Parent) -> bool:
        """Whether objects of the parent's kind are reconciled here."""
        return parent.kind in self._by_kind

    def find(self, parent: Parent) -> list[Subject]:
        """Return the object that `parent` names, once for each handler that selects it."""
        found = []
        for subjects in self._by_kind.get(parent.kind, ()):
            subject = subjects.get(parent.key) or subjects.get(("", parent.key[1]))
            if subject and subject.uid == parent.uid:
                found.append(subject)
        return found
