"""Naming kinds, and the rights that a handler declares on them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from upwell.errors import SetupError
from upwell.model import Resource, kind_info
from upwell.objects.kinds import GroupKind
from upwell.status.raised import Stalled

Kind = type[Resource] | str
"""A `Resource` class, or a string such as "v1/ConfigMap" or "apps/v1/Deployment"."""

UNDECLARED_KIND = "UndeclaredKind"
ANY_KIND = "*"
JOB_KIND = "batch/v1/Job"
READ_VERBS = frozenset({"get", "list", "watch"})
ALL_VERBS = READ_VERBS | {"create", "patch", "delete"}
CONTRIBUTE_VERBS = READ_VERBS | {"patch"}
CHECKED_VERBS = frozenset({"approve", "bind", "escalate", "impersonate", "sign", "use"})
"""Verbs that no request carries, and that the API server or another program asks RBAC about."""

_WHOLE_GROUP = re.compile(r"[a-z0-9.-]+/\*")
_KIND = re.compile(
    r"(?:(?P<group>[a-z0-9.-]+)/)?(?P<version>v[a-z0-9]+)/(?P<kind>[A-Z][A-Za-z0-9-]*)(?:/(?P<subresource>[a-z]+))?"
)


def kind_name(kind: Kind) -> str:
    """Return `kind` as a string."""
    return kind if isinstance(kind, str) else str(kind_info(kind))


def kind_of(obj: Mapping[str, Any]) -> str:
    """Return the kind of a manifest or of a live object."""
    return f"{obj.get('apiVersion')}/{obj.get('kind')}"


def is_wildcard(kind: str) -> bool:
    """Whether a declared kind is "*" or "GROUP/*"."""
    return kind.endswith(ANY_KIND)


def group_kind(kind: Kind) -> GroupKind:
    """Return `kind` without its version, or raise `SetupError` if it is not a kind."""
    if isinstance(kind, str) and _WHOLE_GROUP.fullmatch(kind):
        return GroupKind(kind.removesuffix("/*"), ANY_KIND)
    named = isinstance(kind, str) or (isinstance(kind, type) and issubclass(kind, Resource))
    match = _KIND.fullmatch(kind_name(kind)) if named else None
    if match is None:
        raise SetupError(f'{kind!r} is not a kind; write a Resource class, or a string such as "apps/v1/Deployment"')
    return GroupKind(match["group"] or "", "/".join(filter(None, match.group("kind", "subresource"))))


class Rights:
    """What a handler has declared that it does to which kinds. RBAC is derived from this, so nothing else is let by."""

    def __init__(self, declared_on: str) -> None:
        self.always_watched: list[str] = []
        """The kinds that `owns` and `reads` name. Any other is watched only once a handler reads it."""
        self._declared_on = declared_on
        self._verbs: dict[GroupKind | None, frozenset[str]] = {}  # None stands for every kind.
        self._names: dict[GroupKind | None, str] = {}
        self._allowed: set[tuple[str, frozenset[str]]] = set()

    def grant(self, kind: Kind, verbs: Iterable[str]) -> None:
        """Add `verbs` on `kind`, which may be "*" or "GROUP/*"."""
        key = None if kind == ANY_KIND else group_kind(kind)
        self._verbs[key] = self._verbs.get(key, frozenset()) | frozenset(verbs)
        self._names[key] = kind_name(kind)

    def __iter__(self) -> Iterator[tuple[str, frozenset[str]]]:
        return ((self._names[key], verbs) for key, verbs in self._verbs.items())

    def allows(self, kind: str, verbs: frozenset[str]) -> bool:
        """Whether `verbs` on `kind` are declared."""
        if (kind, verbs) not in self._allowed:
            key = group_kind(kind)
            granted = (self._verbs.get(each, ()) for each in (None, GroupKind(key.group, ANY_KIND), key))
            if not verbs <= frozenset().union(*granted):
                return False
            self._allowed.add((kind, verbs))
        return True

    def check(self, kind: str, verbs: frozenset[str]) -> None:
        """Raise a failure that names the argument to add, unless `verbs` on `kind` are declared."""
        if self.allows(kind, verbs):
            return
        for declared in self._names.values():
            if declared != kind and declared.lower() == kind.lower():
                raise Stalled(UNDECLARED_KIND, f"{kind} is not declared; write {declared}, as {self._declared_on} does")
        if verbs == CONTRIBUTE_VERBS:
            argument = f'reads=["{kind}"], uses={{"{kind}": ["patch"]}}'
        elif verbs in (READ_VERBS, ALL_VERBS):
            argument = f'{"reads" if verbs == READ_VERBS else "owns"}=["{kind}"]'
        else:
            argument = f'uses={{"{kind}": {json.dumps(sorted(verbs))}}}'
        raise Stalled(UNDECLARED_KIND, f"this use of {kind} is not declared; add {argument} to {self._declared_on}")
