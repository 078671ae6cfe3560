"""One document of a payload: what it must look like, and whether it is included. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from upwell import Model, ObjectRef
from upwell.operators._shared import blank_null_metadata
from upwell.operators.release.kinds import (
    CLUSTER_OPERATOR,
    GROUP,
    OPENSHIFT_OPERATOR,
    VERSION,
    OperandVersion,
    RelatedObject,
)

_FEATURE_SET = "release.openshift.io/feature-set"
_FEATURE_GATE = "release.openshift.io/feature-gate"
_MAJOR_VERSION = "release.openshift.io/major-version"
_CAPABILITY = "capability.openshift.io/name"
_CREATE_ONLY = "release.openshift.io/create-only"
_DELETE = "release.openshift.io/delete"

_API_VERSION = r"^([a-z0-9.-]+/)?v[a-z0-9]+\Z"
_WHERE = re.compile(r" - at `\$(.*)`$")


class InvalidManifest(Exception):
    """A document that is no manifest. `path` holds the keys that lead to the fault."""

    def __init__(self, problem: str, *path: str) -> None:
        super().__init__(problem)
        self.path = path


class Expectation(Model):
    """The status of a ClusterOperator's manifest."""

    versions: list[OperandVersion] | None = None
    related_objects: list[RelatedObject] | None = None


class _Metadata(Model):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
    namespace: Annotated[str, msgspec.Meta(max_length=63)] | None = None
    annotations: dict[str, Any] | None = None


class _Shape(Model):
    api_version: Annotated[str, msgspec.Meta(pattern=_API_VERSION, max_length=317)]
    kind: Annotated[str, msgspec.Meta(pattern=r"^[A-Z][A-Za-z0-9-]*\Z", max_length=63)]
    metadata: _Metadata


class _OperatorShape(Model):
    status: Expectation | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """An object of the payload, and what is to be done with it."""

    file: str
    ref: ObjectRef
    body: Mapping[str, Any]
    action: Literal["apply", "create", "delete"] = "apply"
    expected: Expectation | None = None
    """Set for a ClusterOperator, which is waited for and not applied. Its `ref` is always of our kind."""

    @property
    def refs(self) -> list[ObjectRef]:
        """What it stands for: one object, or a ClusterOperator of OpenShift's kind and of ours."""
        return list(dict.fromkeys((ObjectRef.of(self.body), self.ref)))

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.body["metadata"].get("annotations") or {}

    @property
    def capabilities(self) -> list[str]:
        return _listed(self.annotations.get(_CAPABILITY, ""), "+")

    @property
    def defines(self) -> tuple[str, str] | None:
        """The group and kind that a CRD's manifest brings."""
        match self.body.get("spec") if self.is_definition and self.action != "delete" else None:
            case {"group": str(group), "names": {"kind": str(kind)}}:
                return group, kind
        return None

    @property
    def is_job(self) -> bool:
        return (self.ref.group, self.ref.kind) == ("batch", "Job")

    @property
    def is_definition(self) -> bool:
        return (self.ref.group, self.ref.kind) == ("apiextensions.k8s.io", "CustomResourceDefinition")

    def __str__(self) -> str:
        return f'{self.ref.kind.lower()} "{"/".join(filter(None, (self.ref.namespace, self.ref.name)))}"'


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """The settings that decide which manifests of a payload are included."""

    profile: str
    exclude_identifier: str | None = None
    feature_set: str = "Default"
    feature_gates: frozenset[str] = frozenset()
    capabilities: frozenset[str] | None = frozenset()
    """None enables all."""
    major_version: int = 0
    """The payload's own."""

    @property
    def include_annotation(self) -> str:
        return f"include.release.openshift.io/{self.profile}"

    def includes(self, annotations: Mapping[str, str]) -> bool:
        """Whether every rule allows a manifest with these annotations."""
        excluded = self.exclude_identifier and annotations.get(
            f"exclude.release.openshift.io/{self.exclude_identifier}"
        )
        gates = _listed(annotations.get(_FEATURE_GATE, ""), ",")
        majors = _listed(annotations.get(_MAJOR_VERSION, ""), ",")
        capabilities = _listed(annotations.get(_CAPABILITY, ""), "+")
        return (
            annotations.get(self.include_annotation) == "true"
            and excluded != "true"
            and self.feature_set in _listed(annotations.get(_FEATURE_SET, self.feature_set), ",")
            and all((gate.removeprefix("-") in self.feature_gates) != gate.startswith("-") for gate in gates)
            and f"-{self.major_version}" not in majors
            and (str(self.major_version) in majors or all(major.startswith("-") for major in majors))
            and (self.capabilities is None or self.capabilities.issuperset(capabilities))
        )


def read_manifest(document: Any, *, file: str) -> Manifest:
    """Return `document` as a manifest, or raise `InvalidManifest`."""
    blank_null_metadata(document)
    try:
        shape = msgspec.convert(document, _Shape)
        action = _action(shape.metadata.annotations or {})
        if f"{shape.api_version}/{shape.kind}" not in (CLUSTER_OPERATOR, OPENSHIFT_OPERATOR):
            return Manifest(file=file, ref=ObjectRef.of(document), body=document, action=action)
        expected = msgspec.convert(document, _OperatorShape).status or Expectation()
    except msgspec.ValidationError as error:
        where = _WHERE.search(str(error))
        raise InvalidManifest(f"not a manifest: {error}", *re.findall(r"\w+", where[1] if where else "")) from None
    ref = ObjectRef(api_version=f"{GROUP}/{VERSION}", kind=shape.kind, name=shape.metadata.name)
    return Manifest(file=file, ref=ref, body=document, action=action, expected=expected)


def _action(annotations: Mapping[str, Any]) -> Literal["apply", "create", "delete"]:
    def invalid(key: str, problem: str) -> InvalidManifest:
        return InvalidManifest(f"the annotation {key} {problem}", "metadata", "annotations", key)

    for key, value in annotations.items():
        # YAML reads a bare `true` as a boolean, which would match no rule and leave the manifest out in silence.
        if not isinstance(value, str):
            raise invalid(key, "is not a string: put its value in quotes")
    if _FEATURE_SET in annotations and _FEATURE_GATE in annotations:
        raise invalid(_FEATURE_GATE, f"cannot be used together with {_FEATURE_SET}: remove one")
    if not all(
        re.fullmatch(r"-?(0|[1-9][0-9]*)", major) for major in _listed(annotations.get(_MAJOR_VERSION, ""), ",")
    ):
        raise invalid(_MAJOR_VERSION, 'must list major versions, such as "4,5", or "-5" for all but that one')
    if annotations.get(_DELETE, "true") != "true":
        raise invalid(_DELETE, 'can only be "true": remove it to keep the object')
    if annotations.get(_CREATE_ONLY, "true") not in ("true", "false"):
        raise invalid(_CREATE_ONLY, 'must be "true" or "false"')
    return "delete" if _DELETE in annotations else "create" if annotations.get(_CREATE_ONLY) == "true" else "apply"


def _listed(value: str, separator: str) -> list[str]:
    return [name for part in value.split(separator) if (name := part.strip())]
