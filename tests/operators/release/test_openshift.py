"""Seven real OpenShift operators, on an API server of their own, with simulated nodes and played components."""

import re
from dataclasses import replace

import pytest

from tests.operators.release.payloads import DEFAULT, INCLUDE, cluster_operator, config_map, definition, document
from tests.operators.release.rig import VERSION, Rig, component, said, tasks
from upwell import load_documents, to_wire
from upwell.local import ControlPlane, Node
from upwell.operators.release.kinds import CLUSTER_OPERATOR, OPENSHIFT_OPERATOR
from upwell.operators.release.payloads.load import load_payload
from upwell.operators.release.payloads.source import read_folder
from upwell.testing import Cluster

ALL = {"capabilities": {"baselineCapabilitySet": "vCurrent"}}
NAMESPACES = [
    "",
    "-config",
    "-config-managed",
    "-monitoring",
    "-kube-apiserver",
    "-cloud-credential-operator",
    "-service-ca",
]
OTHERS_KINDS = [
    ("monitoring.coreos.com", "ServiceMonitor", "Namespaced", "v1"),
    ("monitoring.coreos.com", "PrometheusRule", "Namespaced", "v1"),
    ("cloudcredential.openshift.io", "CredentialsRequest", "Namespaced", "v1"),
    ("migration.k8s.io", "StorageVersionMigration", "Cluster", "v1alpha1"),
    ("config.openshift.io", "Proxy", "Cluster", "v1"),
]
PROXY = "http://127.0.0.1:9"


def stand_in(group, kind, scope="Cluster", version="v1"):
    crd = definition(group, kind)
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test's stand-in"}
    crd["spec"]["scope"], crd["spec"]["versions"][0]["name"] = scope, version
    return crd


def without_addresses(data):
    """Nothing here follows a URL or pulls an image. This makes sure that nothing could."""
    data = re.sub(rb"(https?://)[A-Za-z0-9.-]+", rb"\g<1>127.0.0.1", data)
    data = re.sub(rb"image: openshift/", b"image: images.invalid/", data)
    return re.sub(rb"\b(quay\.io|docker\.io|registry\.[a-z.]+)/", b"images.invalid/", data)


@pytest.mark.parametrize("version", ["4.21.0", "4.22.0"])
def test_the_payloads_load_as_they_are(shared_data, version):
    payload = load_payload(version, read_folder(shared_data / "openshift", version), DEFAULT)
    assert payload.capabilities == {
        "CloudCredential",
        "Console",
        "ImageRegistry",
        "Ingress",
        "OperatorLifecycleManager",
    }
    assert len(payload.disabled) > len(payload.manifests) > 40


async def test_components_report_on_either_kind_and_the_payload_may_bring_openshift_s(rig):
    def theirs(name):
        related = [{"group": "", "resource": "nodes"}]
        return cluster_operator(name, "1.0.0", relatedObjects=related) | {"apiVersion": "config.openshift.io/v1"}

    crd = stand_in("config.openshift.io", "ClusterOperator")
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    await rig.cluster.apply(component("old"))
    await rig.report("old", "1.0.0")
    documents = [crd, theirs("dns"), theirs("old"), cluster_operator("own", "1.0.0")]
    crd["metadata"]["annotations"] |= documents[1]["metadata"]["annotations"]
    rig.write("1.0.0", {f"50_c{n}_1": each for n, each in enumerate(documents)})
    rig.write("1.1.0", {"50_c0_1": crd})
    await rig.start()
    try:
        await rig.ask("1.0.0")
        waits = [(OPENSHIFT_OPERATOR, "dns"), (CLUSTER_OPERATOR, "own")]
        before = await rig.until(
            lambda now: [(each.object.qualified_kind, each.object.name) for each in now.pending] == waits
        )
        assert await rig.cluster.get(component("dns")) is None
        assert (await rig.cluster.get(theirs("dns")))["status"]["relatedObjects"][0]["name"] == ""

        await rig.restart()
        await rig.report("own", "1.0.0")
        assert (await rig.until(lambda now: len(now.pending) == 1)).pending == before.pending[:1]
        await rig.report("dns", "1.0.0", kind=OPENSHIFT_OPERATOR, Upgradeable=(False, "OldZone", "remove the zone"))
        await rig.until(ready=True)
        await rig.ask("1.1.0")
        await rig.until(root_cause="OldZone")
    finally:
        await rig.running.stop()
        await rig.cluster.delete(crd)
        await rig.cluster.until_gone(crd)


