import asyncio
import secrets
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from tests.diagnose.live import GROUP, definition, deployment, doodad, manifest, owned_by, until_cause
from tests.diagnose.objects import causes
from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.walk.scope import OPERATOR, USER
from upwell.diagnose.walk.walker import diagnose
from upwell.diagnose.why import why
from upwell.errors import SetupError
from upwell.kube import Client, load_config
from upwell.local import ControlPlane
from upwell.testing import Cluster


@asynccontextmanager
async def counted(cluster, kubeconfig=None):
    """Yield a client, and a count of its requests for objects, by verb and resource, that is filled at the end."""
    agent, requests = f"counted/{secrets.token_hex(4)}", Counter()
    async with Client(load_config(kubeconfig or cluster.kubeconfig), user_agent=agent) as client:
        yield client, requests
    for each in await cluster.requests(user_agent=agent):
        if each.resource:  # Two custom kinds may share a plural.
            requests[f"{each.verb} {each.resource}" + (f".{each.group}" if "." in each.group else "")] += 1


async def test_requests_do_not_grow_with_the_pods(cluster):
    async def requests_with(pods):
        web = await cluster.apply(deployment(f"web-{pods}", "no-such-image:1", replicas=pods))
        await until_cause(cluster, web, "ImagePullBackOff", count=pods)
        async with counted(cluster) as (client, requests):
            assert (await why(web, client=client)).root_causes[0].count == pods
        return requests

    once_each = Counter(["get deployments", "list replicasets", "list pods", "list events", "get nodes"])
    assert await requests_with(1) == await requests_with(15) == once_each


async def test_claims_are_read_in_one_list_and_only_their_events_name_the_fault(cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}}
    more = {"podManagementPolicy": "Parallel", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}
    db = await cluster.apply(deployment("db", "db:1", replicas=3, kind="StatefulSet", **more))
    await until_cause(cluster, db, "ProvisioningFailed", count=3)

    async with counted(cluster) as (client, requests):
        found = await why("sts/db", client=client)

    assert causes(found) == ["PersistentVolumeClaim/data-db-0 ProvisioningFailed"]
    assert [each for each in requests.elements() if "claims" in each] == ["list persistentvolumeclaims"]


async def test_an_operator_s_walks_share_their_lists_and_remember_a_refusal(cluster):
    web = await cluster.apply(deployment("web", "no-such-image:1"))
    await until_cause(cluster, web, "ImagePullBackOff")
    web = await cluster.get(web)
    account = await cluster.account(
        [{"apiGroups": ["", "apps"], "resources": ["pods", "replicasets"], "verbs": ["list"]}]
    )

    async with counted(cluster, account.kubeconfig) as (client, shared):
        source = LiveSource(client, max_age=600)
        found = await asyncio.gather(*(diagnose(web, source, scope=OPERATOR) for _ in range(5)))
    async with counted(cluster, account.kubeconfig) as (client, fresh):
        source = LiveSource(client)
        found += [await diagnose(web, source, scope=OPERATOR) for _ in range(3)]

    assert {each.failure.root_cause.reason for each in found} == {"ImagePullBackOff"}
    assert {(unseen.kind, unseen.reason) for each in found for unseen in each.unseen} == {("Event", "Forbidden")}
    assert shared == {"list replicasets": 1, "list pods": 1, "list events": 1}
    assert fresh == {"list replicasets": 3, "list pods": 3, "list events": 1}


@pytest.mark.parametrize(
    "status",
    [
        {"conditions": [{"type": "Ready", "status": "True"}]},
        {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "False"}]},
        {"contract": "upwell.dev/v1", "conditions": [{"type": "Ready", "status": "False"}]},
    ],
    ids=["ready", "unobserved", "contract"],
)
async def test_an_operator_s_walk_asks_nothing_about_an_object_that_settles_the_matter_itself(cluster, status):
    obj = manifest(f"{GROUP}/v1/Doodad", "a", status=status)
    obj["metadata"] |= {"namespace": cluster.namespace, "generation": 2}

    async with Client(load_config(cluster.kubeconfig), user_agent="idle") as client:
        await diagnose(obj, LiveSource(client), scope=OPERATOR)

    assert await cluster.requests(user_agent="idle") == []


