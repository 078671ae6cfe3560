"""Reading a Helm release from the Secrets that Helm keeps it in. Pure."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
from semver import Version

from upwell import Failure, SetupError, load_documents
from upwell.operators._shared import Object, dig, holds_documents
from upwell.operators.extension import keys
from upwell.operators.extension.objects import CRD_KIND, flattened, group_kind, shape_problem
from upwell.operators.extension.revision.storage import inflate

MIGRATION_FAILED = "MigrationFailed"

_MAX_RELEASE_BYTES = 64 * 2**20


@dataclass(frozen=True, slots=True)
class Release:
    """What Helm has deployed. Hooks are no part of that."""

    version: Version
    objects: list[Object]
    crd_names: list[str]
    """Of the chart's `crds/`, which Helm installs once and never updates."""


class _File(msgspec.Struct):
    name: str
    data: bytes | None = None


class _ChartMetadata(msgspec.Struct, rename="camel"):
    app_version: str = ""


class _Chart(msgspec.Struct):
    metadata: _ChartMetadata
    files: list[_File] | None = None


class _Stored(msgspec.Struct):
    chart: _Chart
    manifest: str = ""


def deployed_release(name: str, namespace: str, secrets: Sequence[Object]) -> Release:
    """Return the deployed release among the `secrets` of its history, or raise `MigrationFailed`."""
    secret = _deployed_secret(f"the Helm release {name} in {namespace}", secrets)
    where = f"the Secret {secret['metadata']['name']} of the Helm release {name}"
    try:
        packed = base64.b64decode(base64.b64decode(dig(secret, "data", "release") or ""))
        stored = msgspec.json.decode(inflate(packed, limit=_MAX_RELEASE_BYTES), type=_Stored)
        objects = list(_objects(stored.manifest.encode(), "its manifest"))
        files = [
            file for file in stored.chart.files or () if file.name.startswith("crds/") and holds_documents(file.name)
        ]
        crds = [obj for file in files for obj in _objects(file.data or b"", file.name) if group_kind(obj) == CRD_KIND]
    except (ValueError, SetupError) as error:
        raise Failure(MIGRATION_FAILED, f"{where} does not decode: {error}") from None
    written = _label(secret, keys.BUNDLE_VERSION) or stored.chart.metadata.app_version
    if not Version.is_valid(written.removeprefix("v")):
        message = (
            f"the appVersion {written!r} is not a bundle's version; label {where} with {keys.BUNDLE_VERSION}=1.2.3"
        )
        raise Failure(MIGRATION_FAILED, message)
    return Release(Version.parse(written.removeprefix("v")), objects, [crd["metadata"]["name"] for crd in crds])


def _deployed_secret(release: str, secrets: Sequence[Object]) -> Object:
    numbered = [secret for secret in secrets if _label(secret, "version").isdecimal()]
    for secret in sorted(numbered, key=lambda secret: int(_label(secret, "version")), reverse=True):
        status = _label(secret, "status")
        if status == "deployed":
            return secret
        if status.startswith("pending-"):
            raise Failure(MIGRATION_FAILED, f"{release} is {status}; let Helm finish, or roll the release back")
    raise Failure(MIGRATION_FAILED, f"{release} is not deployed; check the annotation {keys.MIGRATE_FROM_HELM}")


def _objects(data: bytes, source: str) -> Iterator[Object]:
    for obj in flattened(load_documents(data, source=source, strict=False)):
        if problem := shape_problem(obj):
            raise ValueError(f"{source}: {problem}")
        yield obj


def _label(secret: Object, name: str) -> str:
    return dig(secret, "metadata", "labels", name) or ""
