"""All that an operator has declared for one kind."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from upwell.diagnose.walk.scope import OPERATOR, Scope
from upwell.model import Resource, kind_info
from upwell.runtime.declare.rights import Kind, Rights
from upwell.status.outcome import Outcome

R = TypeVar("R", bound=Resource)
Projection = Callable[[R, Outcome], None]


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
    finalize: Callable[[Any, Any], Awaitable[None]] | None = None
    finalizer: str | None = None
    projection: Projection[Any] | None = None

    @property
    def own_type(self) -> type[Resource] | None:
        """The class, if the kind is the operator's own: only then is there a CRD, and a status to write."""
        return None if isinstance(self.kind, str) or kind_info(self.kind).external else self.kind