async def test_a_missing_reference_is_a_cause_and_secrets_are_never_listed(cluster):
    await cluster.apply(definition("Doodad"))
    harmless = {"configMapRef": {"name": "extra", "optional": True}, "roleName": "in-the-cloud"}
    site = await doodad(cluster, "site", spec={"secretRef": {"name": "login"}, **harmless})

    async with counted(cluster) as (client, requests):
        assert causes(await why(site, client=client)) == ["Secret/login NotFound"]
        assert (await diagnose(site, LiveSource(client), scope=OPERATOR)).verdict == "progressing"
    assert [each for each in requests.elements() if "secrets" in each] == ["get secrets"]

    await cluster.apply(manifest("v1/Secret", "login"))
    assert causes(await why(site, client=cluster.client)) == ["Doodad/site Creating"]


async def test_a_secret_that_is_yet_to_be_written_does_not_hide_what_is_being_waited_for(cluster):
    await cluster.apply(definition("Doodad"))
    certificate = await doodad(cluster, "certificate", spec={"secretName": "tls"})
    await doodad(cluster, "order", owner=certificate)

    assert causes(await why(certificate, client=cluster.client)) == ["Doodad/order Creating"]


async def test_no_status_is_ready_only_for_a_kind_that_has_none(cluster):
    for kind, verdict in (("Doodad", "progressing"), ("Label", "ready")):
        await cluster.apply(definition(kind, status=verdict != "ready"))
        obj = await cluster.apply(manifest(f"{GROUP}/v1/{kind}", "a", spec={}))
        for scope in (USER, OPERATOR):
            assert (await diagnose(obj, LiveSource(cluster.client), scope=scope)).verdict == verdict


async def test_a_survey_of_a_namespace_lists_each_kind_once(cluster):
    assert (await why(client=cluster.client)).verdict == "ready"
    await cluster.apply(definition("Doodad"))
    site = await doodad(cluster, "site")
    await cluster.apply(owned_by(site, deployment("web", "no-such-image:1")))
    await cluster.until(await cluster.apply(deployment("fine", "web:1")), verdict="ready")
    await until_cause(cluster, site, "ImagePullBackOff")

    async with counted(cluster) as (client, requests):
        found = await why(client=client)

    assert [(str(each.object), each.verdict) for each in (found, *found.others)] == [
        ("Doodad/site", "failing"),
        ("Deployment/fine", "ready"),
    ]
    assert set(requests.values()) == {1}
    assert (await why("pods", selector="app=fine", client=cluster.client)).verdict == "ready"
    everywhere = await why(all_namespaces=True, client=cluster.client)
    assert found.object in [each.object for each in (everywhere, *everywhere.others)]
    with pytest.raises(SetupError, match="there is no namespace nowhere"):
        await why(namespace="nowhere", client=cluster.client)


async def test_a_terminating_namespace_names_the_finalizer_that_holds_it(cluster):
    held = manifest("v1/ConfigMap", "held")
    held["metadata"]["finalizers"] = ["example.com/release"]
    await cluster.apply(held)
    await cluster.client.delete("v1/Namespace", cluster.namespace)
    await cluster.delete(held)

    found = await why(f"ns/{cluster.namespace}", client=cluster.client)
    await cluster.patch(held, {"metadata": {"finalizers": None}})

    assert (found.verdict, causes(found)) == ("terminating", ["ConfigMap/held FinalizersPending"])


@pytest.mark.slow
async def test_a_walk_is_complete_among_100_custom_kinds():
    kinds = [f"Part{number}" for number in range(100)]
    crds = [definition(kind, scope="Cluster" if kind in ("Part50", "Part51") else "Namespaced") for kind in kinds]
    async with ControlPlane(controllers=False, nodes=0, crds=crds) as plane, Cluster(plane) as cluster:
        top = await doodad(cluster, "top", kind="Part0")
        middle = await doodad(cluster, "middle", kind="Part99", owner=top, spec={"part50Ref": {"name": "shared"}})
        shared = await doodad(cluster, "shared", kind="Part50")
        await doodad(cluster, "deep", "CreateFailed", kind="Part51", owner=shared, message="no capacity")
        for kind in kinds[1::10]:
            if kind != "Part51":
                await doodad(cluster, "leaf", "CreateFailed", kind=kind, owner=middle, message="no disk")

        found = await why(top, client=cluster.client)

    assert found.unseen == ()
    assert causes(found)[0] == "Part51/deep CreateFailed"
    assert sorted(each.object.kind for each in found.root_causes) == sorted(kinds[1::10])
