"""Conversion, declarations and manifests, with no cluster."""

import json
import subprocess
import sys

import jsonpatch
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.webhooks.caches import GROUP, OldSpec, Spec, cache, define
from upwell import Metadata, Operator, Resource, SetupError, Webhooks
from upwell.cli.main import upwell
from upwell.model.conversion import KEPT_PREFIX, convert
from upwell.objects.edits import carry_over, json_patch
from upwell.runtime.operator import hooks_of
from upwell.runtime.process.serve import check_operators
from upwell.testing import assert_round_trips

KINDS = define(GROUP)
(VERSIONS,) = hooks_of([KINDS.operator]).versions
PORTS = [{"name": "a", "number": 1, "tls": True}, {"name": "b", "number": 2, "tls": False}]
JSON = st.recursive(
    st.none() | st.integers(2, 4) | st.just("x"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "a/b", "~"]), inner),
    max_leaves=8,
).map(lambda value: {"spec": value})


def to(version, obj):
    return convert(VERSIONS, obj, f"{GROUP}/{version}")


@given(JSON, JSON)
def test_a_patch_and_a_carried_edit_both_lead_to_the_edited_value(before, after):
    assert jsonpatch.apply_patch(before, json_patch(before, after)) == after
    assert carry_over(before, after, before) == after


def test_an_edit_in_the_other_version_keeps_what_that_cannot_express_with_its_own_list_item():
    old = to("v1alpha1", cache(GROUP, "v1", memory=64, replicas=1, backup="daily", ports=PORTS))
    old["spec"] |= {"size": 3, "ports": [{"name": "c", "number": 3}, {"name": "a", "number": 9}]}
    ports = [{"name": "c", "number": 3, "tls": False}, {"name": "a", "number": 9, "tls": True}]
    assert to("v1", old) == cache(GROUP, "v1", memory=64, replicas=3, backup="daily", ports=ports)


A, B, C = ({"host": host, "tls": False} for host in "abc")
TLS, HIDDEN = A | {"tls": True}, {"host": "h", "udp": True}


@pytest.mark.parametrize(
    ("whole", "view", "edited", "result"),
    [
        pytest.param(["z", "b"], ["b", "z"], ["z"], ["z"], id="a sorted set"),
        pytest.param([TLS, B], [A], [C], [C | {"tls": True}, B], id="the first only"),
        pytest.param([TLS, B], [A], [], [], id="the first only, emptied"),
        pytest.param([HIDDEN, TLS, B], [A, B], [A], [HIDDEN, TLS], id="some hidden"),
        pytest.param([B, TLS], [A, B], [A, B, C], [B, TLS, C], id="reordered"),
        pytest.param([TLS, B], [A, B], [C, B], [C | {"tls": True}, B], id="edited in place"),
        pytest.param(["a", "b"], ["a,b"], ["c"], ["c"], id="unrecognisable"),
    ],
)
def test_an_edit_of_a_list_leaves_the_items_and_the_order_that_its_view_does_not_show(whole, view, edited, result):
    assert carry_over(view, edited, whole) == result


def test_a_list_keeps_its_order_through_a_version_in_which_it_is_a_map():
    class Old(Resource, group=GROUP, version="v1alpha1", kind="Shell"):
        env: dict[str, str]

    class Shell(Resource, group=GROUP, version="v1"):
        env: list[list[str]]

    operator = Operator("shells")
    operator.convert(Old, Shell)(lambda old: Shell(env=list(map(list, old.env.items()))))
    operator.convert(Shell, Old)(lambda new: Old(env=dict(new.env)))
    (versions,) = hooks_of([operator]).versions
    shell = {"apiVersion": f"{GROUP}/v1", "kind": "Shell", "metadata": {}, "env": [["Z", "1"], ["A", "$(Z)"]]}
    as_sent = json.loads(json.dumps(convert(versions, shell, f"{GROUP}/v1alpha1"), sort_keys=True))
    assert convert(versions, as_sent, f"{GROUP}/v1") == shell


def test_an_object_with_more_than_an_annotation_can_keep_is_read_and_not_written_in_the_other_version():
    old = to("v1alpha1", cache(GROUP, "v1", memory=64, replicas=1, ports=[], backup="x" * 300_000))
    assert (old["spec"]["memoryMb"], len(str(old)) < 1000) == (64, True)
    with pytest.raises(ValueError, match=f"write it as {GROUP}/v1$"):
        to("v1", old)
    forged = cache(GROUP, "v1", memory=64, replicas=1, ports=[])
    forged["metadata"]["annotations"] = {KEPT_PREFIX + "v1alpha1": old["metadata"]["annotations"][KEPT_PREFIX + "v1"]}
    assert to("v1alpha1", forged)["spec"] == old["spec"]


def test_a_field_that_this_replica_does_not_know_yet_survives():
    newer = cache(GROUP, "v1", memory=64, replicas=1, ports=[], eviction="lru")
    assert to("v1", to("v1alpha1", newer)) == newer


