"""`Resource`, the base of every typed kind."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, get_args

import msgspec

from upwell.errors import SetupError
from upwell.model.base import Model, ModelMeta, declared_fields, listed, to_wire
from upwell.model.kind import DEFAULT_COLUMNS, Column, KindInfo, Scale, check_names, english_plural
from upwell.model.metadata import Metadata
from upwell.model.status import Status
from upwell.status.cause import ObjectRef

_KEYWORDS = (
    "group",
    "version",
    "kind",
    "plural",
    "scope",
    "external",
    "short_names",
    "categories",
    "columns",
    "deprecated",
    "scale",
    "schema_patch",
    "served",
)
_EXAMPLE = 'group="example.com", version="v1"'


class ResourceMeta(ModelMeta):
    """Reads a kind's class keywords, and lets its `spec` and `status` be absent where an empty one makes sense."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **config: Any) -> "ResourceMeta":
        keywords = {keyword: config.pop(keyword) for keyword in _KEYWORDS if keyword in config}
        if unknown := config.keys() - {"rules", "kw_only", *dir(Model.__struct_config__)}:
            raise SetupError(f"{name}: {min(unknown)}= is not a class keyword; use {', '.join(_KEYWORDS)} or rules")
        namespace["__kind__"] = _read_keywords(name, keywords) if keywords else None

        # Looked up on first use, because an annotation may name a class that is defined further down.
        @functools.cache
        def maker(field: str) -> Callable[[], object]:
            return _maker_of_empty(cls, field)

        def empty(field: str) -> object:
            return maker(field)()

        for field in declared_fields(namespace):
            if field in ("spec", "status") and field not in namespace:
                namespace[field] = msgspec.field(default_factory=functools.partial(empty, field))
        cls: Any = super().__new__(mcs, name, bases, namespace, **config)
        return cls  # type: ignore[no-any-return]


def _read_keywords(owner: str, keywords: Mapping[str, Any]) -> KindInfo:
    for keyword in ("group", "version"):
        if keyword not in keywords:
            raise SetupError(f"{owner}: {keyword}= is missing; write `class {owner}(Resource, {_EXAMPLE})`")
    for keyword in ("group", "version", "kind", "plural"):
        if not isinstance(keywords.get(keyword, ""), str):
            raise SetupError(f"{owner}: {keyword}= takes a string, not {keywords[keyword]!r}")
    scope = keywords.get("scope", "Namespaced")
    if scope not in ("Namespaced", "Cluster"):
        raise SetupError(f"{owner}: scope= must be 'Namespaced' or 'Cluster', not {scope!r}")
    scale, patch = keywords.get("scale") or None, keywords.get("schema_patch", {})
    if not (scale is None or scale is True or isinstance(scale, Scale)):
        raise SetupError(
            f'{owner}: scale= takes True, or paths as in Scale(".spec.size", ".status.size"), not {scale!r}'
        )
    if not isinstance(patch, dict):
        raise SetupError(f"{owner}: schema_patch= takes a dict, not {patch!r}")
    group, version, kind = keywords["group"], keywords["version"], keywords.get("kind", owner)
    info = KindInfo(
        group=group,
        version=version,
        kind=kind,
        plural=keywords.get("plural") or english_plural(kind),
        api_version=f"{group}/{version}" if group else version,
        namespaced=scope == "Namespaced",
        external=bool(keywords.get("external")),
        short_names=listed(owner, "short_names", keywords.get("short_names", ()), str),
        categories=listed(owner, "categories", keywords.get("categories", ()), str),
        columns=listed(owner, "columns", keywords.get("columns", DEFAULT_COLUMNS), Column),
        deprecated=keywords.get("deprecated", False),
        scale=Scale() if scale is True else scale,
        schema_patch=patch,
        served=bool(keywords.get("served", True)),
    )
    check_names(owner, info)
    return info


def _maker_of_empty(cls: type[msgspec.Struct], name: str) -> Callable[[], object]:
    """Return what makes the value of an absent `spec` or `status`; raise ValidationError if it must be given."""
    annotation = next(field.type for field in msgspec.structs.fields(cls) if field.name == name)
    if type(None) in get_args(annotation):
        return type(None)
    decoder = msgspec.json.Decoder(annotation)
    try:
        decoder.decode(b"{}")
    except msgspec.ValidationError:
        raise msgspec.ValidationError(f"Object missing required field `{name}`") from None
    return functools.partial(decoder.decode, b"{}")


class Resource(Model, metaclass=ResourceMeta):
    """A kind of Kubernetes object. Subclass it with a `spec`, and a `status` if it has fields of its own.

    The class keywords are `group` and `version`, and optionally `kind` (the class's name), `plural` (the English one),
    `scope` ("Namespaced" or "Cluster"), `short_names`, `categories`, `columns`, `rules`, `deprecated` (True, or the
    warning for this version's clients), `served=False` for a version on its way out, `scale` (True, or a `Scale`),
    `schema_patch` (a JSON merge patch of the generated schema), and `external=True` for someone else's kind, which
    gets no CRD and no status write. A subclass with no keywords is a base for other kinds.

    Raises:
        SetupError: When a subclass is defined, if a keyword is unknown, missing or not a legal name.

    Example:
        ```python
        class BucketSpec(Model):
            region: str

        class Bucket(Resource, group="example.com", version="v1", short_names=["bk"]):
            spec: BucketSpec
        ```
    """

    __kind__: ClassVar[KindInfo | None]

    metadata: Metadata = msgspec.field(default_factory=Metadata)
    status: Status = msgspec.field(default_factory=Status)

    @property
    def ref(self) -> ObjectRef:
        """The reference to this object."""
        info = kind_info(type(self))
        namespace = self.metadata.namespace or None
        return ObjectRef(api_version=info.api_version, kind=info.kind, namespace=namespace, name=self.metadata.name)

    def to_dict(self) -> dict[str, Any]:
        """Return the object as a manifest, with `apiVersion` and `kind`.

        Example:
            >>> Website(spec=WebsiteSpec(image="web:1")).to_dict()["apiVersion"]
            'example.com/v1'
        """
        info = kind_info(type(self))
        manifest = {"apiVersion": info.api_version, "kind": info.kind, **to_wire(self)}
        if "status" in manifest:
            manifest["status"] = manifest.pop("status")  # Last, where people look for it.
        return manifest

    @classmethod
    def from_dict(cls, obj: Mapping[str, Any]) -> Self:
        """Decode a manifest into an object that shares nothing with it.

        Args:
            obj: An object of this kind, in its form on the wire.

        Raises:
            msgspec.ValidationError: If it is of another kind, or a field is missing or of the wrong type.

        Example:
            >>> Website.from_dict({"spec": {"image": "web:1"}}).spec.image
            'web:1'
        """
        expected = kind_info(cls).kind
        if obj.get("kind", expected) != expected:
            raise msgspec.ValidationError(f"Expected {expected!r}, got {obj['kind']!r} - at `$.kind`")
        return msgspec.convert(to_wire(obj), cls)


def kind_info(kind: type[Resource]) -> KindInfo:
    """Return the names of a kind. Raises SetupError for a class that has none."""
    info = getattr(kind, "__kind__", None)
    if not isinstance(info, KindInfo):
        name = getattr(kind, "__name__", repr(kind))
        raise SetupError(f"{name} is not a kind; write `class {name}(Resource, {_EXAMPLE})`")
    return info
