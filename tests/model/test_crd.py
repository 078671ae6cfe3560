import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NewType, TypeVar

import msgspec
import pytest
from msgspec import Meta

from upwell.errors import SetupError
from upwell.model import Atomic, Column, Immutable, KeyedBy, Model, Resource, Rule, Status
from upwell.model.crd import crd_for

T = TypeVar("T")
REQUIRED = object()


class Port(Model):
    """Where it
    listens."""

    name: str
    """A DNS
    label."""
    number: int | None = None


class NamedPort(Port):
    pass


class Box(Model, Generic[T]):
    value: T


class Tree(Model):
    children: "list[Tree]" = []


class Fixed(Model):
    name: Annotated[str, Immutable]


class Bare(Resource, group="example.com", version="v1"):
    pass


def kind_with(annotation, default=REQUIRED, **keywords):
    body = {"__annotations__": {"the_field": annotation}} | ({} if default is REQUIRED else {"the_field": default})
    spec_type = type(Model)("Spec", (Model,), body)
    body = {"__annotations__": {"spec": spec_type}}
    return type(Resource)("Thing", (Resource,), body, group="example.com", version="v1", **keywords)


def version_of(kind):
    return crd_for(kind)["spec"]["versions"][0]


def root_of(kind):
    return version_of(kind)["schema"]["openAPIV3Schema"]


def schema_of(annotation, default=REQUIRED):
    return root_of(kind_with(annotation, default))["properties"]["spec"]["properties"]["theField"]


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        (NewType("Name", str), {"type": "string"}),
        (datetime, {"type": "string", "format": "date-time"}),
        (Annotated[bytes, Meta(max_length=4)], {"type": "string", "format": "byte", "maxLength": 8}),
        (Literal["a"] | Literal["b"], {"type": "string", "enum": ["a", "b"]}),
        (int | float, {"type": "number"}),
        (Annotated[int, Meta(gt=0, le=9)], {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "maximum": 9}),
        (Annotated[str, Meta(pattern=r"^\\1$"), "theirs"], {"type": "string", "pattern": r"^\\1$"}),
        (Annotated[list[int], Meta(max_length=2)], {"type": "array", "items": {"type": "integer"}, "maxItems": 2}),
        (list[int | None], {"type": "array", "items": {"type": "integer", "nullable": True}}),
        (tuple[bool, ...], {"type": "array", "items": {"type": "boolean"}}),
        (set[str], {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}),
        (dict[str, float], {"type": "object", "additionalProperties": {"type": "number"}}),
        (dict[str, Any], {"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
        (Box[int], {"type": "object", "required": ["value"], "properties": {"value": {"type": "integer"}}}),
    ],
    ids=str,
)
def test_a_type_gives_its_schema(annotation, schema):
    assert schema_of(annotation) == schema


def test_docstrings_become_descriptions_also_when_inherited():
    assert schema_of(Port)["description"] == "Where it listens."
    assert schema_of(NamedPort)["properties"]["name"]["description"] == "A DNS label."
    assert "description" not in schema_of(NamedPort)


def test_a_spec_is_required_unless_an_empty_one_is_valid():
    assert root_of(kind_with(int))["required"] == ["spec"]
    optional = root_of(kind_with(int, 3))
    assert "required" not in optional
    assert optional["properties"]["spec"]["default"] == {"theField": 3}


def test_the_default_columns_show_the_root_cause():
    columns = version_of(Bare)["additionalPrinterColumns"]
    assert [column["name"] for column in columns] == ["Ready", "Reason", "Message", "Age"]
    assert columns[1]["jsonPath"] == '.status.conditions[?(@.type=="Ready")].reason'


@pytest.mark.parametrize(
    ("annotation", "path", "type"),
    [
        (datetime, "", "date"),
        (list[Port], "[0].number", "integer"),
        (dict[str, bool], r".example\.com/x", "boolean"),
        (dict[str, Any], ".any.thing", "string"),
    ],
)
def test_a_column_takes_its_type_from_its_field(annotation, path, type):
    kind = kind_with(annotation, columns=[Column("It", f".spec.theField{path}", wide=True)])
    assert version_of(kind)["additionalPrinterColumns"] == [
        {"name": "It", "type": type, "jsonPath": f".spec.theField{path}", "priority": 1}
    ]


