"""A kind's names, and how `kubectl get` lists it."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

from upwell.errors import SetupError
from upwell.status.conditions import READY

_LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
_DOMAIN = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+")
_KIND = re.compile(r"[A-Z][A-Za-z0-9]{0,58}")  # With "List" after it, it must still fit a DNS label.
_RESERVED_GROUP = re.compile(r"(.+\.)?(k8s|kubernetes)\.io")
_IRREGULAR = {"child": "children", "person": "people", "series": "series", "data": "data"}


@dataclass(frozen=True, slots=True)
class Column:
    """A column of `kubectl get`.

    Args:
        name: The heading.
        path: A JSONPath on the wire form, such as `.status.readyReplicas`.
        type: By default that of the field; a time is shown as an age.
        wide: Show it only with `-o wide`. A number is the column's `priority`.
        description: What it shows, for clients that explain their columns.

    Example:
        ```python
        class Blog(Resource, group="example.com", version="v1", columns=[Column("Image", ".spec.image"), Column.age()]):
            spec: WebsiteSpec
        ```
    """

    name: str
    path: str
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean", "date"] | None = None
    wide: int = False
    description: str = ""

    @classmethod
    def condition(
        cls,
        type: str,
        show: Literal["status", "reason", "message"] = "status",
        *,
        name: str | None = None,
        wide: bool = False,
    ) -> Self:
        """Return a column for one part of a condition.

        Args:
            type: The condition's type.
            show: The part to show.
            name: The heading; by default the condition's type, `Reason` or `Message`.
            wide: Show it only with `-o wide`.

        Example:
            >>> Column.condition("Ready", "reason").name
            'Reason'
        """
        heading = name or (type if show == "status" else show.capitalize())
        return cls(heading, f'.status.conditions[?(@.type=="{type}")].{show}', wide=wide)

    @classmethod
    def age(cls) -> Self:
        """Return the usual Age column."""
        return cls("Age", ".metadata.creationTimestamp", type="date")


@dataclass(frozen=True, slots=True)
class Scale:
    """The `/scale` subresource, through which `kubectl scale` and autoscalers work. Each path is on the wire form.

    Args:
        wanted: The integer in the spec that they set.
        observed: The integer in the status that says how many there are.
        selector: The string in the status that selects the pods, which a HorizontalPodAutoscaler needs.

    Example:
        ```python
        class PoolSpec(Model):
            size: int = 1

        class PoolStatus(Status):
            size: int = 0

        class Pool(Resource, group="example.com", version="v1", scale=Scale(".spec.size", ".status.size")):
            spec: PoolSpec
            status: PoolStatus
        ```
    """

    wanted: str = ".spec.replicas"
    observed: str = ".status.replicas"
    selector: str | None = None


DEFAULT_COLUMNS = (
    Column.condition(READY),
    Column.condition(READY, "reason"),
    Column.condition(READY, "message"),
    Column.age(),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class KindInfo:
    """What the class keywords of a `Resource` say. As a string it is `group/version/Kind`."""

    group: str
    version: str
    kind: str
    plural: str
    api_version: str
    namespaced: bool
    external: bool
    short_names: tuple[str, ...]
    categories: tuple[str, ...]
    columns: tuple[Column, ...]
    deprecated: bool | str = False
    """True, or the warning that clients of this version get."""
    served: bool = True
    scale: Scale | None = None
    schema_patch: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def crd_name(self) -> str:
        """The name of the kind's CustomResourceDefinition."""
        return f"{self.plural}.{self.group}"

    def __str__(self) -> str:
        return f"{self.api_version}/{self.kind}"


def english_plural(kind: str) -> str:
    """Return the plural of a CamelCase kind, in lower case: `NetworkPolicy` gives `networkpolicies`."""
    word = kind.lower()
    last = re.split(r"(?=[A-Z][a-z])", kind)[-1].lower()
    if last in _IRREGULAR:
        return word.removesuffix(last) + _IRREGULAR[last]
    if word.endswith("sis"):
        return word[:-2] + "es"
    if re.search(r"(ss|us|as|x|z|ch|sh)$", word):
        return word + "es"
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word if word.endswith("s") else word + "s"  # Endpoints and Settings are plural as they stand.


def _is_warning(text: str) -> bool:
    return text.isprintable() and 0 < len(text.encode()) <= 256


def check_names(owner: str, info: KindInfo) -> None:
    """Raise SetupError for a name that the API server would refuse. `owner` is the class to blame."""
    if not _KIND.fullmatch(info.kind):
        raise SetupError(f"{owner}: kind {info.kind!r} must be CamelCase, of at most 59 letters and digits; set kind=")
    labels = {
        "version": [info.version],
        "plural": [info.plural],
        "short_names": info.short_names,
        "categories": info.categories,
    }
    for keyword, names in labels.items():
        for name in names:
            if not _LABEL.fullmatch(name):
                raise SetupError(
                    f"{owner}: {name!r} is not a valid name for {keyword}=; use up to 63 lower-case letters, digits "
                    "and hyphens, starting with a letter"
                )
    warning = info.deprecated
    if not isinstance(warning, bool) and not (isinstance(warning, str) and _is_warning(warning)):
        raise SetupError(f"{owner}: deprecated= takes True, or a warning of one line and at most 256 bytes")
    if info.external:
        return
    if not _DOMAIN.fullmatch(info.group) or not _DOMAIN.fullmatch(info.crd_name):
        raise SetupError(
            f"{owner}: group {info.group!r} is not a lower-case domain name with a dot; use one such as "
            "'example.com', or add external=True for someone else's kind"
        )
    if _RESERVED_GROUP.fullmatch(info.group):
        raise SetupError(
            f"{owner}: group {info.group!r} belongs to Kubernetes; use a domain of your own, or add external=True"
        )
