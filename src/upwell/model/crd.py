"""The CustomResourceDefinition of a kind."""

import itertools
import re
from typing import Any

from upwell.errors import SetupError
from upwell.model.base import to_wire
from upwell.model.constraints import PRESERVE_UNKNOWN, Schema
from upwell.model.kind import Column, Scale
from upwell.model.resource import Resource, kind_info
from upwell.model.schema import schema_of
from upwell.model.versions import check_same_kind

CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"

GENERATED_LABEL = "upwell.dev/generated"
"""Marks a CRD as made by upwell, which replaces no other."""

UNSERVED_URL = "https://127.0.0.1:0/the-operator-has-not-started"
"""Where a CRD sends conversions until its operator says where it answers. With no webhook they would drop fields."""

_STEP = re.compile(r"\.((?:\\.|[^.\[\\])+)|\[[^\]]*\]")
_METADATA_TYPES = {"creationTimestamp": "date", "deletionTimestamp": "date", "generation": "integer"}


def crd_for(kind: type[Resource], *others: type[Resource]) -> dict[str, Any]:
    """Return the CRD of `kind`, as the API server would store it.

    Args:
        kind: A subclass of `Resource`.
        *others: Its other versions, which are not stored. They need the operator's conversion webhook.

    Raises:
        SetupError: If the kind is `external`, or has a field or a column that a CRD cannot express, or if one of
            `others` is not another version of it.

    Example:
        >>> crd_for(Website)["metadata"]["name"]
        'websites.example.com'
    """
    info = kind_info(kind)
    if info.external:
        raise SetupError(f"{kind.__name__} is someone else's kind, and has no CRD here; remove external=True to own it")
    if not info.served:
        raise SetupError(f"{kind.__name__} is the stored version, which must be served; remove served=False")
    for pair in itertools.combinations((kind, *others), 2):
        check_same_kind(*pair)
    names = {
        "kind": info.kind,
        "listKind": f"{info.kind}List",
        "plural": info.plural,
        "singular": info.kind.lower(),
        "shortNames": list(info.short_names),
        "categories": list(info.categories),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": info.crd_name, "labels": {GENERATED_LABEL: "true"}},
        "spec": {
            "group": info.group,
            "names": _without_empty(names),
            "scope": "Namespaced" if info.namespaced else "Cluster",
            "versions": [_version(each, is_stored=each is kind) for each in (kind, *others)],
            **({"conversion": webhook_conversion({"url": UNSERVED_URL})} if others else {}),
        },
    }


def webhook_conversion(client_config: dict[str, Any]) -> dict[str, Any]:
    """Return the `spec.conversion` that calls this webhook."""
    return {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}}


def patched_schema_of(kind: type[Resource]) -> Schema:
    """Return the schema that the API server holds objects of `kind` to: its class's, with the `schema_patch`."""
    schema: Schema = _patched(schema_of(kind), to_wire(kind_info(kind).schema_patch))
    return schema


def _version(kind: type[Resource], *, is_stored: bool) -> dict[str, Any]:
    info, schema = kind_info(kind), patched_schema_of(kind)
    version: dict[str, Any] = {
        "deprecated": bool(info.deprecated),
        "deprecationWarning": isinstance(info.deprecated, str) and info.deprecated,
        "additionalPrinterColumns": [_column(column, schema, kind.__name__) for column in info.columns],
        "subresources": {"status": {}} | ({"scale": _scale(info.scale, schema, kind.__name__)} if info.scale else {}),
        "schema": {"openAPIV3Schema": schema},
    }
    return {"name": info.version, "served": info.served, "storage": is_stored} | _without_empty(version)


def _patched(value: Any, patch: Any) -> Any:
    """Apply a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    before = value if isinstance(value, dict) else {}
    after = before | {name: _patched(before.get(name), below) for name, below in patch.items()}
    return {name: below for name, below in after.items() if patch.get(name, True) is not None}


def _scale(scale: Scale, schema: Schema, owner: str) -> dict[str, Any]:
    """Return the subresource. The server would accept a typo, and then drop each change of scale."""
    for path, roots, wanted in (
        (scale.wanted, (".spec.",), "integer"),
        (scale.observed, (".status.",), "integer"),
        (scale.selector, (".status.", ".spec."), "string"),
    ):
        if path is None:
            continue
        found = _type_at(path, schema, f"{owner}: scale=", free_form=wanted)
        if found != wanted or not path.startswith(roots):
            raise SetupError(
                f"{owner}: scale= has {path}; give the path of a field of type {wanted} in {roots[0][:-1]}"
            )
    paths = {"specReplicasPath": scale.wanted, "statusReplicasPath": scale.observed}
    return _without_empty(paths | {"labelSelectorPath": scale.selector})


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _column(column: Column, schema: Schema, owner: str) -> dict[str, Any]:
    found = _type_at(column.path, schema, f"{owner}: column {column.name!r}")
    fields = {"name": column.name, "type": column.type or found, "jsonPath": column.path, "priority": int(column.wide)}
    return _without_empty(fields | {"description": column.description})


def _type_at(path: str, schema: Schema, owner: str, *, free_form: str = "string") -> str:
    """Return the column type of the field at `path`. The server would accept a typo, and show an empty column."""
    steps = list(_STEP.finditer(path))
    if not path.startswith(".") or "".join(step[0] for step in steps) != path:
        raise SetupError(f"{owner} has the path {path!r}; write a JSONPath such as '.spec.replicas'")
    if steps[0][1] == "metadata":
        return _METADATA_TYPES.get(steps[-1][1], "string")
    for step in steps:
        if schema.get(PRESERVE_UNKNOWN):
            return free_form
        properties = schema.get("properties", {})
        name = step[1] or step[0][1:-1].strip("'\"")
        below = properties.get(name) or schema.get("additionalProperties") or (not step[1] and schema.get("items"))
        if not below:
            fix = f"use one of {', '.join(properties)}" if properties else "correct the path"
            raise SetupError(f"{owner} shows {path}, but there is no `{name}` there; {fix}")
        schema = below
    if schema.get("format") == "date-time":
        return "date"
    return str(schema["type"]) if schema.get("type") in ("integer", "number", "boolean") else "string"
