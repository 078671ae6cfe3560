"""Two payloads of OpenShift's. They bind cluster-admin, so they get an API server of their own, with no nodes."""

import shutil

import pytest

from tests.operators.release import payloads
from tests.operators.release.rig import Rig, component, said, tasks
from upwell import load_documents
from upwell.local import ControlPlane
from upwell.testing import Cluster

NAMESPACE = "openshift-cluster-version"
COMPONENTS = ("etcd", "console", "ingress")


def named(kind, name, namespace=NAMESPACE):
    api_version, _, kind = kind.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}


DEPLOYMENT = named("apps/v1/Deployment", "cluster-version-operator")
SERVICE = named("v1/Service", "cluster-version-operator")


@pytest.fixture
async def real(shared_data, tmp_path):
    # Links would leave the release folder, and the tests add releases to it.
    folder = shutil.copytree(shared_data / "payload", tmp_path / "releases", copy_function=shutil.copyfile)
    for each in (folder, *folder.rglob("*/")):
        each.chmod(0o700)
    async with ControlPlane(controllers=False, audit=True) as plane, Cluster(plane) as cluster:
        rig = Rig(cluster, folder)
        await rig.use_the_generated_rbac()
        await rig.start()
        yield rig


@pytest.mark.slow
async def test_real_releases_install_update_and_are_refused(real):
    await two_errors_clear_one_at_a_time(real)
    await real.reset()
    await the_install_waits_for_its_components(real)
    await a_feature_set_adds_a_manifest(real)
    await a_refused_release_leaves_the_accepted_one_in_force(real)
    await an_objection_blocks_the_update_until_it_is_withdrawn(real)
    await the_update_goes_level_by_level(real)
    await annotations_and_overrides_decide_what_is_repaired(real)


