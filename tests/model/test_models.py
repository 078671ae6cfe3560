import enum
from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upwell.errors import SetupError
from upwell.model import Metadata, Model, OwnerReference, Resource, Status, kind_info, to_wire
from upwell.model.kind import english_plural
from upwell.status.cause import Cause, ObjectRef


class Colour(enum.Enum):
    RED = "red"


class Limits(Model):
    max_users: int = 10


class ShopSpec(Model):
    tags: list[str] = ["new"]
    image: str
    limits: Limits = Limits(max_users=3)
    labels: dict[str, list[str]] = msgspec.field(default={"a": ["b"]}, name="podLabels")
    note: str | None = None
    config: dict[str, Any] = {}
    known: ClassVar[list[str]] = ["x"]


class ShopStatus(Status):
    ready_replicas: int = 0


class Shop(Resource, group="example.com", version="v1"):
    spec: ShopSpec
    status: ShopStatus


class Quota(Resource, group="example.com", version="v1", scope="Cluster"):
    spec: "LaterSpec"


class LaterSpec(Model):
    sizes: list[int] = [1]


class Marker(Resource, group="example.com", version="v1"):
    pass


def test_each_instance_gets_its_own_copy_of_a_mutable_default():
    first = ShopSpec(image="a")
    first.tags.append("old")
    first.limits.max_users = 99
    first.labels["a"].append("c")

    second = ShopSpec(image="a")
    assert (second.tags, second.limits.max_users, second.labels) == (["new"], 3, {"a": ["b"]})
    assert ShopSpec.known == ["x"]


def test_fields_are_keyword_only():
    with pytest.raises(TypeError):
        Limits(3)


def test_a_manifest_is_camel_case_and_drops_none_but_keeps_free_form_nulls():
    shop = Shop(metadata=Metadata(name="a"), spec=ShopSpec(image="i", config={"keep_me": None}))
    assert shop.to_dict() == {
        "apiVersion": "example.com/v1",
        "kind": "Shop",
        "metadata": {"name": "a"},
        "spec": {
            "tags": ["new"],
            "image": "i",
            "limits": {"maxUsers": 3},
            "podLabels": {"a": ["b"]},
            "config": {"keep_me": None},
        },
        "status": {"observedGeneration": -1, "conditions": [], "readyReplicas": 0},
    }


def test_the_wire_form_holds_only_what_json_decodes_to():
    leaf = Cause(reason="A", message="m", terminal=False)
    tree = Cause(reason="B", message="m", terminal=False, causes=(leaf,))
    assert to_wire([tree, {"b", "a"}, Colour.RED, b"hi", datetime(2026, 1, 2, tzinfo=UTC)]) == [
        {
            "reason": "B",
            "message": "m",
            "terminal": False,
            "causes": [{"reason": "A", "message": "m", "terminal": False}],
        },
        ["a", "b"],
        "red",
        "aGk=",
        "2026-01-02T00:00:00Z",
    ]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@given(config=st.dictionaries(st.text(max_size=5), JSON, max_size=3), note=st.none() | st.text(max_size=5))
def test_any_object_survives_the_wire(config, note):
    shop = Shop(spec=ShopSpec(image="i", config=config, note=note))
    assert Shop.from_dict(shop.to_dict()) == shop
    assert msgspec.json.decode(msgspec.json.encode(shop.to_dict()), type=Shop) == shop


def test_decoding_ignores_unknown_fields_and_fills_in_the_status():
    raw = b'{"kind":"Shop","metadata":{"name":"a","namespace":"b","managedFields":[]},"spec":{"image":"i","later":1}}'
    shop = msgspec.json.decode(raw, type=Shop)
    assert shop.status == ShopStatus()
    assert shop.ref == ObjectRef(api_version="example.com/v1", kind="Shop", namespace="b", name="a")


def test_a_decoded_object_shares_nothing_with_its_manifest():
    manifest = {"spec": {"image": "i", "config": {"a": [1]}}}
    Shop.from_dict(manifest).spec.config["a"].append(2)
    assert manifest["spec"]["config"] == {"a": [1]}


def test_a_spec_may_be_absent_only_if_all_its_fields_have_defaults():
    Quota.from_dict({}).spec.sizes.append(2)
    assert Quota.from_dict({}).spec == LaterSpec(sizes=[1])
    with pytest.raises(msgspec.ValidationError, match="missing required field `spec`"):
        Shop.from_dict({})


