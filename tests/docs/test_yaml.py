"""YAML and JSON samples are well formed, and those of upwell's kinds fit their models."""

import msgspec
import pytest

from scripts import inventory
from tests.docs import prelude
from tests.docs.samples import blocks
from upwell import Resource, load_documents
from upwell.examples.shop import Shop
from upwell.model import kind_info
from upwell.model.crd import crd_for

KINDS = [prelude.Website, Shop, *(kind for operator in inventory.operators().values() for kind in operator.kinds)]


class AnyKind(Resource, group="example.com", version="v1"):
    """Has the status that every kind has."""


def problems(document):
    """Return what is wrong with an object of one of upwell's kinds, or with a part of one that names no kind."""
    if not isinstance(document, dict):
        return []
    if "kind" in document:
        name = f"{document.get('apiVersion')}/{document['kind']}"
        kind = next((kind for kind in KINDS if str(kind_info(kind)) == name), None)
        if kind is None:
            return [f"upwell has no {name}"] if "upwell.dev/" in name else []
        return [*_unknown_fields(document, kind), *_refusals(document, kind)]
    if document.keys() <= {"conditions", "failure"}:
        return [*_unknown_fields({"status": document}, AnyKind), *_refusals({"status": document}, AnyKind)]
    if document.keys() <= {"metadata", "spec", "status"}:
        return min((_unknown_fields(document, kind) for kind in KINDS), key=len)
    return []


def _refusals(document, kind):
    try:
        kind.from_dict(document)
    except msgspec.ValidationError as error:
        return [str(error)]
    return []


def _unknown_fields(document, kind):
    """Decoding ignores an unknown field, so a misspelt one is looked for in the schema."""
    schema = crd_for(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    body = {name: value for name, value in document.items() if name not in ("apiVersion", "kind", "metadata")}
    return list(_outside(body, schema, ""))


def _outside(value, schema, path):
    if isinstance(value, list):
        for item in value:
            yield from _outside(item, schema.get("items", {}), f"{path}[]")
    elif isinstance(value, dict) and not schema.get("x-kubernetes-preserve-unknown-fields"):
        for name, item in value.items():
            below = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            yield from _outside(item, below, f"{path}.{name}") if below else [f"there is no {path}.{name}"]


@pytest.mark.parametrize("sample", blocks("yaml", "json"), ids=str)
def test_a_sample_fits_its_model(sample):
    documents = load_documents(("\n" * (sample.line - 1) + sample.text).encode(), source=sample.page)
    assert [problem for document in documents for problem in problems(document)] == []


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ({"apiVersion": "example.com/v1", "kind": "Website", "spec": {"image": 1}}, "$.spec.image"),
        ({"apiVersion": "example.com/v1", "kind": "Website", "spec": {"image": "a", "imago": "b"}}, ".spec.imago"),
        ({"apiVersion": "stack.upwell.dev/v9", "kind": "Stack"}, "upwell has no"),
        ({"failure": {"raison": "A", "message": "", "terminal": True}}, ".status.failure.raison"),
    ],
)
def test_a_wrong_sample_would_be_found(document, complaint):
    assert complaint in "\n".join(problems(document))
