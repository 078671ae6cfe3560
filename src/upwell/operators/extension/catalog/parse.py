"""Reading a file-based catalog. Pure."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec
from semver import Version

from upwell import Cause, Failure, SetupError, load_documents
from upwell.operators._shared import dig, holds_documents
from upwell.operators.extension.catalog.index import Bundle, Entry, Index, Package
from upwell.operators.extension.fetch import Files, Format
from upwell.operators.extension.versions import Range

INVALID_CATALOG = "InvalidCatalog"
FOLDER_LABEL = "operators.operatorframework.io.index.configs.v1"

_DEPENDENCIES = frozenset({"olm.package.required", "olm.gvk.required", "olm.constraint"})
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class _Package(msgspec.Struct):
    name: _Name


class _Entry(msgspec.Struct, rename="camel"):
    name: _Name
    replaces: str | None = None
    skips: list[str] | None = None
    skip_range: str | None = None


class _Channel(msgspec.Struct):
    package: _Name
    name: _Name
    entries: list[_Entry]


class _Property(msgspec.Struct):
    type: str
    value: Any = None


class _Bundle(msgspec.Struct):
    package: _Name
    name: _Name
    image: _Name
    properties: list[_Property]


class _Reference(msgspec.Struct):
    schema: Literal["olm.package", "olm.channel", "olm.bundle"]
    name: str = ""


class _Notice(msgspec.Struct):
    reference: _Reference
    message: _Name


class _Deprecations(msgspec.Struct):
    package: _Name
    entries: list[_Notice]


_Document = _Package | _Bundle | _Channel | _Deprecations
# Each refers only to those before it.
_SCHEMAS: dict[str, type[_Document]] = {
    "olm.package": _Package,
    "olm.bundle": _Bundle,
    "olm.channel": _Channel,
    "olm.deprecations": _Deprecations,
}


def parse_catalog(files: Files) -> Index:
    """Return the packages in `files`, or raise `InvalidCatalog` with a cause, naming its file, for each problem."""
    documents: dict[str, list[tuple[str, _Document]]] = {schema: [] for schema in _SCHEMAS}
    problems = [problem for path in sorted(files) for problem in _read(path, files[path], documents)]
    index: Index = {}
    if not problems:  # With a document missing, all that refers to it would be blamed too.
        for where, document in (pair for pairs in documents.values() for pair in pairs):
            problems += [f"{where}: {problem}" for problem in _add(document, index)]
    if problems:
        causes = [Cause(reason=INVALID_CATALOG, message=problem, terminal=False) for problem in problems]
        raise Failure.from_causes(INVALID_CATALOG, causes, summary="the catalog is invalid")
    if not index:
        raise Failure(INVALID_CATALOG, "no .yaml, .yml or .json file holds an olm.package; check the catalog's folder")
    return index


def _read(path: str, data: bytes, documents: dict[str, list[tuple[str, _Document]]]) -> Iterator[str]:
    try:
        values = load_documents(data, source=path)
    except SetupError as error:
        yield str(error)
        return
    for number, value in enumerate(values, 1):
        schema = dig(value, "schema")
        if not isinstance(schema, str):
            yield f"{path}, document {number}: it has no schema; each document is a map such as {{schema: olm.package}}"
        elif schema in _SCHEMAS:
            where = f"{path}, {schema} {value.get('name') or value.get('package') or f'(document {number})'}"
            try:
                documents[schema].append((where, _slim(msgspec.convert(value, _SCHEMAS[schema]))))
            except msgspec.ValidationError as error:
                yield f"{where}: {error}"


def _slim(document: _Document) -> _Document:
    # Most of a real catalog is icons and manifests in properties that nothing here reads.
    if isinstance(document, _Bundle):
        document.properties = [each for each in document.properties if each.type in {"olm.package", *_DEPENDENCIES}]
    return document


def _add(document: _Document, index: Index) -> Iterator[str]:
    if isinstance(document, _Package):
        if document.name in index:
            yield "the package is declared twice"
        index[document.name] = Package()
    elif (package := index.get(document.package)) is None:
        yield f"its package {document.package} has no olm.package"
    elif isinstance(document, _Bundle):
        yield from _add_bundle(document, package)
    elif isinstance(document, _Channel):
        yield from _add_channel(document, package)
    else:
        yield from _add_notices(document, package)


def _add_bundle(bundle: _Bundle, package: Package) -> Iterator[str]:
    if bundle.name in package.bundles:
        yield "the bundle is declared twice"
    written = [dig(each.value, "version") for each in bundle.properties if each.type == "olm.package"]
    version = Version(0)  # A faulty bundle is entered too, so that its channels are not blamed.
    if len(written) != 1:
        yield f"it has {len(written)} properties of the type olm.package, and needs exactly one"
    elif isinstance(written[0], str) and Version.is_valid(written[0]):
        version = Version.parse(written[0])
    else:
        yield f"its version {written[0]!r} is not a semantic version such as 1.2.3"
    dependencies = tuple(sorted({each.type for each in bundle.properties} & _DEPENDENCIES))
    package.bundles[bundle.name] = Bundle(bundle.name, version, bundle.image, dependencies)


def _add_channel(channel: _Channel, package: Package) -> Iterator[str]:
    if channel.name in package.channels:
        yield "the channel is declared twice"
    entries = package.channels[channel.name] = []
    for entry in channel.entries:
        if entry.name not in package.bundles:
            yield f"its entry {entry.name} has no olm.bundle"
        try:
            skip_range = Range.parse(entry.skip_range) if entry.skip_range else None
        except ValueError as error:
            yield f"the skipRange of its entry {entry.name}: {error}"
        else:
            entries.append(Entry(entry.name, tuple(filter(None, (entry.replaces, *(entry.skips or ())))), skip_range))


def _add_notices(deprecations: _Deprecations, package: Package) -> Iterator[str]:
    for notice in deprecations.entries:
        schema, name = notice.reference.schema, notice.reference.name
        if schema == "olm.package":
            package.notice = notice.message
        elif schema == "olm.channel" and name in package.channels:
            package.channel_notices[name] = notice.message
        elif schema == "olm.bundle" and name in package.bundles:
            package.bundle_notices[name] = notice.message
        else:
            yield f"it refers to the {schema} {name!r}, which the package does not have"


def _folder_in_image(labels: Mapping[str, str]) -> str:
    if not labels.get(FOLDER_LABEL):
        raise Failure(INVALID_CATALOG, f"the image has no label {FOLDER_LABEL}; set it to the catalog's folder")
    return labels[FOLDER_LABEL]


CATALOG = Format(
    wanted=holds_documents,
    folder_in_image=_folder_in_image,
    parse=parse_catalog,
)