@pytest.mark.parametrize(
    ("path", "words"), [(".spec.the_field", "no `the_field` there; use one of theField"), ("spec", "write a JSONPath")]
)
def test_a_column_that_would_stay_empty_is_refused(path, words):
    with pytest.raises(SetupError, match=f"Thing: column 'It' .*{words}"):
        crd_for(kind_with(int, columns=[Column("It", path)]))


@pytest.mark.parametrize(
    ("annotation", "default", "words"),
    [
        (Tree, REQUIRED, "Tree.children: Tree contains itself"),
        (Port | Fixed, REQUIRED, "Spec.the_field: a CRD cannot express Port | Fixed"),
        (Path, REQUIRED, "Spec.the_field: a CRD cannot express Path"),
        (timedelta, REQUIRED, "use a number of seconds"),
        (set[Port], REQUIRED, "Spec.the_field: a set holds only"),
        (dict[int, str], REQUIRED, "Spec.the_field: the keys of a dict must be str, not int"),
        (tuple[int, str], REQUIRED, "tuple of fixed length"),
        (Literal["a", 1], REQUIRED, "not of one type"),
        (list[Literal["a"] | None], REQUIRED, "no null against an enum"),
        (Bare, REQUIRED, "Bare is a kind"),
        ("Missing", REQUIRED, "Spec: an annotation cannot be resolved"),
        (int | None, REQUIRED, "write `= None`"),
        (int | None, 5, "write `= None`"),
        (int, "5", "the default '5' does not fit"),
        (str, None, "the default None does not fit"),
        (Annotated[int, Meta(ge=1)], 0, "the default 0 does not fit"),
        (uuid.UUID, msgspec.field(default_factory=uuid.uuid4), "its default differs each time"),
        (Annotated[str, Meta(ge=1)], REQUIRED, "Spec.the_field: Can only set `ge`"),
        (Annotated[str, Meta(pattern="(?!x)")], REQUIRED, "have no `(?!`"),
        (Annotated[list[Port], KeyedBy("id")], REQUIRED, "no field 'id'; use one of name, number"),
        (Annotated[list[Port], KeyedBy("number")], REQUIRED, "every entry needs its key"),
        (Annotated[list[str], KeyedBy("name")], REQUIRED, "KeyedBy is for a list of models"),
        (Annotated[str, Atomic], REQUIRED, "Atomic is for"),
        (Annotated[Any, Rule("true", "never")], REQUIRED, "cannot see into Any"),
        (list[Fixed], REQUIRED, "Fixed.name: an entry of a plain list has no old value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_crd_cannot_express_gets_one_line_with_the_fix(annotation, default, words):
    with pytest.raises(SetupError, match=r"^[^\n]+; [^\n]+\Z") as raised:
        crd_for(kind_with(annotation, default))
    assert words in str(raised.value)


def test_nesting_past_the_limit_is_refused():
    annotation = int
    for _ in range(40):
        annotation = list[annotation]
    with pytest.raises(SetupError, match="nest more than 32 deep"):
        schema_of(annotation)


class Demanding(Status):
    phase: str


@pytest.mark.parametrize(
    ("status_type", "words"),
    [(Port, "Thing.status: .* a subclass of Status"), (Demanding, "Demanding.phase: .*default")],
)
def test_a_status_must_keep_the_contract_and_start_empty(status_type, words):
    body = {"__annotations__": {"status": status_type}}
    with pytest.raises(SetupError, match=words):
        crd_for(type(Resource)("Thing", (Resource,), body, group="example.com", version="v1"))


def test_an_external_kind_has_no_crd():
    with pytest.raises(SetupError, match="someone else's kind"):
        crd_for(kind_with(int, external=True))
