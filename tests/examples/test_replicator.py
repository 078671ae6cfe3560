"""examples/replicator.py, under the RBAC that is generated for it."""

import pytest

from examples.replicator import SharedSecret, SharedSecretSpec, Source, operator
from upwell import Metadata, rbac_rules


def secret(name, namespace, type="Opaque", **values):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type, "stringData": values}


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def shared(name, home, **labels):
    spec = SharedSecretSpec(source=Source(namespace=home, name="original"), namespace_labels=labels)
    return SharedSecret(metadata=Metadata(name=name), spec=spec)


async def copy_edit_and_revoke(cluster):
    home = cluster.namespace

    async def copy_has(where, type, keys):
        await cluster.until(secret(home, where), lambda live: (live["type"], set(live["data"])) == (type, keys))

    await cluster.install(SharedSecret)
    account = await cluster.account(rbac_rules(operator))
    await cluster.run(operator, kubeconfig=account.kubeconfig, all_namespaces=True)
    await cluster.apply(namespace(f"{home}-a", team=home))
    obj = await cluster.until(await cluster.apply(shared(home, home, team=home)), reason="NoSource")
    await cluster.apply(secret("original", home, user="robin", password="correct horse"))
    await copy_has(f"{home}-a", "Opaque", {"user", "password"})

    await cluster.apply(namespace(f"{home}-b", team=home))
    await cluster.apply(secret("original", home) | {"stringData": None, "data": {"user": "cm9iaW4="}})
    await cluster.patch(secret("original", home), {"data": {"password": None}})
    await copy_has(f"{home}-a", "Opaque", {"user"})
    await cluster.delete(secret("original", home))
    await cluster.apply(secret("original", home, "example.com/token", token="battery staple"))
    await copy_has(f"{home}-b", "example.com/token", {"token"})

    await cluster.apply(namespace(f"{home}-a"))
    await cluster.until_gone(secret(home, f"{home}-a"))
    await cluster.until(obj, lambda now: now.status.copies == 1, ready=True)


async def clean_up(cluster):
    home = cluster.namespace
    for obj in (shared(home, home), namespace(f"{home}-a"), namespace(f"{home}-b")):
        await cluster.delete(obj)


async def test_copies_follow_their_source_and_the_labels_of_namespaces(cluster):
    await copy_edit_and_revoke(cluster)
    await clean_up(cluster)


@pytest.mark.soak
async def test_it_ends_the_same_wherever_its_operator_dies(sweep):
    await sweep(copy_edit_and_revoke, cleanup=clean_up)


@pytest.mark.soak
async def test_it_keeps_the_guarantees(cluster, explore):
    places = [await cluster.apply(namespace(f"{cluster.namespace}-{x}", shared="yes", side=x)) for x in "ab"]

    def examples(trial):
        home = trial.namespace
        originals = [
            secret("original", home, key="first secret value"),
            secret("original", home, new="second secret value"),
        ]
        return [*originals, shared("login", home, shared="yes"), shared("login", home, shared="yes", side="a")]

    await explore(operator, examples=examples)
    for place in places:
        await cluster.delete(place)
