"""Checking the arguments of `Operator`'s decorators, and the functions that they are put on."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from upwell.errors import SetupError
from upwell.runtime.declare.rights import (
    ALL_VERBS,
    CHECKED_VERBS,
    READ_VERBS,
    Kind,
    Rights,
    group_kind,
    is_wildcard,
    kind_name,
)
from upwell.runtime.declare.webhooks import MAX_TIMEOUT

T = TypeVar("T")


def as_written(decorator: str, *kinds: Kind) -> str:
    """Return a decorator as its author wrote it, for a message."""
    return f"@operator.{decorator}({', '.join(map(label_of, kinds))})"


def label_of(kind: Kind) -> str:
    """Return a kind as its author wrote it."""
    return f'"{kind}"' if isinstance(kind, str) else name_of(kind)


def name_of(function: object) -> str:
    """Return the name of a function, or else what it prints as."""
    return str(getattr(function, "__name__", function))


def listed(values: Iterable[T]) -> list[T]:
    """Return `values` as a list. `owns="*"` and `owns=Site` mean what they seem to."""
    return [values] if isinstance(values, str | type) else list(values)  # type: ignore[list-item]


def rights_of(
    where: str, kind: Kind, owns: list[Kind], reads: list[Kind], uses: Mapping[Kind, Iterable[str]]
) -> Rights:
    """Return what a handler of `kind` may do."""
    rights = Rights(where)
    rights.grant(kind, READ_VERBS)
    for owned in owns:
        rights.grant(owned, ALL_VERBS)
    for read in reads:
        rights.grant(read, READ_VERBS)
    rights.always_watched += [name for name in map(kind_name, (*owns, *reads)) if not is_wildcard(name)]
    for used, given in uses.items():
        verbs = listed(given)
        if unknown := sorted(set(verbs) - ALL_VERBS - CHECKED_VERBS):
            choices = ", ".join((*sorted(ALL_VERBS), *sorted(CHECKED_VERBS)))
            raise SetupError(f"{where}: uses= has the verb {unknown[0]!r}; choose from {choices}")
        rights.grant(used, verbs)
        if used == "v1/Pod/exec" and "create" in verbs:
            rights.grant(used, ["get"])  # A WebSocket is opened with a GET, and is authorized as one.
    return rights


def check_handler(handler: Callable[..., object], takes: tuple[str, ...] = ("the object", "the Context")) -> None:
    """Raise `SetupError` unless `handler` is `async`, and can be called with what it `takes`."""
    if not inspect.iscoroutinefunction(handler):
        raise SetupError(
            f"the handler {name_of(handler)} is not async; write `async def`, and ctx.run_blocking for what blocks"
        )
    try:
        inspect.signature(handler).bind(*takes)
    except TypeError:
        arguments = f"{'two' if len(takes) == 2 else 'three'} arguments: {', '.join(takes[:-1])} and {takes[-1]}"
        raise SetupError(f"the handler {name_of(handler)} must take {arguments}") from None


def check_plain(role: str, function: Callable[..., object]) -> None:
    """Raise `SetupError` if `function` is `async`."""
    if inspect.iscoroutinefunction(function):
        raise SetupError(f"the {role} {name_of(function)} is async; it does no I/O, so write `def`")


def check_positive(where: str, **numbers: float | None) -> None:
    """Raise `SetupError` unless each of `numbers` is None or above 0."""
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int | float) and number > 0):
            raise SetupError(f"{where}: {name}={number!r} cannot work; give a number above 0")


def check_webhook(where: str, kind: Kind, timeout: float) -> None:
    """Raise `SetupError` unless there can be a webhook for `kind`, with this `timeout`."""
    if not group_kind(kind).kind.replace("-", "").isalnum():
        raise SetupError(f"{where}: a webhook is for one whole kind, and not for a group or a subresource")
    if not (isinstance(timeout, int | float) and 0 < timeout <= MAX_TIMEOUT):
        raise SetupError(f"{where}: timeout={timeout!r} cannot work; give seconds above 0 and up to {MAX_TIMEOUT}")