def test_a_kind_needs_neither_spec_nor_status():
    marker = Marker.from_dict({"metadata": {"name": "a"}, "spec": {"x": 1}})
    assert (marker.status, marker.ref.namespace) == (Status(), None)


def test_a_manifest_of_another_kind_does_not_decode():
    with pytest.raises(msgspec.ValidationError, match="Expected 'Marker', got 'Shop'"):
        Marker.from_dict({"kind": "Shop"})


def test_a_condition_is_replaced_where_it_stands():
    status = Status()
    for name in "ABC":
        status.set_condition(name, True, "Fine")
    status.set_condition("A", None, "Unsure", "why")
    status.remove_condition("B")

    assert [(one.type, one.status) for one in status.conditions] == [("A", "Unknown"), ("C", "True")]
    assert status.condition("A").message == "why"
    assert status.condition("B") is None
    assert [status.is_true(name) for name in "ABC"] == [False, False, True]


def test_the_controller_is_the_one_owner_that_says_so():
    plain = OwnerReference(api_version="v1", kind="ConfigMap", name="plain", uid="1")
    controlling = OwnerReference(api_version="v1", kind="ConfigMap", name="controlling", uid="2", controller=True)
    assert Metadata(owner_references=[plain, controlling]).controller == controlling
    assert Metadata(owner_references=[plain]).controller is None


def test_class_keywords_name_the_kind():
    class Config(Resource, group="", version="v1", kind="ConfigMap", external=True):
        data: dict[str, str] = {}

    assert (str(kind_info(Config)), kind_info(Config).plural) == ("v1/ConfigMap", "configmaps")
    assert (str(kind_info(Quota)), kind_info(Quota).namespaced) == ("example.com/v1/Quota", False)


def test_a_class_without_keywords_is_a_base_and_not_a_kind():
    class Base(Resource):
        status: ShopStatus

    class Real(Base, group="example.com", version="v1"):
        pass

    assert Real().status == ShopStatus()
    with pytest.raises(SetupError, match=r"Base is not a kind; write `class Base\(Resource, group="):
        kind_info(Base)


@pytest.mark.parametrize(
    ("kind", "plural"),
    [
        ("Website", "websites"),
        ("NetworkPolicy", "networkpolicies"),
        ("Gateway", "gateways"),
        ("Ingress", "ingresses"),
        ("Prometheus", "prometheuses"),
        ("Sandbox", "sandboxes"),
        ("Batch", "batches"),
        ("Analysis", "analyses"),
        ("Endpoints", "endpoints"),
        ("TestChild", "testchildren"),
    ],
)
def test_the_plural_is_the_english_one(kind, plural):
    assert english_plural(kind) == plural


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"group": "example"}, "group 'example' is not a lower-case domain name"),
        ({"group": "Example.com"}, "group 'Example.com' is not a lower-case domain name"),
        ({"group": "example.com\n"}, "is not a lower-case domain name"),
        ({"group": "apps.k8s.io"}, "belongs to Kubernetes"),
        ({"version": "1"}, "'1' is not a valid name for version="),
        ({"version": 1}, "version= takes a string"),
        ({"kind": "my_kind"}, "must be CamelCase"),
        ({"plural": "Things"}, "'Things' is not a valid name for plural="),
        ({"scope": "cluster"}, "scope= must be 'Namespaced' or 'Cluster'"),
        ({"short_names": "th"}, "short_names= takes a list of str"),
        ({"columns": ["Ready"]}, "columns= takes a list of Column"),
        ({"rules": ["self.a"]}, "rules= takes a list of Rule"),
        ({"shortnames": ["th"]}, "shortnames= is not a class keyword"),
    ],
)
def test_a_bad_class_keyword_is_refused_in_one_line(keywords, words):
    with pytest.raises(SetupError, match=r"^Thing: [^\n]+\Z") as raised:

        class Thing(Resource, **{"group": "example.com", "version": "v1", **keywords}):
            pass

    assert words in str(raised.value)


def test_a_missing_version_is_named():
    with pytest.raises(SetupError, match="Thing: version= is missing"):

        class Thing(Resource, group="example.com"):
            pass


def test_a_condition_is_refused_the_text_of_a_truth_value():
    with pytest.raises(TypeError, match="condition Synced is True, False or None, not 'False'"):
        Status().set_condition("Synced", "False", "Behind")
