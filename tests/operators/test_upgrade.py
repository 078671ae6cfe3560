"""The code of release 0.1.0 installs real content, and today's code carries on with what it stored.

Each test runs under today's CRDs and rights, and under the CRDs and the RBAC that the release printed.
"""

import runpy
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.operators.cluster.conftest import host  # noqa: F401
from tests.operators.cluster.support import SLOW, manifest, note_uid, store_note, version_of
from tests.operators.extension.rig import Rig as ExtensionRig
from tests.operators.release.payloads import cluster_operator, config_map, workload
from tests.operators.release.rig import Rig as ReleaseRig
from tests.operators.stack.conftest import offline_pulumi  # noqa: F401
from tests.operators.stack.pods import AUTH_DELEGATOR, in_a_pod, pod_with, running_pod
from tests.operators.stack.rig import EXPORTS_ONE, PASSPHRASE, Repository, from_secret, skip_without_dynamic_providers
from tests.operators.stack.rig import Rig as StackRig
from tests.operators.stack.test_destroy import MAIN, PROJECT, THING
from upwell import rbac_rules
from upwell.local import ControlPlane
from upwell.operators import cluster as clusters
from upwell.operators.stack import operator as stack_operator
from upwell.testing import Cluster

RELEASE = "5cca223"

pytestmark = [pytest.mark.soak, pytest.mark.slow]


@pytest.fixture
def released(tmp_path):
    """The environment in which `upwell run` is the release's."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(tmp_path / "src")}


class Upgraded(Cluster):
    """Runs today's code under the release's manifests, if `keeps_manifests`."""

    keeps_manifests = False
    rights = None

    async def run(self, *operators, kubeconfig=None, **options):
        if self.keeps_manifests:
            return await super().run(*operators, kubeconfig=self.rights, install_crds=False, **options)
        return await super().run(*operators, kubeconfig=kubeconfig, **options)

    async def grant_as_released(self, released, target):
        printed = await self.upwell("manifests", target, "--only", "rbac", env=released)
        (role,) = (each for each in yaml.safe_load_all(printed.stdout) if each["kind"] == "ClusterRole")
        self.rights = (await self.account(role["rules"])).kubeconfig


@pytest.fixture(params=["today's manifests", "the release's manifests"])
async def cluster(request):
    """One of its own, which has none of today's CRDs."""
    async with ControlPlane(audit=True) as plane, Upgraded(plane) as cluster:
        cluster.keeps_manifests = request.param == "the release's manifests"
        yield cluster


async def start_release(cluster, released, name, plural, *flags):
    """Start the release's operator, and return it with the CRD that it has installed."""
    await cluster.grant_as_released(released, name)
    process = await cluster.spawn(name, "--install-crds", *flags, env=released, check=False)

    async def is_served():
        return (await cluster.kubectl("get", plural)).returncode == 0

    await cluster.eventually(is_served, timeout=120)
    return process, (await cluster.kubectl("get", "crd", f"{plural}.{name}.upwell.dev", "-o", "json")).stdout


async def pods(cluster):
    return {pod["metadata"]["uid"] for pod in await cluster.client.list("v1/Pod", namespace=cluster.namespace)}


async def written(running):
    return {write.resource for write in await running.writes()} - {"events"}


async def test_a_program_runs_unchanged_and_writes_nothing_again(cluster, released, tmp_path):
    program, site = tmp_path / "examples" / "website.py", tmp_path / "examples" / "website.yaml"
    await cluster.grant_as_released(released, program)
    crds = await cluster.upwell("manifests", program, "--only", "crds", env=released)
    await cluster.apply(crd := yaml.safe_load(crds.stdout))
    await cluster.kubectl("wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")
    process = await cluster.spawn(program, env=released, kubeconfig=cluster.rights)
    site = await cluster.until(await cluster.apply(yaml.safe_load(site.read_text())), ready=True, timeout=120)
    await cluster.until(site, lambda now: now["status"]["readyReplicas"] == 2)
    before = await pods(cluster)
    assert await process.stop() == 0

    running = await cluster.run(runpy.run_path(str(program))["operator"])
    await cluster.patch(site, {"spec": {"image": "nginx:latest"}})
    await cluster.until(site, root_cause="UnpinnedImage")
    await cluster.patch(site, {"spec": {"image": site["spec"]["image"]}})
    await cluster.until(site, ready=True)
    assert (await written(running), await pods(cluster)) == ({"websites"}, before)

    cluster.plane.node.fail_pull("nginx:typo")
    await cluster.patch(site, {"spec": {"image": "nginx:typo"}})
    await cluster.until(site, lambda now: "nginx:typo" in str(now["status"].get("failure")))


