"""All that an operator has declared for one kind."""

import zlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

from upwell.diagnose.walk.scope import OPERATOR, Scope
from upwell.model import Resource, kind_info
from upwell.runtime.declare.rights import ALL_VERBS, CONTRIBUTE_VERBS, JOB_KIND, Kind, Rights, kind_name
from upwell.runtime.declare.selection import Selection
from upwell.status.outcome import Outcome

R = TypeVar("R", bound=Resource)
Handler = Callable[[Any, Any], Awaitable[None]]
Projection = Callable[[R, Outcome], None]
Daemon = Callable[[Any, Any], Awaitable[None]]

RECORD_INFIX = ".upwell.dev/record"


@dataclass(kw_only=True)
class Reconciler:
    """The arguments of `@operator.reconcile`, and the functions that were registered beside it."""

    operator: str
    kind: Kind
    handler: Handler
    rights: Rights
    owns: tuple[str, ...]
    timeout: float | None
    deadline: float | None
    concurrency: int
    resync: float | None
    backoff: tuple[float, float]
    scope: Scope = OPERATOR
    """How children are judged: with the operator's rules, and with their logs if the handler asked for them."""
    selection: Selection = field(default_factory=Selection)
    name: str = ""
    """Tells it from the operator's other handlers of the same kind. Empty for the first."""
    daemons: tuple[Daemon, ...] = ()
    drains: tuple[str, ...] = ()
    """An earlier operator's finalizers, which are removed and never added."""
    finalize: Handler | None = None
    finalizer: str | None = None
    projection: Projection[Any] | None = None

    def function_for(self, deleted: object, finalizers: Collection[str] | None) -> Handler | None:
        """Return the handler that is due at an object. None if it is `deleted`, and no finalize handler is owed."""
        if not deleted:
            return self.handler
        return self.finalize if any(each in (finalizers or ()) for each in (self.finalizer, *self.drains)) else None

    @property
    def suffix(self) -> str:
        """Keeps the records of several handlers of one kind apart, within the limits of a name."""
        return f"-{zlib.crc32(self.name.encode()):08x}" if self.name else ""

    @property
    def cleanup_finalizer(self) -> str:
        """The runtime's own: on a Job whose result is not recorded, and on a parent of that or of a contribution."""
        return f"{self.operator}.upwell.dev/cleanup{self.suffix}"

    @property
    def record_annotation(self) -> str:
        """Where a parent records its Jobs and its contributions."""
        return f"{self.operator}{RECORD_INFIX}{self.suffix}"

    @property
    def finalizers(self) -> frozenset[str]:
        """All that are ours to remove from an object."""
        return frozenset(filter(None, (self.finalizer, self.cleanup_finalizer, *self.drains)))

    @property
    def keeps_records(self) -> bool:
        """Whether the declarations provide for Jobs or contributions, and so for the `cleanup_finalizer`."""
        contributes = any(verbs >= CONTRIBUTE_VERBS and not verbs >= ALL_VERBS for _, verbs in self.rights)
        may_patch = self.rights.allows(kind_name(self.kind), frozenset({"patch"}))
        return contributes or may_patch or self.rights.allows(JOB_KIND, ALL_VERBS)

    @property
    def patches_its_objects(self) -> bool:
        """Whether the declarations imply a finalizer on the reconciled objects, or else allow a patch of them."""
        return bool(self.finalizer or self.drains or self.keeps_records)

    @property
    def own_type(self) -> type[Resource] | None:
        """The class, if the kind is the operator's own: only then is there a CRD, and a status to write."""
        return None if isinstance(self.kind, str) or kind_info(self.kind).external else self.kind


def may_coexist(one: Reconciler, other: Reconciler) -> bool:
    """Whether two handlers of one kind can run in one process: a status has one author, and so has a finalizer."""
    shares_finalizer = one.finalizer is not None and one.finalizer == other.finalizer
    return not (one.own_type or other.own_type or shares_finalizer) and one.selection != other.selection
