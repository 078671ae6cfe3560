"""Reading a file-based catalog. What cannot be read is left out with its package, and the rest serves. Pure."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
from semver import Version

from upwell import Cause, Failure, SetupError, load_documents
from upwell.operators._shared import dig, holds_documents
from upwell.operators.extension.catalog import requirements
from upwell.operators.extension.catalog.ignore import IGNORE_FILE, included
from upwell.operators.extension.catalog.index import Bundle, Entry, Index, Package
from upwell.operators.extension.fetch import Files, Format
from upwell.operators.extension.versions import Range

INVALID_CATALOG = "InvalidCatalog"
FOLDER_LABEL = "operators.operatorframework.io.index.configs.v1"

_Name = Annotated[str, msgspec.Meta(min_length=1)]


class _Document(msgspec.Struct, tag_field="schema", omit_defaults=True):
    pass


class _Package(_Document, tag="olm.package"):
    name: _Name


class _Entry(msgspec.Struct, rename="camel", omit_defaults=True):
    name: _Name
    replaces: str | None = None
    skips: list[str] | None = None
    skip_range: Any = None


class _Channel(_Document, tag="olm.channel"):
    package: _Name
    name: _Name
    entries: list[_Entry] | None = None


class _Property(msgspec.Struct):
    type: str
    value: Any = None


class _Bundle(_Document, tag="olm.bundle"):
    package: _Name
    name: _Name
    image: _Name
    properties: list[_Property]

    def __post_init__(self) -> None:
        # Most of a real catalog is icons and manifests in properties that nothing here reads.
        self.properties = [each for each in self.properties if each.type in ("olm.package", *requirements.PROPERTIES)]


class _Reference(msgspec.Struct):
    schema: str
    name: str = ""


class _Notice(msgspec.Struct):
    reference: _Reference
    message: _Name


class _Deprecations(_Document, tag="olm.deprecations"):
    package: _Name
    entries: list[_Notice]


# Each refers only to those before it.
_SCHEMAS: dict[str, type[_Document]] = {
    "olm.package": _Package,
    "olm.bundle": _Bundle,
    "olm.channel": _Channel,
    "olm.deprecations": _Deprecations,
}


class _Found(NamedTuple):
    path: str
    where: str
    package: str
    document: _Document


def parse_catalog(files: Files) -> Index:
    """Return the packages in `files`.

    Raises `InvalidCatalog`, with a cause for each problem, if no package is left or there is no telling which is lost.
    """
    try:
        paths = list(included(files))
    except (SetupError, ValueError) as error:
        raise Failure(INVALID_CATALOG, f"an {IGNORE_FILE} cannot be read: {error}") from None
    reader = _Reader()
    for path in paths:
        reader.read(path, files[path])
    index = reader.build()
    if index.packages and "" not in reader.damaged_folders:
        return index
    if not index.problems:
        raise Failure(INVALID_CATALOG, "no .yaml, .yml or .json file holds an olm.package; check the catalog's folder")
    causes = [Cause(reason=INVALID_CATALOG, message=problem, terminal=False) for problem in index.problems]
    raise Failure.from_causes(INVALID_CATALOG, causes, summary="the catalog is invalid")


class _Reader:
    def __init__(self) -> None:
        self.damaged_folders: dict[str, str] = {}
        """Those with a file that is not YAML or JSON, and the problem."""
        self._found: dict[str, list[_Found]] = {schema: [] for schema in _SCHEMAS}
        self._index = Index()

    def read(self, path: str, data: bytes) -> None:
        try:
            values = load_documents(data, source=path, strict=False)
        except SetupError as error:
            self._index.problems.append(str(error))
            self.damaged_folders.setdefault(posixpath.dirname(path), str(error))
            return
        for number, value in enumerate(values, 1):
            schema = dig(value, "schema")
            if not isinstance(schema, str):
                self._index.problems.append(f"{path}, document {number}: it has no schema, such as olm.package")
            elif schema in _SCHEMAS:
                where = f"{path}, {schema} {value.get('name') or value.get('package') or f'(document {number})'}"
                package = str(value.get("name" if schema == "olm.package" else "package"))
                try:
                    self._found[schema].append(_Found(path, where, package, msgspec.convert(value, _SCHEMAS[schema])))
                except msgspec.ValidationError as error:
                    self._reject(package, f"{where}: {error}")

    def build(self) -> Index:
        index, found = self._index, [each for some in self._found.values() for each in some]
        # By convention a package has a folder of its name. A damaged file may have held any part of it.
        for folder, problem in self.damaged_folders.items():
            neighbours = {each.package for each in found if posixpath.dirname(each.path) == folder}
            for name in neighbours or {posixpath.basename(folder)}:
                index.unreadable.setdefault(name, problem)
        incomplete = set(index.unreadable)  # With a document missing, all that refers to it would be blamed too.
        for each in found:
            for problem in () if each.package in incomplete else self._add(each):
                self._reject(each.package, f"{each.where}: {problem}")
        index.packages = {name: package for name, package in index.packages.items() if name not in index.unreadable}
        index.documents = msgspec.json.Encoder().encode_lines(
            each.document for each in found if each.package in index.packages
        )
        return index

    def _reject(self, package: str, problem: str) -> None:
        self._index.problems.append(problem)
        self._index.unreadable.setdefault(package, problem)

    def _add(self, found: _Found) -> Iterator[str]:
        """Enter a document, and yield whatever makes its package unusable."""
        document, packages = found.document, self._index.packages
        if isinstance(document, _Package):
            if document.name in packages:
                yield "the package is declared twice"
            packages[document.name] = Package()
        elif (package := packages.get(found.package)) is None:
            yield f"its package {found.package} has no olm.package"
        elif isinstance(document, _Bundle):
            yield from _add_bundle(document, package)
        elif isinstance(document, _Channel):
            yield from self._add_channel(document, package, found.where)
        elif isinstance(document, _Deprecations):
            self._add_notices(document, package, found.where)

    def _add_channel(self, channel: _Channel, package: Package, where: str) -> Iterator[str]:
        if channel.name in package.channels:
            yield "the channel is declared twice"
        entries = package.channels[channel.name] = []
        for entry in channel.entries or ():
            if entry.name not in package.bundles:
                yield f"its entry {entry.name} has no olm.bundle"
            try:
                skip_range = Range.parse(str(entry.skip_range)) if entry.skip_range else None
            except ValueError as error:
                skip_range = None
                self._index.problems.append(f"{where}: the skipRange of its entry {entry.name}: {error}")
            entries.append(Entry(entry.name, tuple(filter(None, (entry.replaces, *(entry.skips or ())))), skip_range))

    def _add_notices(self, deprecations: _Deprecations, package: Package, where: str) -> None:
        for notice in deprecations.entries:
            schema, name = notice.reference.schema, notice.reference.name
            if schema == "olm.package":
                package.notice = notice.message
            elif schema == "olm.channel" and name in package.channels:
                package.channel_notices[name] = notice.message
            elif schema == "olm.bundle" and name in package.bundles:
                package.bundle_notices[name] = notice.message
            else:
                self._index.problems.append(f"{where}: the package does not have the {schema} {name!r}")


def _add_bundle(bundle: _Bundle, package: Package) -> Iterator[str]:
    if bundle.name in package.bundles:
        yield "the bundle is declared twice"
    stated = [each.value for each in bundle.properties if each.type == "olm.package"]
    version, release = Version(0), None  # A faulty bundle is entered too, so that its channels are not blamed.
    if len(stated) != 1:
        yield f"it has {len(stated)} properties of the type olm.package, and needs exactly one"
    elif isinstance(written := dig(stated[0], "version"), str) and Version.is_valid(written):
        version, release = Version.parse(written), dig(stated[0], "release")
    else:
        yield f"its version {written!r} is not a semantic version such as 1.2.3"
    needs = []
    for each in (each for each in bundle.properties if each.type in requirements.PROPERTIES):
        try:
            needs.append(requirements.constraint_of(each.type, each.value))
        except msgspec.ValidationError as error:
            yield f"its property {each.type}: {error}"
    release = version.build if release is None else str(release)
    package.bundles[bundle.name] = Bundle(bundle.name, version, bundle.image, release, tuple(needs))


def _folder_in_image(labels: Mapping[str, str]) -> str:
    if not labels.get(FOLDER_LABEL):
        raise Failure(INVALID_CATALOG, f"the image has no label {FOLDER_LABEL}; set it to the catalog's folder")
    return labels[FOLDER_LABEL]


CATALOG = Format(
    wanted=lambda path: holds_documents(path) or posixpath.basename(path) == IGNORE_FILE,
    folder_in_image=_folder_in_image,
    parse=parse_catalog,
)
