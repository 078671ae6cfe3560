"""All that an operator has declared for one kind."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from upwell.diagnose.walk.scope import OPERATOR, Scope
from upwell.model import Resource, kind_info
from upwell.runtime.declare.rights import Kind, Rights
from upwell.runtime.declare.selection import Selection
from upwell.status.outcome import Outcome

R = TypeVar("R", bound=Resource)
Projection = Callable[[R, Outcome], None]
Daemon = Callable[[Any, Any], Awaitable[None]]


@dataclass(kw_only=True)
class Reconciler:
    """The arguments of `@operator.reconcile`, and the functions that were registered beside it."""

    operator: str
    kind: Kind
    handler: Callable[[Any, Any], Awaitable[None]]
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
    """Tells it from the operator's other handlers of the same kind. Empty if there are none."""
    daemons: tuple[Daemon, ...] = ()
    finalize: Callable[[Any, Any], Awaitable[None]] | None = None
    finalizer: str | None = None
    projection: Projection[Any] | None = None

    @property
    def own_finalizers(self) -> tuple[str, ...]:
        """Those that it puts on objects, and takes off any that leaves its selection."""
        return (self.finalizer,) if self.finalizer else ()

    @property
    def own_type(self) -> type[Resource] | None:
        """The class, if the kind is the operator's own: only then is there a CRD, and a status to write."""
        return None if isinstance(self.kind, str) or kind_info(self.kind).external else self.kind


def may_coexist(one: Reconciler, other: Reconciler) -> bool:
    """Whether two handlers of one kind can run in one process: a status has one author, and so has a finalizer."""
    shares_finalizer = one.finalizer is not None and one.finalizer == other.finalizer
    return not (one.own_type or other.own_type or shares_finalizer) and one.selection != other.selection