@pytest.mark.parametrize("forged", ["{", "[]", "[" * 5000, '{"was":{"spec":{"backup":7}},"returns":{"spec":{}}}'])
def test_an_annotation_that_does_not_fit_is_ignored(forged):
    old = cache(GROUP, "v1alpha1", memoryMb=64, size=1, ports=[])
    old["metadata"]["annotations"] = {KEPT_PREFIX + "v1": forged}
    assert to("v1", old) == cache(GROUP, "v1", memory=64, replicas=1, ports=[])


def test_sound_converters_pass_the_round_trip_test():
    assert_round_trips(KINDS.operator, may_lose=["spec.note"], examples=30)


def converters(up, down):
    operator = Operator("caches")
    operator.convert(KINDS.OldCache, KINDS.Cache)(lambda old: KINDS.Cache(spec=up(old.spec)))
    operator.convert(KINDS.Cache, KINDS.OldCache)(lambda new: KINDS.OldCache(spec=down(new.spec)))
    return operator


def test_a_converter_that_drops_a_field_fails_the_round_trip_test_with_its_path():
    operator = converters(lambda old: Spec(memory=old.memory_mb), lambda new: OldSpec(memory_mb=new.memory))
    with pytest.raises(AssertionError, match=r"v1alpha1 -> v1 -> v1alpha1: spec\.size was 0, and came back 1"):
        assert_round_trips(operator, may_lose=["spec.note", "spec.zone", "spec.ports"])


def test_a_converter_that_builds_its_own_metadata_loses_no_label_unnoticed():
    def operator_with(**metadata):
        operator = Operator("caches")
        for pair, converter in VERSIONS.converters.items():
            operator.convert(*pair)(lambda obj, plain=converter: replace(plain(obj), metadata=Metadata(**metadata)))
        return operator

    assert_round_trips(operator_with(name="example"), may_lose="spec", examples=1)
    with pytest.raises(AssertionError, match=r"metadata\.annotations was .*, and came back absent"):
        assert_round_trips(operator_with(labels={"app": "example"}), may_lose="spec", examples=1)


def test_a_converter_that_raises_fails_the_round_trip_test_unless_such_values_are_ruled_out():
    operator = converters(lambda old: Spec(memory=1 // old.memory_mb), lambda new: OldSpec(memory_mb=new.memory))
    with pytest.raises(AssertionError, match="raised ZeroDivisionError"):
        assert_round_trips(operator, may_lose="spec", examples=10)
    assert_round_trips(operator, may_lose="spec", values={"spec.memoryMb": [1], "spec.memory": [1]}, examples=10)


async def three(new, old, ctx): ...


async def two(obj, ctx): ...


class Other(Resource, group=GROUP, version="v2"): ...


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda op: op.convert(KINDS.OldCache, KINDS.Cache)(id), r"convert\(Cache, OldCache\) is missing"),
        (lambda op: op.convert(KINDS.OldCache, Other), "same kind="),
        (lambda op: op.convert(KINDS.OldCache, KINDS.Cache)(two), "is async"),
        (lambda op: op.reconcile(KINDS.Cache, reads=[KINDS.OldCache])(two), "add @operator.convert"),
        (lambda op: op.validate("v1/Pod")(two), "three arguments"),
        (lambda op: op.validate("v1/Pod/exec"), "one whole kind"),
        (lambda op: op.mutate("v1/Pod", timeout=30), "up to 29"),
        (lambda op: op.mutate("v1/Pod", labels="a b"), "labels= cannot work"),
        (lambda op: Webhooks(host="localhost:9443"), "with no port"),
        (lambda op: type(Other)("X", (Resource,), {}, group=GROUP, version="v1", deprecated="a\nb"), "one line"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(declare, message):
    operator = Operator("caches")
    with pytest.raises(SetupError, match=message):  # noqa: PT012
        declare(operator)
        check_operators([operator])


def printed(*flags):
    result = CliRunner().invoke(upwell, ["manifests", "--image=x", *flags, "tests.webhooks.caches:operator"])
    assert result.exit_code == 0, result.output
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}


def test_the_manifests_spare_the_operators_namespace_and_grant_only_named_objects():
    objects = printed()
    own, foreign = objects["ValidatingWebhookConfiguration"]["webhooks"]
    assert "namespaceSelector" not in own
    (spared,) = foreign["namespaceSelector"]["matchExpressions"]
    assert (spared["operator"], spared["values"]) == ("NotIn", ["caches-system", "kube-system"])
    rules = objects["ClusterRole"]["rules"] + objects["Role"]["rules"]
    powerful = [rule for rule in rules if any(word in str(rule["resources"]) for word in ("secret", "hook", "custom"))]
    assert len(powerful) == 5
    assert all(rule["resourceNames"] for rule in powerful)


def test_with_cert_manager_the_operator_only_reads_the_secret():
    objects = printed("--cert-manager")
    secret = objects["Certificate"]["spec"]["secretName"]
    assert "Secret" not in objects
    assert f"--webhook-secret={secret}" in objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert [rule["verbs"] for rule in objects["Role"]["rules"] if "secrets" in rule["resources"]] == [
        ["get", "list", "watch"]
    ]


def test_run_says_that_webhooks_need_an_address():
    command = [sys.executable, "-m", "upwell", "run", "tests.webhooks.caches:operator"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "--webhook-host" in result.stderr
