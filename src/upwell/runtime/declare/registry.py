"""What one operator has registered, and the rules on what may stand beside what."""

from dataclasses import dataclass, field

from upwell.errors import SetupError
from upwell.model import Resource, kind_info
from upwell.model.versions import Converter, Pair, Versions, grouped
from upwell.runtime.declare.arguments import as_written, name_of
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import Kind, group_kind
from upwell.runtime.declare.selection import Selection
from upwell.runtime.declare.webhooks import AdmissionHook


async def no_handler(obj: object, ctx: object) -> None:
    """Stands in for the reconcile handler of a kind that has only daemons."""


@dataclass(slots=True)
class Registry:
    """Everything is in the order of its registration."""

    reconcilers: list[Reconciler] = field(default_factory=list)
    hooks: list[AdmissionHook] = field(default_factory=list)
    converters: dict[Pair, Converter] = field(default_factory=dict)
    declared: list[Kind] = field(default_factory=list)
    """Every kind that a handler or a webhook names, as it was given."""

    def handlers_of(self, kind: Kind) -> list[Reconciler]:
        """Return the reconcilers of `kind`, in any version."""
        key = group_kind(kind)
        return [each for each in self.reconcilers if group_kind(each.kind) == key]

    def last_of(self, kind: Kind, where: str) -> Reconciler:
        """Return the reconciler that the decorator `where` adds to, or raise `SetupError`."""
        if not (handlers := self.handlers_of(kind)):
            raise SetupError(f"{where} needs an {as_written('reconcile', kind)}; put one above it")
        return next((each for each in reversed(handlers) if each.handler is not no_handler), handlers[-1])

    def shared_with_daemon(self, where: str, kind: Kind, selection: Selection) -> Reconciler | None:
        """Return the reconciler that a daemon joins: that of its own selection or, if it has none, the last handler."""
        handlers = self.handlers_of(kind)
        written = [] if selection else [each for each in handlers if each.handler is not no_handler]
        if shared := written or [each for each in handlers if each.selection == selection]:
            return shared[-1]
        if any(each.own_type for each in handlers):
            raise SetupError(f"{where} has another selection than its reconcile handler; drop it, and return early")
        return None

    def check_vacant(self, where: str, kind: Kind, selection: Selection) -> None:
        """Raise `SetupError` unless `kind` can have a further reconciler with this `selection`."""
        is_own = not (isinstance(kind, str) or kind_info(kind).external)
        for other in self.handlers_of(kind):
            if is_own or other.own_type or other.selection == selection:
                if other.handler is no_handler:
                    raise SetupError(f"{where} follows a daemon of the same kind; put it above that")
                raise SetupError(f"{where} appears twice; one handler reconciles a kind, so call one from the other")

    def add(self, reconciler: Reconciler) -> None:
        """Add a reconciler. A kind's first handler has no name, so that a second does not change its children."""
        others = self.handlers_of(reconciler.kind)
        if reconciler.handler is no_handler or any(each.handler is not no_handler for each in others):
            stem = "daemons" if reconciler.handler is no_handler else name_of(reconciler.handler)
            names = (stem, *(f"{stem}-{number}" for number in range(2, len(others) + 2)))
            reconciler.name = next(name for name in names if all(each.name != name for each in others))
        self.reconcilers.append(reconciler)

    def versions(self) -> list[Versions]:
        """Return the kinds that have several versions. Raises `SetupError` if a converter is missing."""
        return grouped(self.converters, [*(each.kind for each in self.reconcilers), *self.declared])

    def own_kinds(self) -> list[type[Resource]]:
        """Return the classes that need a CRD. Of a kind's versions, the stored one comes first."""
        versioned = [kind for each in self.versions() for kind in (each.stored, *each.others)]
        classes = (kind for kind in dict.fromkeys([*versioned, *self.declared]) if not isinstance(kind, str))
        return [kind for kind in classes if not kind_info(kind).external]
