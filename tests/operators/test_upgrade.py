"""The code of release 0.1.0 installs real content, and today's code carries on with what it stored."""

import subprocess
from pathlib import Path

import pytest

from tests.operators.extension.rig import Rig as ExtensionRig
from tests.operators.release.payloads import cluster_operator, config_map, workload
from tests.operators.release.rig import Rig as ReleaseRig
from tests.operators.stack.rig import PASSPHRASE, from_secret
from tests.operators.stack.rig import Rig as StackRig
from tests.operators.stack.test_destroy import MAIN, THING
from upwell.local import ControlPlane
from upwell.testing import Cluster

RELEASE = "5cca223"

pytestmark = [pytest.mark.soak, pytest.mark.slow]


@pytest.fixture
def released(tmp_path):
    """The environment in which `upwell run` is the release's."""
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(tmp_path / "src")}


@pytest.fixture
async def cluster():
    """One of its own, which has none of today's CRDs."""
    async with ControlPlane(audit=True) as plane, Cluster(plane) as cluster:
        yield cluster


async def start_release(cluster, released, name, plural, *flags):
    """Start the release's operator, and return it with the CRD that it has installed."""
    process = await cluster.spawn(name, "--install-crds", *flags, env=released, check=False)

    async def is_served():
        return (await cluster.kubectl("get", plural)).returncode == 0

    await cluster.eventually(is_served, timeout=120)
    return process, (await cluster.kubectl("get", "crd", f"{plural}.{name}.upwell.dev", "-o", "json")).stdout


async def pods(cluster):
    return {pod["metadata"]["uid"] for pod in await cluster.client.list("v1/Pod", namespace=cluster.namespace)}


async def written(running):
    return {write.resource for write in await running.writes()} - {"events"}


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
    rig, env = StackRig(cluster, tmp_path), released | {"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"}
    process, crd = await start_release(cluster, env, "stack", "stacks", "--workspace-runtime=local")
    assert "fluxSource" not in crd
    secret = await rig.secret("app", passphrase=PASSPHRASE)
    await rig.program(name="net")
    await rig.program(MAIN, files={"thing.py": THING})
    spec = {"env": {"PULUMI_CONFIG_PASSPHRASE": from_secret("app", "passphrase")}, "destroyOnFinalize": True}
    stacks = [await rig.stack("net"), await rig.stack("app", prerequisites=[{"name": "net"}], **spec)]
    await cluster.patch(stacks[0], {"metadata": {"annotations": {"pulumi.com/reconciliation-request": "unread"}}})
    names = [(await rig.after_a_run(stack)).status.last_update.name for stack in stacks]
    assert await process.stop() == 0

    await rig.start()
    for stack in stacks:
        await rig.until(stack, lambda now: now.status.message.startswith("up succeeded"), ready=True)
    await cluster.delete(secret)
    await rig.stalled(stacks[1], "SpecInvalid")
    await rig.secret("app", passphrase=PASSPHRASE)
    await rig.until(stacks[1], ready=True)
    assert [update.metadata.name for name in ("net", "app") for update in await rig.updates(name)] == names

    await cluster.delete(stacks[1])
    await cluster.until_gone(stacks[1], timeout=180)
    assert rig.stored_resources() == []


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
    after = await rig.until(lambda now: now.completed_jobs, ready=True)
    assert (after.history, after.version_hash, await pods(cluster)) == (before.history, before.version_hash, old_pods)
    assert await written(rig.running) <= {"clusterversions", "customresourcedefinitions"}

    await rig.ask("1.1.0")
    await rig.report("web", "1.1.0")
    await rig.until(lambda now: now.desired.version == "1.1.0", ready=True)
    assert await rig.data("settings") == {"version": "1.1.0"}