@pytest.fixture
async def openshift(shared_data, tmp_path):
    data = shared_data / "openshift"
    for path in data.glob("4.*/*/*"):
        copy = tmp_path / path.relative_to(data)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(without_addresses(path.read_bytes()))
    async with ControlPlane(audit=True) as plane, Cluster(plane) as cluster:
        labels = {
            "node-role.kubernetes.io/master": "",
            "node-role.kubernetes.io/control-plane": "",
            "kubernetes.io/os": "linux",
        }
        await cluster.node.set_nodes([Node("master", labels=labels)])
        for suffix in NAMESPACES:
            await cluster.apply(document("v1", "Namespace", f"openshift{suffix}"))
        await cluster.apply(document("scheduling.k8s.io/v1", "PriorityClass", "openshift-user-critical", value=10**9))
        for path in data.glob("crds/*"):
            await cluster.apply(load_documents(without_addresses(path.read_bytes()), source=path.name)[0])
        for kind in OTHERS_KINDS:
            await cluster.apply(stand_in(*kind))
        await cluster.apply(document("config.openshift.io/v1", "Proxy", "cluster", status={"httpsProxy": PROXY}))
        rig = Rig(cluster, tmp_path)
        await rig.use_the_generated_rbac()
        await rig.start()
        yield rig


async def play_components(rig, version):
    """Report as each component does once its operator is rolled out, until the release is ready."""
    manifests = load_payload(version, read_folder(rig.folder, version), replace(DEFAULT, capabilities=None)).manifests
    expected = {each.ref.name: to_wire(each.expected.versions) for each in manifests if each.expected}
    while True:
        status = await rig.until(
            lambda now: now.desired.version == version and (now.is_true("Ready") or awaited(now) & expected.keys()),
            timeout=120,
        )
        for name in awaited(status) & expected.keys():
            await rig.report(name, version, kind=OPENSHIFT_OPERATOR, versions=expected.pop(name), Progressing=False)
        if status.is_true("Ready"):
            return status


def awaited(status):
    return {each.object.name for each in status.pending if each.object.qualified_kind == OPENSHIFT_OPERATOR}


@pytest.mark.soak
async def test_4_21_installs_and_updates_to_4_22_and_three_faults_show_and_clear(openshift):
    rig, cluster = openshift, openshift.cluster
    async with cluster.history(VERSION) as versions:
        for version in ("4.21.0", "4.22.0"):
            await rig.ask(version, **ALL)
            status = await play_components(rig, version)
            assert status.progress.done == status.progress.total > 150
    assert [each.status.failure for each in versions if each.status.failure] == []
    assert [(each.version, each.state) for each in status.history] == [("4.22.0", "Completed"), ("4.21.0", "Completed")]
    assert await cluster.client.list(CLUSTER_OPERATOR) == []
    console = await cluster.get(document("apps/v1", "Deployment", "console-operator", "openshift-console-operator"))
    assert {"name": "HTTPS_PROXY", "value": PROXY} in console["spec"]["template"]["spec"]["containers"][0]["env"]

    await rig.restart()
    await rig.retry_now()
    (dns,) = await cluster.client.list("v1/Pod", namespace="openshift-dns-operator")
    image = dns["spec"]["containers"][0]["image"]
    credentials = stand_in(*OTHERS_KINDS[2])
    cluster.node.fail_pull(image)
    await cluster.delete(dns)
    await cluster.delete(credentials)
    reported = (await cluster.client.get(OPENSHIFT_OPERATOR, "console"))["status"]["versions"]
    said_by_console = {"kind": OPENSHIFT_OPERATOR, "versions": reported}
    await rig.report(
        "console", "4.22.0", Degraded=(True, "RouteHealth", "the route does not answer"), **said_by_console
    )
    roots = {"ImagePullBackOff", "KindNotServed", "RouteHealth"}
    status = await rig.until(lambda now: now.failure and {each.reason for each in now.failure.root_causes} == roots)
    assert said(status, "Failing")[:2] == ("True", "MultipleErrors")
    assert {node.object.kind for node in tasks(status)} == {"Deployment", "CredentialsRequest", "ClusterOperator"}

    cluster.node.heal(image)
    await cluster.apply(credentials)
    await rig.report("console", "4.22.0", **said_by_console)
    assert (await rig.until(ready=True)).failure is None
    assert [write for write in await rig.running.writes() if write.resource == "deployments"] == []


