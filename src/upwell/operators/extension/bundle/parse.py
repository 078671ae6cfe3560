"""Reading a registry+v1 bundle, and finding all that is wrong with it at once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from upwell import Cause, Failure, ObjectRef, SetupError, load_documents
from upwell.operators._shared import Object, blank_null_metadata, dig
from upwell.operators.extension.bundle import webhooks
from upwell.operators.extension.bundle.csv import ClusterServiceVersion
from upwell.operators.extension.bundle.phases import SHIPPABLE
from upwell.operators.extension.fetch import Files, Format
from upwell.operators.extension.objects import CRD_KIND, flattened, group_kind, shape_problem

_ANNOTATIONS = "metadata/annotations.yaml"
_PACKAGE = "operators.operatorframework.io.bundle.package.v1"
_INVALID, _UNSUPPORTED = "InvalidBundle", "UnsupportedBundle"


@dataclass(frozen=True, slots=True)
class Contents:
    """A bundle that can be installed."""

    csv: ClusterServiceVersion
    manifests: list[Object]


class _Version(msgspec.Struct):
    name: str
    schema: dict[str, Object] | None = None


class _CrdSpec(msgspec.Struct):
    versions: list[_Version]


class _Crd(msgspec.Struct):
    spec: _CrdSpec


class _Container(msgspec.Struct, rename="camel"):
    env: list[Object] | None = None
    volume_mounts: list[Object] | None = None


class _Pod(msgspec.Struct, rename="camel"):
    """The lists that rendering looks into."""

    containers: list[_Container]
    init_containers: list[_Container] | None = None
    volumes: list[Object] | None = None


def parse_bundle(files: Files) -> Contents:
    """Return the bundle in `files`, or raise `InvalidBundle` or `UnsupportedBundle` with a cause for each finding."""
    found: list[tuple[str, Object]] = []
    findings = list(_check_package(files))
    for path in sorted(files.keys() - {_ANNOTATIONS}):
        findings += _read_manifests(path, files[path], found)
    csvs = [(path, obj) for path, obj in found if obj["kind"] == "ClusterServiceVersion"]
    manifests = [(path, obj) for path, obj in found if obj["kind"] != "ClusterServiceVersion"]
    findings += _check_manifests(manifests)
    csv = None
    if len(csvs) != 1:
        findings.append(_invalid(f"manifests/ holds {len(csvs)} ClusterServiceVersions, and needs exactly one"))
    else:
        try:
            csv = msgspec.convert(csvs[0][1], ClusterServiceVersion)
        except msgspec.ValidationError as error:
            findings.append(_invalid(f"{csvs[0][0]}: {error}"))
        else:
            findings += _check_csv(csvs[0][0], csv, [obj for _, obj in manifests])
    if findings or csv is None:
        reason = _INVALID if any(finding.reason == _INVALID for finding in findings) else _UNSUPPORTED
        raise Failure.from_causes(reason, findings, summary="the bundle cannot be installed")
    return Contents(csv, [obj for _, obj in manifests])


def _check_package(files: Files) -> Iterator[Cause]:
    try:
        documents = load_documents(files.get(_ANNOTATIONS, b""), source=_ANNOTATIONS, strict=False)
    except SetupError as error:
        yield _invalid(str(error))
    else:
        if not any(dig(document, "annotations", _PACKAGE) for document in documents):
            yield _invalid(f"{_ANNOTATIONS} does not name the package in the annotation {_PACKAGE}")


def _read_manifests(path: str, data: bytes, found: list[tuple[str, Object]]) -> Iterator[Cause]:
    if path.count("/") > 1:
        yield _invalid(f"{path} is in a subfolder, and manifests/ must be flat")
        return
    try:
        documents = load_documents(data, source=path, strict=False)
    except SetupError as error:
        yield _invalid(str(error))
        return
    for document in flattened(documents):
        blank_null_metadata(document)
        if problem := shape_problem(document):
            yield _invalid(f"{path}: {problem}")
        else:
            found.append((path, document))


def _check_manifests(manifests: list[tuple[str, Object]]) -> Iterator[Cause]:
    first_seen: dict[tuple[str, str, str], str] = {}
    for path, obj in manifests:
        ref = ObjectRef.of(obj)
        key = (ref.group, ref.kind, ref.name)
        if key in first_seen:
            yield _invalid(f"{path}: {ref} is in {first_seen[key]} already")
        first_seen.setdefault(key, path)
        if ref.kind not in SHIPPABLE:
            yield _unsupported(f"{path}: a bundle cannot ship the kind {ref.kind} of {ref.api_version}")
        elif group_kind(ref) == CRD_KIND and ref.api_version.endswith("/v1"):
            try:
                msgspec.convert(obj, _Crd)
            except msgspec.ValidationError as error:
                yield _invalid(f"{path}: {error}")


def _check_csv(path: str, csv: ClusterServiceVersion, manifests: list[Object]) -> Iterator[Cause]:
    spec = csv.spec
    deployments = csv.deployments
    for name, count in Counter(deployment.name for deployment in deployments).items():
        if count > 1:
            yield _invalid(f"{path}: {count} deployments are named {name}")
    for deployment in deployments:
        if problem := _pod_problem(dig(deployment.spec, "template", "spec")):
            yield _invalid(f"{path}: the deployment {deployment.name} {problem}")
    shipped = {obj["metadata"]["name"] for obj in manifests if group_kind(obj) == CRD_KIND}
    owned = (spec.customresourcedefinitions and spec.customresourcedefinitions.owned) or []
    for name in sorted({crd.name for crd in owned} - shipped):
        yield _invalid(f"{path}: it owns the CRD {name}, which is not in manifests/")
    yield from (_invalid(f"{path}: {problem}") for problem in webhooks.problems(csv, shipped))
    yield from (_unsupported(f"{path}: {problem}") for problem in webhooks.dangers(csv))
    if spec.apiservicedefinitions and spec.apiservicedefinitions.owned:
        yield _unsupported(f"{path}: API services (spec.apiservicedefinitions.owned) are not supported")
    if not csv.install_modes:
        yield _unsupported(f"{path}: it supports none of AllNamespaces, OwnNamespace and SingleNamespace")


def _pod_problem(pod: object) -> str | None:
    if not isinstance(pod, dict):
        return "has no spec.template.spec"
    try:
        msgspec.convert(pod, _Pod)
    except msgspec.ValidationError as error:
        return f"has a malformed spec.template.spec: {error}"
    return None


def _invalid(message: str) -> Cause:
    return Cause(reason=_INVALID, message=message, terminal=True)


def _unsupported(message: str) -> Cause:
    return Cause(reason=_UNSUPPORTED, message=message, terminal=True)


BUNDLE = Format(
    wanted=lambda path: path == _ANNOTATIONS or (path.startswith("manifests/") and "/." not in path),
    parse=parse_bundle,
)
