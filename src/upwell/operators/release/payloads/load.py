"""From a release's files to the manifests that it applies, in order. Pure."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import semver
import yaml

from upwell import Cause, DocumentError, Failure, decode_text, load_documents
from upwell.operators._shared import Identity, canonical, holds_documents, identity
from upwell.operators.release.kinds import Release
from upwell.operators.release.payloads.manifest import InvalidManifest, Manifest, Selection, read_manifest
from upwell.operators.release.payloads.template import Rendered, render

TEMPLATES = "manifests"
VERBATIM = "release-manifests"
METADATA = f"{VERBATIM}/release-metadata"

_METADATA_KIND = "cincinnati-metadata-v0"
_MAX_VERSION_LENGTH = 128

Files = Mapping[str, bytes]
"""A payload's files by their path in it, such as `manifests/0000_10_app_00_namespace.yaml`."""


@dataclass(frozen=True, slots=True)
class Payload:
    """A release, with only the manifests that are included."""

    release: Release
    manifests: Sequence[Manifest]
    digest: str
    left_out: int
    disabled: Sequence[Manifest]
    """Those of the left out that only lack a capability."""

    @property
    def capabilities(self) -> frozenset[str]:
        """All that its manifests name, enabled or not."""
        return frozenset(name for manifest in (*self.manifests, *self.disabled) for name in manifest.capabilities)


class _File:
    """The documents of one file. Every error names the file, and a line of it as it was written."""

    def __init__(self, path: str, data: bytes, fields: Mapping[str, str] | None = None) -> None:
        self._path = path
        text = decode_text(data, source=path)
        self._rendered = Rendered(text) if fields is None else render(text, fields, source=path)
        strict = fields is not None  # What is taken verbatim is others' content, and is read as Go reads it.
        try:
            self.documents = load_documents(self._rendered.text.encode(), source=path, strict=strict)
        except DocumentError as error:
            raise DocumentError(path, self._rendered.source_line(error.line), error.problem) from None

    def error(self, index: int, keys: Sequence[str], problem: str) -> DocumentError:
        """Return the error for what `keys` lead to in the document at `index`."""
        line = _line_of(self._rendered.text, index, keys)
        return DocumentError(self._path, self._rendered.source_line(line), problem)


def load_payload(image: str, files: Files, selection: Selection) -> Payload:
    """Return the payload that `files` hold, or raise a `Failure` with one cause for each bad file."""
    problems: list[Cause] = []
    version = ""
    try:
        version = _version(files)
        selection = replace(selection, major_version=semver.Version.parse(version).major)
    except (DocumentError, FileNotFoundError) as error:
        problems.append(Cause(reason="InvalidMetadata", message=str(error), terminal=False))
    fields = {"ReleaseImage": image, "ClusterProfile": selection.profile}
    included: dict[Identity, Manifest] = {}
    disabled: list[Manifest] = []
    count = 0
    for path in sorted(filter(holds_documents, files), key=lambda path: path.split("/")[::-1]):
        folder, _, name = path.partition("/")
        try:
            file = _File(path, files[path], fields if folder == TEMPLATES else None)
            count += len(file.documents)
            _include(file, name, selection, included, disabled)
        except DocumentError as error:
            problems.append(Cause(reason="InvalidManifest", message=str(error), terminal=False))
    if not included and not problems:
        message = f'no manifest is included: check spec.profile, as each needs {selection.include_annotation}: "true"'
        if disabled:
            message = "no manifest is included: each needs a capability; set spec.capabilities"
        problems.append(Cause(reason="NothingIncluded", message=message, terminal=False))
    if problems:
        several = f" ({len(problems)} bad files)" if len(problems) > 1 else ""
        message = f"Could not load {image}{several}: {problems[0].message}"
        raise Failure("UpdatePayloadIntegrity", message, causes=problems, step="LoadPayload")
    manifests = list(included.values())
    digest = hashlib.sha256(canonical([manifest.body for manifest in manifests])).hexdigest()[:16]
    disabled = [manifest for manifest in disabled if identity(manifest.ref) not in included]
    return Payload(Release(version=version, image=image), manifests, digest, count - len(manifests), disabled)


def _include(
    file: _File, name: str, selection: Selection, included: dict[Identity, Manifest], disabled: list[Manifest]
) -> None:
    with_all_capabilities = replace(selection, capabilities=None)
    if not name.isprintable():
        raise file.error(0, (), "the file's name is not printable UTF-8: rename it")
    for index, document in enumerate(file.documents):
        try:
            manifest = read_manifest(document, file=name)
        except InvalidManifest as error:
            raise file.error(index, error.path, str(error)) from None
        if selection.includes(manifest.annotations):
            first = included.setdefault(identity(manifest.ref), manifest)
            if first is not manifest:
                raise file.error(index, ("metadata", "name"), f"{manifest} is already in {first.file}: remove one")
        elif with_all_capabilities.includes(manifest.annotations):
            disabled.append(manifest)


def _version(files: Files) -> str:
    form = f'write {{"kind": "{_METADATA_KIND}", "version": "1.2.3"}}'
    if METADATA not in files:
        raise FileNotFoundError(f"{METADATA} is missing: {form}")
    file = _File(METADATA, files[METADATA])
    metadata = file.documents[0] if len(file.documents) == 1 else None
    if not isinstance(metadata, dict) or metadata.get("kind") != _METADATA_KIND:
        raise file.error(0, ["kind"], f"not a release's metadata: {form}")
    version = metadata.get("version")
    if not (isinstance(version, str) and len(version) <= _MAX_VERSION_LENGTH and semver.Version.is_valid(version)):
        raise file.error(0, ["version"], f"the version is not a semantic one: {form}")
    return version


def _line_of(text: str, index: int, keys: Sequence[str]) -> int:
    """Return the line of the deepest of `keys` that the document has. Only for text that is known to be in bounds."""
    try:
        node = next(islice(_document_nodes(text), index, None), None)
    except yaml.YAMLError:  # JSON values end to end are no YAML.
        return 1
    line = node.start_mark.line if node else 0
    for key in keys:
        if isinstance(node, yaml.SequenceNode) and key.isdecimal():
            named = node = node.value[int(key)]
        elif isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == key]):
            named, node = found[0]
        else:
            break
        line = named.start_mark.line
    return int(line) + 1


def _document_nodes(text: str) -> Iterator[Any]:
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    return (node for node in yaml.compose_all(text, loader) if node.tag != "tag:yaml.org,2002:null")