async def test_a_cluster_keeps_its_processes_and_its_data_and_still_upgrades(cluster, released, host):  # noqa: F811
    process, crd = await start_release(cluster, released, "cluster", "clusters")
    assert "realNodes" not in crd
    group = {"name": "work", "count": 1}
    demo = await cluster.apply(manifest("1.33.4", groups=[group]))
    demo = clusters.Cluster.from_dict(await cluster.until(demo, ready=True, timeout=SLOW))
    async with host.client(demo) as inside:
        note, server = await store_note(inside), host.pid()
        assert await process.stop() == 0

        await cluster.run(clusters.operator)
        await cluster.apply(manifest("1.33.4", groups=[group | {"count": 2}]))
        await cluster.until(demo, ready=True, timeout=SLOW)
        assert (host.pid(), len(await inside.list("v1/Node")), host.state(demo)["format"]) == (server, 2, 1)

        await cluster.apply(manifest("1.34.3", groups=[group]))
        await cluster.until(demo, lambda now: now.status.kubernetes_version == "1.34.3", ready=True, timeout=SLOW)
        assert (await version_of(inside), await note_uid(inside)) == ("v1.34.3", note)
    await cluster.delete(demo)
    await cluster.until_gone(demo, timeout=SLOW)
    assert not host.folder(demo).exists()


