"""Reading a Cluster from a user's file. A field that would be dropped or misread is an error that names it."""

import difflib
from typing import Any

import msgspec
from msgspec import inspect

from upwell.cli.arguments.files import read_file
from upwell.documents import load_documents
from upwell.errors import SetupError
from upwell.model import Metadata, kind_info
from upwell.objects.fields import text_at
from upwell.operators.cluster import Cluster
from upwell.operators.cluster.kinds import ClusterSpec

# What `kubectl get -o yaml` adds. Such a file may be edited and given back.
_SERVER_METADATA = ("managedFields", "selfLink", "deletionGracePeriodSeconds")
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


class _Mistake(Exception):
    pass


def read_cluster(path: str) -> Cluster:
    """Return the one Cluster in a file, or in standard input for `-`, without what a server had added to it."""
    data, source = read_file(path)
    try:
        return _cluster(_only_document(load_documents(data, source=source)))
    except _Mistake as mistake:
        raise SetupError(f"{source}: {mistake}") from None


def _only_document(documents: list[Any]) -> dict[str, Any]:
    if len(documents) == 1 and text_at(documents[0], "kind").endswith("List"):
        documents = documents[0].get("items")
    if not isinstance(documents, list) or not documents or not isinstance(documents[0], dict):
        raise _Mistake("it holds no Cluster; it should start with `apiVersion: cluster.upwell.dev/v1alpha1`")
    if len(documents) > 1:
        raise _Mistake(f"it holds {len(documents)} objects; give one Cluster, and apply the others with kubectl")
    return documents[0]


def _cluster(document: dict[str, Any]) -> Cluster:
    info = kind_info(Cluster)
    _refuse_unknown(document, _TOP_FIELDS, "")
    for field, expected in (("kind", info.kind), ("apiVersion", info.api_version)):
        if document.get(field) != expected:
            found = f"is {document[field]!r}" if field in document else "is missing"
            raise _Mistake(f"{field} {found}; write `{field}: {expected}`")
    given = document.get("metadata") or {}
    if isinstance(given, dict):
        given = {field: value for field, value in given.items() if field not in _SERVER_METADATA}
    metadata = _convert(given, Metadata, "metadata")
    if not metadata.name:
        raise _Mistake("metadata.name is missing; name the cluster")
    kept = {field: getattr(metadata, field) for field in ("name", "namespace", "labels", "annotations")}
    return Cluster(metadata=Metadata(**kept), spec=_convert(document.get("spec") or {}, ClusterSpec, "spec"))


def _convert(value: object, kind: type[Any], path: str) -> Any:
    try:
        return msgspec.convert(_checked(value, inspect.type_info(kind), path), kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        raise _Mistake(f"{path}{where.removesuffix('`')}: {problem[0].lower()}{problem[1:]}") from None


def _checked(value: object, kind: inspect.Type, path: str) -> object:
    """Return `value` without the fields that are left empty, having refused what msgspec would ignore or word badly."""
    match kind, value:
        case inspect.Metadata(type=inner), _:
            return _checked(value, inner, path)
        case inspect.UnionType(types=(inner, *_)), _:
            return _checked(value, inner, path)
        case inspect.StructType(fields=fields), dict():
            types = {field.encode_name: field.type for field in fields}
            _refuse_unknown(value, tuple(types), f"{path}.")
            return {key: _checked(item, types[key], f"{path}.{key}") for key, item in value.items() if item is not None}
        case inspect.DictType(value_type=inner), dict():
            return {key: _checked(item, inner, f"{path}.{key}") for key, item in value.items()}
        case inspect.ListType(item_type=inner), list():
            return [_checked(item, inner, f"{path}[{index}]") for index, item in enumerate(value)]
        case inspect.StrType(), float():
            raise _Mistake(f"{path} is read as the number {value}, as YAML takes 1.30 for 1.3; put it in quotes")
        case inspect.StrType(), bool() | int():
            raise _Mistake(f"{path} must be text, and is read as {str(value).lower()}; put it in quotes")
        case inspect.LiteralType(values=choices), _ if value not in choices:
            raise _Mistake(f"{path} cannot be {value!r}; choose {' or '.join(map(str, choices))}")
        case _:
            return value


def _refuse_unknown(fields: dict[str, Any], known: tuple[str, ...], prefix: str) -> None:
    for name in fields:
        if name not in known:
            close = difflib.get_close_matches(name[:100], known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"the fields there are {', '.join(known)}"
            raise _Mistake(f"there is no field {prefix}{name[:100]}; {fix}")
