"""Which objects a handler is for: `labels=` and `when=`, and the namespaces that a process watches."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from upwell.errors import SetupError
from upwell.objects.selectors import Requirement, requirements_of

Labels = str | Mapping[str, Any]
"""A label selector: kubectl's text, a dict of labels, or a dict with `matchLabels` and `matchExpressions`."""

_DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_NAMESPACE = re.compile(_DNS_LABEL)
_LABEL_KEY = re.compile(rf"({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"({_NAME})?")


@dataclass(frozen=True, slots=True)
class Selection:
    """The objects that have certain labels, and of which a predicate holds. An empty one is false, and selects all."""

    requirements: frozenset[Requirement] = frozenset()
    when: Callable[[Any], object] | None = None

    @staticmethod
    def declared(where: str, labels: Labels | None, when: Callable[[Any], object] | None) -> "Selection":
        """Return the selection that the decorator `where` was given, or raise `SetupError`."""
        if when is not None and (not callable(when) or inspect.iscoroutinefunction(when)):
            raise SetupError(f"{where}: when= takes a plain function of the object, such as `lambda obj: ...`")
        try:
            return Selection(frozenset(() if labels is None else _checked(labels)), when)
        except SetupError as error:
            raise SetupError(f"{where}: labels= cannot work: {error}") from None

    def __bool__(self) -> bool:
        return bool(self.requirements) or self.when is not None

    @property
    def expressions(self) -> list[dict[str, Any]]:
        """The labels as the `matchExpressions` of a LabelSelector."""
        return [
            {"key": key, "operator": "Exists" if wanted else "DoesNotExist"}
            if values is None
            else {"key": key, "operator": "In" if wanted else "NotIn", "values": sorted(values)}
            for key, values, wanted in sorted(self.requirements, key=_as_text)
        ]

    @property
    def selector(self) -> str:
        """The labels as kubectl's text."""
        return ",".join(sorted(map(_as_text, self.requirements)))

    def has_labels(self, labels: Mapping[str, object] | None) -> bool:
        """Whether an object's `labels` are selected. `when` is not asked."""
        return all(each.holds(labels or {}) for each in self.requirements)

    def accepts(self, obj: object) -> bool:
        """Whether `when` holds of `obj`, which is what the handler would be given. Raises whatever `when` does."""
        return self.when is None or bool(self.when(obj))


def watched_namespaces(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return each of `names` once, in order, or raise `SetupError`. None at all stands for every namespace."""
    listed = filter(None, [names] if isinstance(names, str) else names or ())
    return tuple(sorted(set(map(checked_namespace, listed))))


def checked_namespace(name: str) -> str:
    """Return `name`, or raise `SetupError` if no namespace can have it."""
    if not _NAMESPACE.fullmatch(name):
        fix = "repeat the flag for each" if "," in name else "use up to 63 lower-case letters, digits and hyphens"
        raise SetupError(f"{name!r} cannot name a namespace; {fix}")
    return name


def _checked(labels: Labels) -> list[Requirement]:
    if not isinstance(labels, str | Mapping):
        raise SetupError(f"{labels!r} is no selector; give a dict, or text such as 'app=web,tier!=db'")
    if isinstance(labels, Mapping):
        _check_shape(labels)
    requirements = requirements_of(labels)
    for key, values, _ in requirements:
        if not _LABEL_KEY.fullmatch(key):
            raise SetupError(f"{key!r} cannot name a label")
        if values is not None and not values:
            raise SetupError(f"the expression on {key} has no values")
        if illegal := sorted(value for value in values or () if not _LABEL_VALUE.fullmatch(value)):
            raise SetupError(f"{illegal[0]!r} cannot be the value of a label")
    return requirements


def _check_shape(labels: Mapping[str, Any]) -> None:
    # What is malformed would be skipped, and the handler would get more objects than its author meant.
    structured = labels.keys() & {"matchLabels", "matchExpressions"}
    pairs = (labels.get("matchLabels") or {}) if structured else labels
    expressions = labels.get("matchExpressions") or []
    is_listed = isinstance(expressions, list) and all(isinstance(each, dict) for each in expressions)
    if structured and not (labels.keys() == structured and isinstance(pairs, dict) and is_listed):
        raise SetupError("a LabelSelector has only matchLabels, a dict, and matchExpressions, a list of dicts")
    for key, value in pairs.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise SetupError(f"{key!r}: {value!r} is not text; quote it, or write labels={str(key)!r} for any value")


def _as_text(requirement: Requirement) -> str:
    key, values, wanted = requirement
    if values is None:
        return key if wanted else f"!{key}"
    if len(values) == 1:
        return f"{key}{'=' if wanted else '!='}{min(values)}"
    return f"{key} {'in' if wanted else 'notin'} ({','.join(sorted(values))})"
