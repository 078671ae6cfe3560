"""What `upwell manifests` prints, and what it refuses."""

import click
import pytest

from tests.manifests.support import SHOP, container_of, manifests, of_kind
from upwell import Model, Operator
from upwell.cli.commands import run
from upwell.errors import SetupError
from upwell.examples.shop import Shop
from upwell.manifests.installation import Installation, own_namespace

FLAGGED = f"{__name__}:flagged"


class Options(Model):
    region: str
    image: str = "theirs"


flagged = Operator("flagged", options=Options)
idle = Operator("idle")


@flagged.reconcile(Shop)
async def reconcile(shop, ctx):
    pass


def kinds(*args):
    return [document["kind"] for document in manifests(*args)]


def test_everything_is_printed_in_an_order_that_can_be_applied():
    assert kinds(SHOP) == [
        *["CustomResourceDefinition"] * 2,
        *["Namespace", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Deployment"],
    ]


def test_a_namespace_that_was_named_is_not_printed_so_that_uninstalling_cannot_delete_it():
    assert "Namespace" not in kinds(SHOP, "-n", "ops")


def test_one_part_can_be_printed_without_the_flags_that_running_needs():
    assert kinds(FLAGGED, "--only", "crds") == ["CustomResourceDefinition"]
    assert kinds(FLAGGED, "--only=rbac", "--namespace=ops", "--watch-namespace=ops") == [
        "ServiceAccount",
        "Role",
        "RoleBinding",
    ]


def test_upwell_run_reads_the_arguments_of_the_deployment_as_they_were_meant():
    ours = ["--image", "ours", "--watch-namespace", "web", "-l", "shard in (a,b)", "--replicas", "3"]
    documents = manifests(FLAGGED, "--region", "$(HOME)", *ours, "-v", "--", "--image", "other")
    container = container_of(documents)
    assert (container["image"], of_kind(documents, "Deployment")[0]["spec"]["replicas"]) == ("ours", 3)
    assert "$$(HOME)" in container["args"]  # Which the kubelet hands on as $(HOME).

    parsed = run.command.make_context("run", [argument.replace("$$", "$") for argument in container["args"]])
    assert parsed.obj.options == [Options(region="$(HOME)", image="other")]
    expected = {"namespace": ("web",), "selector": "shard in (a,b)", "leader_elect": True, "verbose": True}
    assert expected.items() <= parsed.params.items()
    assert parsed.params["listen"] == f":{container['ports'][0]['containerPort']}"


def test_shards_and_installations_share_no_object_but_the_crds():
    places = [
        ["--namespace=a"],
        ["--namespace=b"],
        ["--namespace=a", "-l", "shard=1"],
        ["--namespace=a", "-l", "shard=2"],
        ["--namespace=a", "--watch-namespace=b"],
    ]
    names = [
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"])
        for place in places
        for each in manifests(SHOP, "--only=rbac", "--only=deployment", *place)
    ]
    assert len(names) == len(set(names))


def test_the_longest_operator_names_still_give_legal_and_distinct_names():
    operators = [Operator("a" * 63), Operator("b" * 63)]
    one, two = (Installation(operators=operators, namespace="ops", selector=f"shard={shard}") for shard in "12")
    assert one.name != two.name
    assert max(map(len, [one.name, own_namespace(operators), *one.labels.values()])) == 63


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([SHOP, "-n", "My Team"], "cannot name a namespace"),
        ([SHOP, "-n", ""], "cannot name a namespace"),
        ([SHOP, "--watch-namespace", "a,b"], "cannot name a namespace"),
        ([SHOP, "-l", "a=b=c"], "selector"),
        ([SHOP, "-l", ""], "empty selector"),
        ([SHOP, "--image", ""], "is not an image"),
        ([SHOP, "--replicas", "-1"], "--replicas"),
        ([SHOP, "--imgae", "x", "--only", "crds"], "No such option"),
        ([SHOP, "--install-crds"], "--install-crds is not passed on"),
        ([SHOP, "--argocd", "--only", "crds"], "drop --only"),
        ([FLAGGED], "Missing option '--region'"),
        ([f"{__name__}:idle"], "has no handler"),
        ([SHOP, FLAGGED, "--only", "rbac"], "both reconcile"),
    ],
)
def test_what_could_not_be_applied_or_run_is_refused(args, complaint):
    with pytest.raises((SetupError, click.UsageError)) as refused:
        manifests(*args)
    error = refused.value
    assert complaint in (error.format_message() if isinstance(error, click.UsageError) else str(error))


def test_a_file_that_a_flag_names_is_the_pods_and_need_not_exist_here():
    printed = manifests("extension", "--image", "upwell:1", "--content-root", "/only/in/the/image")
    assert container_of(printed)["args"][-2:] == ["--content-root", "/only/in/the/image"]
