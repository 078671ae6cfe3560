"""`labels=`, `when=`, someone else's status, and several namespaces."""

import itertools
from collections import Counter

import pytest
import yaml

from tests.runtime.widgets import (
    CONFIG_MAP,
    QUICK,
    SECRET,
    Widget,
    config_map,
    edit,
    event_reasons,
    let_the_operator_catch_up,
    operator_of,
    secret,
    until_stored,
    widget,
)
from upwell import Operator, SetupError, rbac_rules


async def nothing(obj, ctx):
    pass


def labelled(name, **labels):
    return config_map(name) | {"metadata": {"name": name, "labels": labels}}


def finalizers(obj):
    return obj["metadata"].get("finalizers", [])


async def relabel(cluster, obj, **labels):
    await cluster.patch(obj, {"metadata": {"labels": labels}})


@pytest.mark.parametrize(
    "selection",
    [{"labels": "managed=yes"}, {"when": lambda obj: obj["metadata"].get("labels", {}).get("managed") == "yes"}],
    ids=["labels", "when"],
)
async def test_an_object_that_leaves_loses_the_finalizer_and_is_not_cleaned_up(cluster, selection):
    attempts, finalized = Counter(), []

    async def reconcile(obj, ctx):
        attempts[obj["metadata"]["name"]] += 1

    async def finalize(obj, ctx):
        finalized.append(obj["metadata"]["name"])

    operator = operator_of(reconcile, CONFIG_MAP, **selection)
    operator.finalize(CONFIG_MAP)(finalize)
    account = await cluster.account(rbac_rules(operator), namespaced=True)
    bystander = await cluster.apply(labelled("bystander"))
    running = await cluster.run(operator, kubeconfig=account.kubeconfig)
    names = ("live", "down", "deleted", "stays")
    live, down, deleted, stays = [await cluster.apply(labelled(name, managed="yes")) for name in names]
    await cluster.eventually(lambda: len(attempts) == 4)

    await cluster.patch(live, {"metadata": {"finalizers": ["example.com/other", "upwell.dev/widgets"]}})
    await relabel(cluster, live, managed="no")
    assert await event_reasons(cluster, live, 1) == ["Deselected"]
    assert finalizers(await cluster.get(live)) == ["example.com/other"]
    await cluster.patch(live, {"metadata": {"finalizers": None}})

    await running.stop()
    for obj in (down, deleted):
        await relabel(cluster, obj, managed=None)
    await cluster.delete(deleted)
    await cluster.run(operator, kubeconfig=account.kubeconfig)
    assert await event_reasons(cluster, down, 1) == ["Deselected"]
    assert not finalizers(await cluster.get(down))
    await cluster.until_gone(deleted)

    await relabel(cluster, down, managed="yes")
    await until_stored(cluster, down, finalizers)
    for obj in (down, stays):
        await cluster.delete(obj)
        await cluster.until_gone(obj)
    assert finalized == ["down", "stays"]
    assert not await cluster.events(stays)
    assert await cluster.get(bystander) == bystander


async def test_an_object_that_is_not_selected_gets_no_status_and_a_broken_predicate_fails_only_its_own(cluster):
    await cluster.run(operator_of(nothing, when=lambda obj: 1 / obj.spec.size == 1))
    other, broken = await cluster.apply(widget("other", size=2)), await cluster.apply(widget("broken", size=0))
    await cluster.until(broken, root_cause="ZeroDivisionError")
    await edit(cluster, broken, size=1)
    await cluster.until(broken, ready=True)
    assert (await cluster.get(other)).metadata.resource_version == other.metadata.resource_version


async def test_a_selected_handlers_own_writes_do_not_wake_it(cluster):
    attempts, serial = Counter(), itertools.count()

    async def reconcile(obj, ctx):
        attempts[obj.metadata.name] += 1
        await ctx.get(Widget, obj.metadata.name)
        await ctx.api.patch(obj, {"metadata": {"annotations": {"serial": str(next(serial))}}})
        obj.status.size = next(serial)

    await cluster.run(operator_of(reconcile, labels="!ignored", uses={Widget: ["patch"]}))
    await cluster.until(await cluster.apply(widget()), ready=True)
    for name in "abc":
        await let_the_operator_catch_up(cluster, name)
    assert attempts["w"] == 1


