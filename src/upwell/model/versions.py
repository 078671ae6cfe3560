"""The versions of one kind, and the functions between them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from upwell.errors import SetupError
from upwell.model.resource import Resource, kind_info

Pair = tuple[type[Resource], type[Resource]]
Converter = Callable[[Any], Resource]


@dataclass(frozen=True, slots=True)
class Versions:
    """A kind with several versions. Each of `others` has a converter to `stored`, and one back."""

    stored: type[Resource]
    others: tuple[type[Resource], ...]
    converters: Mapping[Pair, Converter]

    @property
    def crd_name(self) -> str:
        """The name of their CustomResourceDefinition."""
        return kind_info(self.stored).crd_name


def check_same_kind(one: type[Resource], other: type[Resource]) -> None:
    """Raise `SetupError` unless the two classes can be different versions of one CRD."""
    first, second = kind_info(one), kind_info(other)
    both = f"{one.__name__} and {other.__name__}"
    if first.external or second.external:
        raise SetupError(f"{both}: someone else's kind is converted by its owner; remove external=True to own it")
    for keyword, field in (("group", "group"), ("kind", "kind"), ("plural", "plural"), ("scope", "namespaced")):
        if getattr(first, field) != getattr(second, field):
            raise SetupError(f"{both} are not versions of one kind; give both the same {keyword}=")
    if first.version == second.version:
        raise SetupError(f"{both} are both {first.version}; give each its own version=")


def grouped(converters: Mapping[Pair, Converter], preferred: Iterable[object]) -> list[Versions]:
    """Return the kinds that `converters` are for. Of each, the first class among `preferred` is stored.

    With none there, it is the one that the first converter returns. Raises `SetupError` if a converter is missing, or
    leads past the stored version.
    """
    by_crd: dict[str, dict[Pair, Converter]] = {}
    for pair, converter in converters.items():
        by_crd.setdefault(kind_info(pair[0]).crd_name, {})[pair] = converter
    preferred = list(preferred)
    return [_versions(these, preferred) for these in by_crd.values()]


def _versions(converters: Mapping[Pair, Converter], preferred: list[object]) -> Versions:
    classes = list(dict.fromkeys(kind for pair in converters for kind in reversed(pair)))
    name = kind_info(classes[0]).crd_name
    candidates = (kind for kind in preferred if isinstance(kind, type) and issubclass(kind, Resource))
    stored = next((kind for kind in candidates if kind_info(kind).crd_name == name), classes[0])
    others = tuple(kind for kind in classes if kind is not stored)
    for pair in converters:
        if stored not in pair:
            raise SetupError(
                f"{_decorator(*pair)} leads past {stored.__name__}, which is stored; convert each version to and from "
                "that one"
            )
    for other in others:
        for pair in ((other, stored), (stored, other)):
            if pair not in converters:
                raise SetupError(f"{_decorator(*pair)} is missing; the API server converts in both directions")
    return Versions(stored, others, converters)


def _decorator(source: type[Resource], target: type[Resource]) -> str:
    return f"@operator.convert({source.__name__}, {target.__name__})"