async def report_the_deployment_healthy(rig, image):
    async def at_that_image():
        live = await rig.cluster.get(DEPLOYMENT)
        return live and live["spec"]["template"]["spec"]["containers"][0]["image"] == image and live

    generation = (await rig.cluster.eventually(at_that_image))["metadata"]["generation"]
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
    conditions = [
        {"type": "Available", "status": "True"},
        {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
    ]
    status = {"observedGeneration": generation, "conditions": conditions, **counts}
    await rig.cluster.patch(DEPLOYMENT, {"status": status}, "status")


def waits_on(*names):
    return lambda status: tuple(each.object.name for each in status.pending) == names


async def two_errors_clear_one_at_a_time(rig):
    await rig.ask("4.21.0")
    status = await rig.until_failing("UpdatePayloadResourceNotFound", "UpdatePayloadResourceTypeMissing")
    acks, monitor = status.failure.causes
    assert status.failure.reason == "MultipleErrors"
    assert acks.message == (
        'Could not update configmap "openshift-config/admin-acks" (2 of 13): namespaces "openshift-config" not found'
    )
    assert (monitor.object.kind, "(12 of 13)" in monitor.message) == ("ServiceMonitor", True)
    assert await rig.cluster.get(DEPLOYMENT) is None

    prerequisites = load_documents((rig.folder / "prerequisites.yaml").read_bytes(), source="prerequisites.yaml")
    for namespace in prerequisites[:2]:
        await rig.cluster.apply(namespace)
    await report_the_deployment_healthy(rig, "4.21.0")
    assert (await rig.until_failing("UpdatePayloadResourceTypeMissing")).failure == monitor

    for definition in prerequisites[2:]:
        await rig.cluster.apply(definition)
    await rig.retry_now()
    assert waits_on(*COMPONENTS)(await rig.until_failing())


async def the_install_waits_for_its_components(rig):
    await rig.ask("4.21.0")
    await rig.until(lambda now: now.pending)
    await report_the_deployment_healthy(rig, "4.21.0")
    status = await rig.until(waits_on(*COMPONENTS))
    # Of 16, two are for other feature sets, and the NetworkPolicy names no profile.
    assert (status.progress.mode, status.progress.done, status.progress.total) == ("Initializing", 10, 13)
    assert (said(status, "Progressing")[0], said(status, "Failing")[0], status.failure) == ("True", "False", None)
    assert said(status, "Available")[0] == "False"
    assert said(status, "ReleaseAccepted")[2] == "Loaded 4.21.0 from 4.21.0; 13 of 16 manifests are included"
    for name in COMPONENTS:
        assert (await rig.cluster.get(component(name))).status.versions == []
        await rig.report(name, "4.21.0")

    status = await rig.until(ready=True)
    assert said(status, "Available") == ("True", "AsExpected", "Done applying 4.21.0")
    assert said(status, "Progressing") == ("False", "AsExpected", "Cluster version is 4.21.0")
    assert [entry.state for entry in status.history] == ["Completed"]


async def annotations_and_overrides_decide_what_is_repaired(rig):
    cluster = rig.cluster
    acks = named("v1/ConfigMap", "admin-acks", "openshift-config")
    (policy,) = await cluster.client.list("networking.k8s.io/v1/NetworkPolicy", namespace=NAMESPACE)
    edit = {"spec": {"policyTypes": ["Ingress"]}}
    await cluster.patch(acks, {"data": {"ack": "true"}, "metadata": {"annotations": {payloads.INCLUDE: "edited"}}})
    await cluster.patch(policy, edit)
    await cluster.until(policy, lambda now: now["spec"] == policy["spec"])
    kept = await cluster.get(acks)
    assert (kept["data"], kept["metadata"]["annotations"][payloads.INCLUDE]) == ({"ack": "true"}, "edited")

    override = {"group": "networking.k8s.io", "kind": "NetworkPolicy", "namespace": NAMESPACE, "unmanaged": True}
    await rig.ask("4.22.0", overrides=[override | {"name": policy["metadata"]["name"]}])
    await rig.until(ready=True)
    await cluster.patch(policy, edit)
    await the_service_returns(rig)  # It comes after the policy in their chain.
    assert (await cluster.get(policy))["spec"]["policyTypes"] == ["Ingress"]


async def a_feature_set_adds_a_manifest(rig):
    await rig.ask("4.21.0", featureSet="TechPreviewNoUpgrade")
    status = await rig.until_failing("UpdatePayloadResourceTypeMissing")
    assert (status.progress.total, tasks(status)[0].object.kind) == (14, "ClusterVersionOperator")
    assert said(status, "ReconciliationIssues")[1] == "IssuesFound"


async def the_service_returns(rig):
    await rig.cluster.delete(SERVICE)
    await rig.cluster.eventually(lambda: rig.cluster.get(SERVICE))


async def a_refused_release_leaves_the_accepted_one_in_force(rig):
    rig.write("4.21.9", {"10_a_1": b"a: [", "10_a_2": payloads.config_map("fine"), "10_a_3": b"\n\nkind: Nothing"})
    rig.write("4.23.0", {"10_a_1": payloads.config_map("far")})
    before = (await rig.until()).history
    for image, step, reason, causes, verdict in [
        ("missing", "RetrievePayload", "UpdatePayloadRetrievalFailed", ["NotFound"], "Reconciling"),
        ("4.21.9", "LoadPayload", "UpdatePayloadIntegrity", ["InvalidManifest"] * 2, "Reconciling"),
        ("4.23.0", "PreconditionChecks", "UpgradePreconditionCheckFailed", ["MultipleMinorVersionsUpdate"], "Stalled"),
    ]:
        await rig.ask(image)
        status = await rig.until(reason=reason)
        assert (status.failure.step, [cause.reason for cause in status.failure.causes]) == (step, causes)
        assert (said(status, "ReleaseAccepted")[:2], said(status, "Ready")[0]) == (("False", step), "False")
        assert (said(status, verdict)[0], status.history, status.desired.version) == ("True", before, "4.21.0")
        await the_service_returns(rig)


async def an_objection_blocks_the_update_until_it_is_withdrawn(rig):
    await rig.report("console", "4.21.0", Upgradeable=(False, "OldPlugin", "remove the plugin"))
    await rig.ask("4.22.0")
    status = await rig.until(root_cause="OldPlugin")
    assert status.failure.causes[0].reason == said(status, "Upgradeable")[1] == "ClusterOperatorsNotUpgradeable"

    await rig.ask("4.22.0", overrides=[{"kind": "ConfigMap", "namespace": "a", "name": "b", "unmanaged": True}])
    status = await rig.until(root_cause="ClusterVersionOverridesSet")
    _, reason, message = said(status, "Upgradeable")
    assert status.failure.causes[0].reason == reason == "MultipleReasons"
    assert "remove the plugin" in message
    assert "remove the overrides" in message

    await rig.ask("4.22.0")
    await rig.until(root_cause="OldPlugin")
    await rig.report("console", "4.21.0")


async def the_update_goes_level_by_level(rig):
    def level_90(writes):
        return [each for each in writes if each.group == "monitoring.coreos.com" or each.name == "prometheus-k8s"]

    before = level_90(await rig.running.writes())
    await report_the_deployment_healthy(rig, "4.22.0")
    status = await rig.until(waits_on("etcd"))
    message = "Working towards 4.22.0: 10 of 17 done (58% complete), waiting on etcd"
    assert said(status, "Progressing") == ("True", "ClusterOperatorUpdating", message)
    assert (said(status, "Failing")[0], said(status, "Available")[2]) == ("False", "Done applying 4.21.0")
    assert said(status, "Upgradeable")[1] == "UpdateInProgress"

    await rig.report("etcd", "4.22.0")
    _, reason, message = said(await rig.until(waits_on("console", "ingress")), "Progressing")
    assert (reason, message.rpartition("waiting on ")[2]) == ("ClusterOperatorsUpdating", "console, ingress")
    assert level_90(await rig.running.writes()) == before

    await rig.report("console", "4.22.0")
    await rig.report("ingress", "4.22.0")
    status = await rig.until(ready=True)
    assert [(entry.version, entry.state) for entry in status.history] == [
        ("4.22.0", "Completed"),
        ("4.21.0", "Completed"),
    ]
    assert (status.progress.done, status.progress.total, said(status, "Upgradeable")) == (17, 17, None)
    assert level_90(await rig.running.writes()) != before