async def test_handlers_of_one_kind_keep_their_own_finalizers_and_children(cluster):
    operator, pruned = Operator("two"), Counter()
    for team in "ab":

        @operator.reconcile(CONFIG_MAP, labels=team, owns=[SECRET], backoff=QUICK)
        async def reconcile(obj, ctx, team=team):
            await ctx.apply(secret(f"{team}-{obj['metadata']['labels'][team]}"))
            await ctx.prune()
            pruned[team, obj["metadata"]["labels"][team]] += 1

        operator.finalize(CONFIG_MAP, name=f"example.com/{team}")(nothing)

    await cluster.run(operator)
    both = await cluster.apply(labelled("both", a="1", b="1"))
    await cluster.eventually(lambda: len(pruned) == 2)
    await relabel(cluster, both, a="2", b=None)
    await cluster.eventually(lambda: pruned["a", "2"])
    await until_stored(cluster, both, lambda obj: finalizers(obj) == ["example.com/a"])
    children = await cluster.client.list(SECRET, namespace=cluster.namespace)
    assert [child["metadata"]["name"] for child in children] == ["a-2", "b-1"]
    await cluster.delete(both)
    await cluster.until_gone(both)


def test_handlers_that_would_share_a_status_or_a_finalizer_are_refused():
    with pytest.raises(SetupError, match="appears twice"):
        operator_of(nothing, labels="a").reconcile(Widget, labels="b")
    operator = operator_of(nothing, CONFIG_MAP, labels="a=1")
    operator.finalize(CONFIG_MAP)(nothing)
    with pytest.raises(SetupError, match="appears twice"):
        operator.reconcile(CONFIG_MAP, labels={"a": "1"})
    operator.reconcile(CONFIG_MAP, labels="b")(nothing)
    with pytest.raises(SetupError, match="give one another name="):
        operator.finalize(CONFIG_MAP)


async def test_a_handler_of_jobs_learns_that_one_has_finished(cluster):
    succeeded = []

    async def reconcile(job, ctx):
        succeeded.append(job["status"].get("succeeded"))

    await cluster.run(operator_of(reconcile, "batch/v1/Job"))
    cluster.node.hold("work:1")
    pod = {"containers": [{"name": "c", "image": "work:1"}], "restartPolicy": "Never"}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": {"template": {"spec": pod}}}
    await cluster.apply(job)
    await cluster.eventually(lambda: succeeded)
    cluster.node.heal("work:1")
    await cluster.eventually(lambda: 1 in succeeded)


async def test_several_namespaces_are_watched_with_the_roles_that_are_printed(cluster, tmp_path):
    a, b, unwatched = cluster.namespace, f"{cluster.namespace}-b", f"{cluster.namespace}-c"
    for name in (b, unwatched):
        await cluster.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    program = tmp_path / "tally.py"
    program.write_text(
        "from upwell import Operator\n"
        "operator = Operator('tally')\n"
        "@operator.reconcile('v1/ConfigMap', labels='tally', owns=['v1/Secret'])\n"
        "async def reconcile(obj, ctx):\n"
        "    seen = await ctx.list('v1/ConfigMap', labels={'tally': 'yes'}, namespace='')\n"
        "    data = {each['metadata']['namespace']: '' for each in seen}\n"
        "    await ctx.apply({'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'seen'}, 'data': data})\n"
    )
    printed = await cluster.upwell("manifests", program, "-n", a, "--watch-namespace", b, "--watch-namespace", a)
    objects = list(yaml.safe_load_all(printed.stdout))
    assert [(each["kind"], each["metadata"]["namespace"]) for each in objects if each["kind"].endswith("Role")] == [
        ("Role", a),
        ("Role", b),
    ]
    arguments = objects[-1]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert [each for each in arguments if each.startswith("--namespace")] == [f"--namespace={a}", f"--namespace={b}"]
    for each in objects[:-1]:
        await cluster.client.create(each)
    kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
    kubeconfig["users"][0]["user"]["as"] = f"system:serviceaccount:{a}:{objects[0]['metadata']['name']}"
    (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))

    process = await cluster.spawn(program, "-n", a, "-n", b, kubeconfig=tmp_path / "config", check=False)
    for namespace in (unwatched, a, b):
        metadata = {"name": "c", "namespace": namespace, "labels": {"tally": "yes"}}
        await cluster.client.create(config_map("c") | {"metadata": metadata})

    async def each_has_seen_both():
        found = [await cluster.client.get(SECRET, "seen", namespace=namespace) for namespace in (a, b)]
        return all(each and each.get("data", {}).keys() == {a, b} for each in found)

    await cluster.eventually(each_has_seen_both)
    assert not await cluster.client.get(SECRET, "seen", namespace=unwatched)
    assert "forbidden" not in process.log
    for name in (b, unwatched):
        await cluster.client.delete("v1/Namespace", name)