async def test_constraints_get_the_fields_that_their_crd_requires_and_real_manifests_leave_out(rig):
    crd = stand_in("security.openshift.io", "SecurityContextConstraints")
    required = ["allowHostIPC", "allowHostNetwork", "allowedCapabilities", "priority", "volumes"]
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = required
    crd["metadata"]["annotations"][INCLUDE] = "true"
    constraints = document("security.openshift.io/v1", "SecurityContextConstraints", "agent", allowHostNetwork=True)
    rig.write("1.0.0", {"50_a_1": crd, "50_a_2": constraints | {"volumes": None}})
    await rig.start()
    try:
        await rig.ask("1.0.0")
        await rig.until(ready=True)
        live = await rig.cluster.get(constraints)
        assert [live[name] for name in required] == [False, True, [], 0, []]
    finally:
        await rig.running.stop()
        await rig.cluster.delete(crd)


async def test_a_custom_resource_that_names_a_missing_object_fails_only_if_it_says_so(rig):
    crd = definition(f"{rig.namespace}.upwell.dev", "CredentialsRequest")
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    status = {"type": "object", "properties": {"conditions": {"type": "array", "items": anything}}}
    schema = {"type": "object", "properties": {"spec": anything, "status": status}}
    crd["spec"]["versions"][0] |= {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    spec = {"serviceAccountNames": ["of-another-cloud"]}
    request = document(f"{crd['spec']['group']}/v1", "CredentialsRequest", "aws", rig.namespace, spec=spec)
    kind = f"{request['apiVersion']}/CredentialsRequest"
    rig.write("1.0.0", {"50_a_1": crd, "50_a_2": request})
    await rig.start()
    try:
        await rig.ask("1.0.0")
        await rig.until(ready=True)
        degraded = {"type": "Degraded", "status": "True", "reason": "Denied", "message": "the cloud refuses"}
        await rig.cluster.client.patch(kind, "aws", {"status": {"conditions": [degraded]}}, subresource="status")
        await rig.until_failing("WorkloadNotProgressing")
    finally:
        await rig.running.stop()
        await rig.cluster.delete(crd)


async def test_an_override_s_namespace_is_ignored_for_a_manifest_that_has_none(rig):
    role = document("rbac.authorization.k8s.io/v1", "ClusterRole", rig.namespace)
    rig.write("1.0.0", {"50_a_1": role, "50_a_2": config_map(rig.namespace, rig.namespace)})
    elsewhere = {"namespace": "other", "name": rig.namespace, "unmanaged": True}
    kinds = [{"group": "rbac.authorization.k8s.io", "kind": "ClusterRole"}, {"kind": "ConfigMap"}]
    await rig.start()
    await rig.ask("1.0.0", overrides=[kind | elsewhere for kind in kinds])
    await rig.until(ready=True)
    assert await rig.cluster.get(role) is None
    assert await rig.data(rig.namespace) == {}