async def test_an_extension_keeps_its_revision_and_its_pods_and_still_upgrades(cluster, released, shared_data):
    rig = ExtensionRig(cluster, shared_data / "olm")
    flags = ("--content-root", rig.root, "--system-namespace", rig.namespace)
    process, crd = await start_release(cluster, released, "extension", "clusterextensions", *flags)
    assert "serviceAccount" not in crd
    await rig.catalog(path="catalogs/main")
    extension = await rig.install("limitador", "limitador-operator", version="0.7.0", channels=["stable"])
    await rig.until_installed(extension, "0.7.0")
    before = await pods(cluster), await rig.uids("limitador-1")
    assert await process.stop() == 0

    await rig.start()
    # The extension has been through a whole attempt once it reports on a new generation.
    await cluster.patch(extension, {"spec": {"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}}})
    await rig.until_installed(extension, "0.7.0")

    async def reached_the_last_phase():
        return "deployments" in [request.resource for request in await rig.running.requests()]

    await cluster.eventually(reached_the_last_phase)
    await rig.stop()
    assert await written(rig.running) <= {"clusterextensions", "clustercatalogs", "configmaps"}  # The catalog's backup.
    assert (await rig.revisions(), await pods(cluster), await rig.uids("limitador-1")) == (["limitador-1"], *before)

    await rig.start()
    await rig.want(extension, version="0.8.0")
    await rig.until_installed(extension, "0.8.0")


async def test_stacks_need_no_new_update_and_can_be_destroyed(cluster, released, tmp_path):
    skip_without_dynamic_providers()
    rig = StackRig(cluster, tmp_path)
    process, crd = await start_release(cluster, released, "stack", "stacks", "--workspace-runtime=local")
    assert "fluxSource" not in crd
    secret = await rig.secret("app", passphrase=PASSPHRASE)
    await rig.program(name="net")
    await rig.program(MAIN, files={"thing.py": THING})
    spec = {"env": {"PULUMI_CONFIG_PASSPHRASE": from_secret("app", "passphrase")}, "destroyOnFinalize": True}
    stacks = [await rig.stack("net"), await rig.stack("app", prerequisites=[{"name": "net"}], **spec)]
    await cluster.patch(stacks[0], {"metadata": {"annotations": {"pulumi.com/reconciliation-request": "unread"}}})
    names = [(await rig.after_a_run(stack)).status.last_update.name for stack in stacks]
    assert await process.stop() == 0

    running = await rig.start()
    for stack in stacks:
        await rig.until(stack, lambda now: now.status.message or cluster.keeps_manifests, ready=True)
    await cluster.delete(secret)
    await rig.stalled(stacks[1], "SpecInvalid")
    await rig.secret("app", passphrase=PASSPHRASE)
    await rig.until(stacks[1], ready=True)
    assert [update.metadata.name for name in ("net", "app") for update in await rig.updates(name)] == names
    assert [request for request in await running.requests() if request.code == 403] == []  # Or /readyz would fail.

    await rig.program(MAIN + "\n", files={"thing.py": THING})
    await rig.until(stacks[1], lambda now: now.status.last_update.name != names[1], ready=True)

    await cluster.delete(stacks[1])
    await cluster.until_gone(stacks[1], timeout=180)
    assert rig.stored_resources() == []


async def test_a_stack_whose_repository_is_gone_can_still_be_destroyed(cluster, released, tmp_path):
    rig, repository = StackRig(cluster, tmp_path), Repository(tmp_path / "repo")
    commit = repository.commit({"Pulumi.yaml": PROJECT, "__main__.py": EXPORTS_ONE})
    process, _ = await start_release(cluster, released, "stack", "stacks", "--workspace-runtime=local")
    stack = await rig.stack(projectRepo=str(repository.path), commit=commit, destroyOnFinalize=True)
    await rig.after_a_run(stack)
    assert await process.stop() == 0

    repository.path.rename(tmp_path / "away")
    await rig.start()
    await cluster.delete(stack)
    await cluster.until_gone(stack, timeout=SLOW)
    assert rig.stored_resources() == []


async def test_a_stack_in_a_pod_ends_its_run_and_goes_on_in_a_pod_with_tls(cluster, released, tmp_path):
    rig, account = StackRig(cluster, tmp_path), await cluster.account(AUTH_DELEGATOR)
    installer, _ = await start_release(cluster, released, "stack", "stacks")
    await installer.stop()  # An agent lets in only a service account.
    process = await cluster.spawn(
        "stack", "--workspace-runtime=pod", env=released, kubeconfig=cluster.rights, check=False
    )
    if not cluster.keeps_manifests:
        cluster.rights = (await cluster.account(rbac_rules(stack_operator))).kubeconfig
    await rig.program(rig.waits("first") + EXPORTS_ONE)
    stack = await rig.stack(workspaceTemplate=in_a_pod("agent:1"))
    old = await pod_with(cluster, "agent:1")
    async with running_pod(rig, old, account, released):
        await rig.until_held("first")
        assert await process.stop() == 0
        running = await rig.start(kubeconfig=cluster.rights, workspace_runtime="pod")
        await rig.until(await rig.workspace(), reason="RollingUpdate")
        rig.release("first")
        new = await pod_with(cluster, "agent:1", after=old)

    assert any(word.startswith("--tls=") for word in new["spec"]["containers"][0]["command"])
    async with running_pod(rig, new, account):
        await rig.until(await rig.workspace(), ready=True)
        before = await rig.until(stack, ready=True)
        assert (before.status.outputs, len(await rig.updates())) == ({"availableReplicas": 1}, 1)

        rig.waits("first")
        (rig.cloud / "first.held").unlink()
        await rig.request(stack)
        await rig.until_held("first")
        await running.stop()
        await rig.start(kubeconfig=cluster.rights, workspace_runtime="pod")
        rig.release("first")
        await rig.after_a_run(stack, before)
        assert len(await rig.updates()) == 2

    if cluster.keeps_manifests:  # The old CRD takes anything in a template, so the status must say what is missing.
        await rig.secret("more", A="b")
        for source, said in [("configMapRef", "resources: [configmaps]"), ("secretRef", "upwell manifests")]:
            await rig.stack(workspaceTemplate=in_a_pod("agent:1", envFrom=[{source: {"name": "more"}}]))
            await rig.until(stack, lambda now, said=said: said in now.status.failure.root_cause.message)


async def test_a_release_keeps_its_history_and_its_objects_and_still_updates(cluster, released, tmp_path):
    rig, here = ReleaseRig(cluster, tmp_path / "releases"), cluster.namespace
    rig.folder.mkdir()
    for version in ("1.0.0", "1.1.0"):
        documents = [
            config_map("settings", here, version=version),
            workload("Job", "migrate", here, "migrate:1"),
            workload("Deployment", "web", here, f"web:{version}"),
            cluster_operator("web", version),
        ]
        rig.write(version, {f"50_web_{number}": each for number, each in enumerate(documents)})
    process, crd = await start_release(cluster, released, "release", "clusterversions", "--release-dir", rig.folder)
    assert "baselineCapabilitySet" not in crd
    await rig.ask("1.0.0")
    await rig.until(reason="ClusterOperatorUpdating")
    await rig.report("web", "1.0.0")
    before, old_pods = await rig.until(ready=True), await pods(cluster)
    assert await process.stop() == 0

    await rig.start()
    await rig.retry_now()
    after = await rig.until(lambda now: now.completed_jobs or cluster.keeps_manifests, ready=True)
    assert (after.history, after.version_hash, await pods(cluster)) == (before.history, before.version_hash, old_pods)
    assert await written(rig.running) <= {"clusterversions", "customresourcedefinitions"}

    await rig.ask("1.1.0")
    await rig.report("web", "1.1.0")
    await rig.until(lambda now: now.desired.version == "1.1.0", ready=True)
    assert await rig.data("settings") == {"version": "1.1.0"}
