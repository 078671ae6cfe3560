"""The failure tree, as `status.failure` stores it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from upwell.objects.kinds import GroupKind, group_of

CONTRACT = "upwell.dev/v1"


class ObjectRef(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """Names a Kubernetes object. `namespace` is None for a cluster-scoped one."""

    api_version: str
    kind: str
    namespace: str | None = None
    name: str

    @classmethod
    def of(cls, obj: Mapping[str, Any]) -> Self:
        """Return the reference to `obj`. A part that is missing, or is not text, is left empty."""
        metadata = obj.get("metadata")
        metadata = metadata if isinstance(metadata, Mapping) else {}
        return cls(
            api_version=_text(obj.get("apiVersion")),
            kind=_text(obj.get("kind")),
            namespace=_text(metadata.get("namespace")) or None,
            name=_text(metadata.get("name")),
        )

    @property
    def group(self) -> str:
        """The API group; empty for the core one."""
        return group_of(self.api_version)

    @property
    def group_kind(self) -> tuple[str, str]:
        """The group and the kind, which are the same at every version."""
        return GroupKind(self.group, self.kind)

    @property
    def qualified_kind(self) -> str:
        """The kind with its group and version, as `ctx.get` and the client take it: "apps/v1/Deployment"."""
        return f"{self.api_version}/{self.kind}"

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Cause(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One node of a failure tree. Its leaves are the root causes."""

    object: ObjectRef | None = None
    """Where this went wrong. None means the object of the nearest ancestor that names one."""
    reason: str
    """CamelCase and stable, for programs."""
    message: str
    """For people."""
    terminal: bool
    """True if retrying cannot help."""
    step: str | None = None
    """The step that failed."""
    count: int = 1
    """How many equal causes this one stands for."""
    causes: "tuple[Cause, ...]" = ()
    omitted: int = 0
    """How many causes were left out below this one, to stay within the bounds."""

    def walk(self) -> Iterator["Cause"]:
        """Yield every node, parents first, in the order given."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.causes))

    @property
    def root_causes(self) -> tuple["Cause", ...]:
        """The leaves in order, each with the `object` of its nearest ancestor if it names none."""
        leaves = []
        stack = [(self, self.object)]
        while stack:
            node, inherited = stack.pop()
            where = node.object or inherited
            stack.extend((cause, where) for cause in reversed(node.causes))
            if not node.causes:
                leaves.append(replace(node, object=where))
        return tuple(leaves)

    @property
    def root_cause(self) -> "Cause":
        """The first of `root_causes`."""
        node, where = self, self.object
        while node.causes:
            node = node.causes[0]
            where = node.object or where
        return replace(node, object=where)

    def with_terminal(self, terminal: bool) -> "Cause":
        """Return this tree with `terminal` set throughout: for a parent that knows better than its child."""
        return replace(self, terminal=terminal, causes=tuple(cause.with_terminal(terminal) for cause in self.causes))


def merge_equal(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    """Merge equal siblings into the first of them, adding up their counts."""
    counts: dict[Cause, int] = {}
    for cause in causes:
        single = replace(cause, count=1)
        counts[single] = counts.get(single, 0) + cause.count
    return tuple(replace(cause, count=count) for cause, count in counts.items())


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
