"""Taking a type annotation apart."""

import types
import typing
from dataclasses import dataclass
from typing import Annotated, Any, Final, Union, get_args, get_origin

import msgspec

from upwell.errors import SetupError
from upwell.model.markers import Dispensable


@dataclass(frozen=True, slots=True)
class Parts:
    """An annotation without its wrappers: aliases, `NewType`, `Annotated`, and `| None`."""

    members: tuple[Any, ...]
    """One type, or those of a union."""
    markers: tuple[Any, ...]
    optional: bool


def parts_of(annotation: Any) -> Parts:
    """Return the types, the `Annotated` markers and whether None is allowed, however they are nested."""
    members, markers, optional = [], list[Any](), False
    pending = [annotation]
    while pending:
        current = pending.pop(0)
        origin, args = get_origin(current), get_args(current)
        if current is None or current is types.NoneType:
            optional = True
        elif origin in (Annotated, Final):
            pending.insert(0, args[0])
            markers[:0] = args[1:]  # Outer markers come last, and so win.
        elif origin in (Union, types.UnionType):
            pending[:0] = args
        elif isinstance(current, typing.NewType):
            pending.insert(0, current.__supertype__)
        elif type(current).__name__ == "TypeAliasType":  # `type X = ...`; by name, as Python 3.11 has no such class.
            pending.insert(0, current.__value__)
        else:
            members.append(current)
    return Parts(tuple(members), tuple(markers), optional)


def fields_of(model: Any) -> tuple[msgspec.structs.FieldInfo, ...]:
    """Return a model's fields with their types resolved. Raises SetupError if an annotation names nothing."""
    try:
        return msgspec.structs.fields(model)
    except NameError as error:
        raise SetupError(
            f"{model.__name__}: an annotation cannot be resolved ({error}); define or import that name at the top "
            "level of the module, outside `if TYPE_CHECKING`"
        ) from error


def is_dispensable(model: Any, path: str) -> bool:
    """Whether the field at a path such as `status.lastRun.log`, or one that holds it, is marked `Dispensable`."""
    name, _, below = path.partition(".")
    fields = fields_of(model) if isinstance(model, type) and issubclass(model, msgspec.Struct) else ()
    parts = next((parts_of(field.type) for field in fields if field.encode_name == name), None)
    if parts is None:
        return False
    return Dispensable in parts.markers or any(is_dispensable(member, below) for member in parts.members)


def type_name(annotation: Any) -> str:
    """Return a type as its author would write it."""
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")
