import asyncio

import pytest

from upwell.errors import SetupError
from upwell.kube import Client, load_config
from upwell.model import Model, Resource, Rule, kind_info
from upwell.model.crd import crd_for
from upwell.runtime.process.crds import CRD, install_crds


@pytest.fixture
def define(cluster):
    """Define a kind in a group of this test's own, with these optional spec fields."""

    def define(name="Thing", fields=None, version="v1", **keywords):
        fields = {"size": int} if fields is None else fields
        annotations = {field: annotation | None for field, annotation in fields.items()}
        spec = type(Model)("Spec", (Model,), {"__annotations__": annotations, **dict.fromkeys(fields)})
        body, group = {"__annotations__": {"spec": spec}}, f"{cluster.namespace}.example.com"
        return type(Resource)(name, (Resource,), body, group=group, version=version, **keywords)

    return define


async def live(cluster, kind):
    return await cluster.client.get(CRD, kind_info(kind).crd_name)


def fields_of(crd):
    return set(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])


async def test_a_kind_is_served_on_return_and_installing_it_again_writes_nothing(cluster, define):
    thing = define()
    await install_crds(cluster.client, [thing, thing])
    assert await cluster.client.list(str(kind_info(thing))) == []

    async with Client(load_config(cluster.kubeconfig), user_agent=cluster.namespace) as again:
        await install_crds(again, [thing])
    assert {request.verb for request in await cluster.requests(user_agent=cluster.namespace)} == {"get"}


async def test_replicas_can_install_and_update_at_once(cluster, define):
    old, new = define(short_names=["th"]), define(fields={"size": int, "colour": str})
    for kind in (old, new):
        await asyncio.gather(*(install_crds(cluster.client, [kind]) for _ in range(3)))

    crd = await live(cluster, new)
    assert fields_of(crd) == {"size", "colour"}
    assert "shortNames" not in crd["spec"]["names"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fields": {}}, "(v1 .spec.size: the field was removed)"),
        ({"fields": {"size": str}}, "(v1 .spec.size: the type changed from integer to string)"),
        ({"version": "v2"}, "(v1: a stored version was removed)"),
        ({"scope": "Cluster"}, "(the scope changed from Namespaced to Cluster)"),
    ],
)
async def test_a_change_that_loses_data_is_refused_before_anything_is_written(cluster, define, change, words):
    thing, other = define(), define("Other")
    await install_crds(cluster.client, [thing])

    with pytest.raises(SetupError, match="would lose stored data") as raised:
        await install_crds(cluster.client, [other, define(**change)])

    assert words in str(raised.value)
    assert (await live(cluster, thing))["metadata"]["generation"] == 1
    assert await live(cluster, other) is None


async def test_a_throwaway_cluster_may_drop_a_field_with_a_warning(cluster, define, caplog):
    renamed = define(fields={"count": int})
    await install_crds(cluster.client, [define()])
    await install_crds(cluster.client, [renamed], drop_fields=True)
    assert fields_of(await live(cluster, renamed)) == {"count"}
    assert ".spec.size: the field was removed" in caplog.text


async def test_a_strangers_crd_is_left_alone_until_it_is_handed_over(cluster, define):
    theirs, ours = crd_for(define()), define(fields={"size": int, "colour": str})
    await cluster.client.create({**theirs, "metadata": {"name": theirs["metadata"]["name"]}})

    with pytest.raises(SetupError, match="upwell did not create it") as raised:
        await install_crds(cluster.client, [ours])
    assert fields_of(await live(cluster, ours)) == {"size"}

    await cluster.kubectl(*str(raised.value).split("`")[1].split()[1:])
    await install_crds(cluster.client, [ours])
    assert fields_of(await live(cluster, ours)) == {"size", "colour"}


async def test_a_rule_that_does_not_compile_is_one_line_and_no_crd_is_written(cluster, define):
    good, bad = define("Good"), define(rules=[Rule("self.spec.sise > 0", "too small")])
    with pytest.raises(SetupError, match=r"^[^\n{]+undefined field 'sise'; correct the model\Z"):
        await install_crds(cluster.client, [good, bad])
    assert await live(cluster, good) is None


async def test_a_name_that_is_taken_is_reported_and_can_be_changed(cluster, define):
    await install_crds(cluster.client, [define("First", short_names=["x"])])
    with pytest.raises(SetupError, match='"x" is already in use'):
        await install_crds(cluster.client, [define(short_names=["x"])])
    await install_crds(cluster.client, [define(short_names=["y"])])


async def test_two_classes_cannot_define_one_crd_differently(cluster, define):
    with pytest.raises(SetupError, match="both define things"):
        await install_crds(cluster.client, [define(), define(short_names=["other"])])


async def test_a_missing_permission_is_one_line_with_the_fix(cluster, define):
    account = await cluster.account([])
    async with Client(load_config(account.kubeconfig)) as client:
        with pytest.raises(SetupError, match=r"cannot get resource \"customresourcedefinitions\".*ClusterRole"):
            await install_crds(client, [define()])
