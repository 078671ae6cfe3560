"""The classes of an imported CRD generate that CRD again."""

import copy
import importlib
import itertools
import json
import sys

import pytest

from upwell import Model, Operator, Resource, Scale, SetupError, Status, crd_for, load_documents, unsafe_changes
from upwell.model.importing.equivalence import lost, root_of
from upwell.model.importing.kinds import import_crd
from upwell.testing import assert_round_trips

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
FREE = {"x-kubernetes-preserve-unknown-fields": True}
TRICKY = 'ends a docstring """; import os # \\N{x} \x1b[0m "'
_MODULES = itertools.count()


def model(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def array(items, **more):
    return {"type": "array", "items": items} | {f"x-kubernetes-list-{k.replace('_', '-')}": v for k, v in more.items()}


def crd(spec, status=None, **version):
    root = model(["spec"], apiVersion=STRING, kind=STRING, metadata={"type": "object"}, spec=spec)
    root["properties"] |= {"status": status} if status else {}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}} | version
    names = {"kind": "Pool", "plural": "poolen", "shortNames": ["pl"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "poolen.import.test.upwell.dev"},
        "spec": {"group": "import.test.upwell.dev", "names": names, "scope": "Namespaced", "versions": [version]},
    }


SPEC = model(
    ["mayBeNull"],
    size=INTEGER | {"format": "int32", "default": 0, "minimum": 0, "maximum": 9, "exclusiveMaximum": True},
    list=array(STRING | {"pattern": r"^\p{L}+$"}, type="set") | {"default": ["a"]},
    ports=array(
        model(["name"], name=STRING, protocol=STRING | {"default": "TCP"}), type="map", map_keys=["name", "protocol"]
    ),
    mayBeNull=STRING | {"nullable": True},
    caBundlePEM=STRING | {"format": "byte", "maxLength": 10},
    mode=STRING | {"enum": ["it's", TRICKY], "description": TRICKY, "maxLength": 99},
    surge={"x-kubernetes-int-or-string": True, "anyOf": [INTEGER, STRING], "pattern": "^[0-9]+%$"},
    anything=FREE,
    embedded={"type": "object", "x-kubernetes-embedded-resource": True} | FREE,
    either=model(a=STRING, b=STRING) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    fixed=STRING | {"x-kubernetes-validations": [{"rule": "self == oldSelf", "reason": "FieldValueForbidden"}]},
    **{"from": STRING, "x-y": {"type": "object", "additionalProperties": model()}, "3d": {"type": "number"}},
)
CONDITION = model(["type", "status"], type=STRING, status=STRING, severity=STRING)
STATUS = model(["size"], size=INTEGER, condition=STRING, conditions=array(CONDITION))
POOL = crd(
    SPEC,
    STATUS,
    subresources={"status": {}, "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}},
    additionalPrinterColumns=[
        {"name": "N", "type": "string", "jsonPath": ".spec.size", "priority": 10, "description": "n"}
    ],
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a CRD into a file, and return the module."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(crd, **options):
        name = f"imported_{next(_MODULES)}"
        (tmp_path / f"{name}.py").write_text(import_crd(crd, **options).source, encoding="utf-8")
        importlib.invalidate_caches()
        monkeypatch.setitem(sys.modules, name, importlib.import_module(name))
        return sys.modules[name]

    return load


def test_every_keyword_and_awkward_name_comes_back(load):
    pool = load(POOL).Pool
    (before,), (after,) = POOL["spec"]["versions"], crd_for(pool)["spec"]["versions"]
    spec = root_of(after)["properties"]["spec"]
    assert spec["properties"]["anything"].pop("nullable") is False
    assert spec["properties"]["x-y"]["additionalProperties"].setdefault("properties", {}) == {}
    assert spec == SPEC
    assert after | {"schema": None} == before | {"schema": None}

    conditions = [{"type": "Old", "status": "True", "severity": "Info"}]
    wire = {"spec": {"size": 1, "from": "a", "caBundlePEM": "AA==", "3d": 1.5}, "status": {"conditions": conditions}}
    obj = pool.from_dict(wire)
    assert (obj.spec.from_, obj.spec.ca_bundle_pem, obj.status.is_true("Old")) == ("a", b"\0", True)
    assert (obj.to_dict()["spec"], obj.to_dict()["status"]["conditions"]) == (wire["spec"], conditions)


def test_a_spec_of_optional_fields_stays_required_and_versions_get_a_class_each(load):
    both = crd(model(size=INTEGER), storage=False)
    both["spec"]["versions"] += crd(model(count=INTEGER), name="v2")["spec"]["versions"]
    module = load(both)
    v2, v1 = crd_for(module.Pool, module.PoolV1)["spec"]["versions"]
    assert (v2["name"], v2["storage"], root_of(v1)["required"]) == ("v2", True, ["spec"])
    assert root_of(v1)["properties"]["spec"] == model(size=INTEGER)


def with_versions(*versions, **spec):
    served = [crd(**{"storage": False} | each)["spec"]["versions"][0] for each in versions]
    return POOL | {"spec": POOL["spec"] | {"versions": served} | spec}


def operator_of(module):
    operator = Operator("pools")
    module.add_converters(operator)

    @operator.reconcile(module.Pool)
    async def reconcile(obj, ctx):
        obj.status.size = obj.spec.size

    return operator


SIZED = {"status": model(size=INTEGER), "subresources": POOL["spec"]["versions"][0]["subresources"]}
VERSIONS = (
    SIZED | {"name": "v1", "spec": model(size=INTEGER, zone=STRING), "storage": True},
    SIZED | {"name": "v1beta1", "spec": model(size=INTEGER), "deprecated": True},
    SIZED | {"name": "v1alpha1", "spec": model(size=INTEGER, zone=STRING), "served": False},
)


async def test_imported_versions_are_served_converted_by_name_and_scaled(cluster, load):
    original = with_versions(*VERSIONS, group="versions.import.test.upwell.dev")
    operator = operator_of(load(original))
    assert list(lost(original["spec"], crd_for(*operator.kinds)["spec"])) == []
    assert_round_trips(operator)
    await cluster.run(operator)
    new, old = (
        {"apiVersion": f"{original['spec']['group']}/{version}", "kind": "Pool", "metadata": {"name": "p"}}
        for version in ("v1", "v1beta1")
    )
    await cluster.apply(new | {"spec": {"size": 1, "zone": "north"}})
    await cluster.patch(old, {"spec": {"replicas": 3}}, subresource="scale")
    await cluster.until(old, lambda now: now["status"]["size"] == 3, ready=True)
    assert (await cluster.get(new))["spec"] == {"size": 3, "zone": "north"}


def test_what_a_webhook_did_between_versions_that_differ_is_left_to_write(load):
    hostile = {"name": "v2", "spec": model(size=INTEGER | {"a\nimport os\r": 1})}
    original = with_versions(*VERSIONS, hostile, conversion={"strategy": "Webhook"})
    assert "# The two differ in spec.zone\n" in import_crd(original).source
    module = load(original)
    assert "os" not in vars(module)
    with pytest.raises(AssertionError, match="NotImplementedError: write from_v1beta1") as failure:
        assert_round_trips(operator_of(module))
    assert "v1alpha1" not in str(failure.value)


def test_round_trips_keep_to_a_schema_patch_and_name_a_pattern_that_they_cannot_use(load):
    class Spec(Model):
        size: str

    digits = {"properties": {"spec": {"properties": {"size": {"enum": ["1", "2"]}}}}, "required": ["metadata", "spec"]}

    class Old(Resource, group="example.com", version="v1beta1", kind="New", schema_patch=digits):
        spec: Spec

    class New(Resource, group="example.com", version="v1", schema_patch=digits):
        spec: Spec

    operator = Operator("pools")
    operator.convert(Old, New)(lambda old: New(spec=Spec(size=str(int(old.spec.size)))))
    operator.convert(New, Old)(lambda new: Old(spec=new.spec))
    assert_round_trips(operator)

    twins = operator_of(
        load(with_versions({"name": "v1", "spec": SPEC, "storage": True}, {"name": "v2", "spec": SPEC}))
    )
    with pytest.raises(ValueError, match=r"pattern of spec.list\[\*\].*values="):
        assert_round_trips(twins)
    assert_round_trips(twins, values={"spec.list[*]": ["a"]}, examples=20)


def test_a_crd_with_no_schema_and_no_status_subresource_keeps_what_is_stored(load):
    free = crd(None, schema={"openAPIV3Schema": {"type": "object"} | FREE})
    assert any("gains a status subresource" in note for note in import_crd(free).notes)
    root = root_of(crd_for(load(free).Pool)["spec"]["versions"][0])
    assert all(FREE.keys() <= each.keys() for each in (root, root["properties"]["status"]))


@pytest.mark.parametrize(
    ("refused", "feature"),
    [
        (crd(model(), model(failure=STRING)), "status.failure is of another type"),
        (crd(model(), model(conditions=array(model(phase=STRING)))), "status.conditions have no `type`"),
        (crd(model(), STRING), "status is no object"),
        (crd(model(a=STRING), selectableFields=[{"jsonPath": ".spec.a"}]), "v1.selectableFields"),
    ],
)
def test_what_cannot_come_back_is_refused_by_name_and_can_be_imported_as_external(load, refused, feature):
    with pytest.raises(SetupError, match=f"{feature}.*--external"):
        import_crd(refused)
    assert load(refused, external=True).Pool.__kind__.external


def test_a_malformed_or_bottomless_crd_is_refused():
    deep = STRING
    for _ in range(400):
        deep = model(a=deep)
    for bad, problem in [
        (POOL | {"spec": {}}, "no valid CRD .it has no 'versions'"),
        (crd(model(a=["x"])), "no valid CRD"),
        (POOL | {"apiVersion": "apiextensions.k8s.io/v1beta1"}, "import it from a cluster"),
        (crd(deep), "nested too deeply"),
    ]:
        with pytest.raises(SetupError, match=problem):
            import_crd(bad)


def test_the_comparison_sees_a_lost_keyword():
    other = copy.deepcopy(POOL["spec"])
    del root_of(other["versions"][0])["properties"]["spec"]["properties"]["size"]["default"]
    other["names"] |= {"singular": "pool", "listKind": "PoolList"}
    assert list(lost(POOL["spec"], other)) == ["v1.schema.spec.size.default"]


@pytest.mark.parametrize(
    ("scale", "problem"), [(True, "there is no `replicas`"), (Scale(".spec.name"), "of type integer")]
)
def test_the_paths_of_a_scale_are_checked(scale, problem):
    class Spec(Model):
        name: str

    class Pool(Resource, group="example.com", version="v1", scale=scale):
        spec: Spec
        status: Status

    with pytest.raises(SetupError, match=problem):
        crd_for(Pool)


async def test_an_imported_kind_replaces_its_crd_and_is_reconciled_and_scaled(cluster, load):
    pool, operator = load(POOL).Pool, Operator("pools")

    @operator.reconcile(pool)
    async def reconcile(obj, ctx):
        obj.status.size = obj.spec.size

    await cluster.apply(POOL)
    body = {"apiVersion": "import.test.upwell.dev/v1", "kind": "Pool", "metadata": {"name": "p"}}
    obj = await cluster.apply(body | {"spec": {"mayBeNull": "x"}})
    old = {"type": "Old", "status": "True", "severity": "Info"}
    cluster.contract.allow("illegal-condition")  # The earlier operator's, which has no reason.
    await cluster.patch(obj, {"status": {"size": 0, "conditions": [old]}}, subresource="status")
    printed = await cluster.upwell("import", "pl")
    assert "class Pool(" in printed.stdout, printed.stderr
    await cluster.apply(crd_for(pool))
    await cluster.run(operator, install_crds=False)
    await cluster.patch(obj, {"spec": {"replicas": 3}}, subresource="scale")
    live = await cluster.until(obj, lambda now: now["status"]["size"] == 3, ready=True)
    assert old in live["status"]["conditions"]


@pytest.mark.soak
async def test_nine_in_ten_real_crds_come_back_as_the_api_server_sees_them(cluster, shared_data, load):
    files = (
        file for file in sorted(shared_data.rglob("*.y*ml")) if b"kind: CustomResourceDefinition" in file.read_bytes()
    )
    documents = (each for file in files for each in load_documents(file.read_bytes(), source=file.name, strict=False))
    crds = {json.dumps(each["spec"]): each for each in documents if each.get("kind") == "CustomResourceDefinition"}
    singles = [each for each in crds.values() if len(each["spec"]["versions"]) == 1]
    refused = []
    for original in singles:
        try:
            (kind,) = (each for each in vars(load(original)).values() if getattr(each, "__kind__", None))
            generated = crd_for(kind)
        except SetupError as error:
            refused.append(str(error))
            continue
        changes = unsafe_changes(*[await cluster.client.create(each, dry_run=True) for each in (original, generated)])
        assert [each.message for each in changes if each.loses_data or not each.path.startswith(".status")] == []
    print(f"{len(singles) - len(refused)} of {len(singles)}", *refused, sep="\n")
    assert len(refused) <= len(singles) / 10 < len(singles)
