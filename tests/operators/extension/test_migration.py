"""Taking over from a real Helm."""

import base64
import gzip
import json
import os

import pytest
import yaml

from tests.operators.extension import content
from tests.operators.extension.content import bundle, manifest
from tests.operators.extension.rig import revision, says
from upwell import Failure
from upwell.content import read_folder
from upwell.local import program
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.parse import BUNDLE, parse_bundle
from upwell.operators.extension.bundle.render import Target, render
from upwell.operators.extension.install.helm import deployed_release
from upwell.testing.commands import run_command

MIGRATE = {keys.MIGRATE_FROM_HELM: "old"}


async def helm(rig, folder, *args):
    env = {"KUBECONFIG": str(rig.cluster.kubeconfig), "HOME": str(folder), "PATH": os.defpath}
    done = await run_command([await program("helm"), *args], env=env, stdin="", timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def install_chart(rig, folder, bundle_path, version, *more):
    """Install a bundle's objects as a chart, with CRDs under crds/ and without namespaces, as charts have them."""
    contents = parse_bundle(read_folder(rig.root, bundle_path, wanted=BUNDLE.wanted))
    phases = render(contents, Target(namespace=rig.namespace, labels={}, annotations={}), {})
    crds = phases.pop("crds")
    objects = [obj for members in phases.values() for obj in members]
    for obj in objects:
        obj["metadata"].pop("namespace", None)
    files = {
        "Chart.yaml": yaml.safe_dump({"apiVersion": "v2", "name": "old", "version": "9.0.0", "appVersion": version}),
        "crds/all.yaml": yaml.safe_dump_all(crds),
        "templates/all.yaml": yaml.safe_dump_all([*objects, *more]),
    }
    content.write(folder / "chart", {path: text.encode() for path, text in files.items()})
    await helm(rig, folder, "install", "old", folder / "chart")
    pods = await rig.cluster.eventually(lambda: rig.cluster.client.list("v1/Pod", namespace=rig.namespace))
    await rig.cluster.until(manifest("apps/v1", "Deployment", phases["deploy"][0]["metadata"]["name"]), ready=True)
    live = [await rig.cluster.get(obj) for obj in (*crds, *objects, *pods)]
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in live}


async def migrate(rig, folder, extension, version, installed):
    cluster = rig.cluster
    async with cluster.history(revision(f"{extension.metadata.name}-1")) as seen:
        await rig.start()
        await rig.until_installed(extension, version)
    available = list(dict.fromkeys(filter(None, (says(each, "Available") for each in seen))))
    assert available == ["Unknown/Migrated", "True/ProbesSucceeded"]
    assert all(says(each, "Succeeded") == "True/Succeeded" for each in seen if each.status.conditions)
    for before in installed.values():
        now = await cluster.get(before)
        assert now["metadata"]["uid"] == before["metadata"]["uid"]
        assert "helm" not in [entry["manager"] for entry in now["metadata"]["managedFields"]]
    assert json.loads(await helm(rig, folder, "list", "-o", "json")) == []
    assert await rig.revisions() == [f"{extension.metadata.name}-1"]


async def test_a_release_is_taken_over_in_place_and_then_upgraded(rig, tmp_path):
    cluster = rig.cluster
    old, new = (manifest("v1", "ConfigMap", "settings", data=data) for data in ({"a": "1", "b": "2"}, {"a": "1"}))
    rig.publish({"1.0.0": bundle("1.0.0", [rig.crd(), old]), "1.1.0": bundle("1.1.0", [rig.crd(), new])})
    hook = manifest("v1", "ConfigMap", "hook")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    widget = manifest(f"{rig.group}/v1", "Widget", "default", spec={"size": "small"})
    installed = await install_chart(rig, tmp_path, "bundles/1.0.0", "v1.0.0", hook, widget)
    await rig.start()
    await rig.catalog()

    unasked = await rig.install("unasked", version="1.0.0")
    above, _ = await rig.until_risen(unasked, "unasked-1", "True/Retrying", "ObjectCollisions")
    assert "belongs to the Helm release old" in above.status.failure.message
    await cluster.delete(unasked)
    await cluster.until_gone(unasked)

    extension = await rig.install(version="1.0.0", annotations={keys.MIGRATE_FROM_HELM: "odd, name=old"})
    assert (await cluster.until(extension, reason="MigrationFailed")).status.failure.step == "migrate"
    await rig.stop()
    await cluster.patch(extension, {"metadata": {"annotations": MIGRATE}})
    await migrate(rig, tmp_path, extension, "1.0.0", installed)
    assert "ConfigMap/hook" not in await rig.uids("widget-1")

    await rig.want(extension, version="1.1.0")
    await rig.until_installed(extension, "1.1.0")
    assert (await cluster.get(new))["data"] == {"a": "1"}
    assert await cluster.get(widget), "an upgrade deletes no object of the package's own CRD"


async def test_limitador_moves_from_helm_and_upgrades(real, tmp_path):
    installed = await install_chart(real, tmp_path, "bundles/limitador-operator/0.7.0", "0.7.0")
    await real.catalog(path="catalogs/main")
    extension = await real.install("limitador", "limitador-operator", version="0.7.0", annotations=MIGRATE)
    await migrate(real, tmp_path, extension, "0.7.0", installed)

    await real.want(extension, version="0.8.0")
    await real.until_installed(extension, "0.8.0")
    for (kind, _), before in installed.items():
        if kind in ("Deployment", "CustomResourceDefinition"):
            assert (await real.cluster.get(before))["metadata"]["uid"] == before["metadata"]["uid"]


def stored(number, status, app_version="1.0.0", data=None, **labels):
    release = json.dumps({"chart": {"metadata": {"appVersion": app_version}}, "manifest": "# nothing\n"})
    packed = base64.b64encode(base64.b64encode(data or gzip.compress(release.encode()))).decode()
    labels |= {"version": str(number), "status": status}
    return {"metadata": {"name": f"old.v{number}", "labels": labels}, "data": {"release": packed}}


def test_the_highest_deployed_release_counts_and_its_label_outranks_the_app_version():
    secrets = [stored(9, "deployed"), stored(10, "deployed", **{keys.BUNDLE_VERSION: "2.0.0"}), stored(11, "failed")]
    assert str(deployed_release("old", "web", secrets).version) == "2.0.0"


@pytest.mark.parametrize(
    ("secrets", "words"),
    [
        ([stored(1, "uninstalled")], "is not deployed"),
        ([stored(1, "deployed"), stored(2, "pending-upgrade")], "is pending-upgrade"),
        ([stored(1, "deployed", data=b"\x1f\x8bnot gzip")], "old.v1 of the Helm release old does not decode"),
        ([stored(1, "deployed", data=b"[]")], "does not decode"),
        ([stored(1, "deployed", "latest")], "'latest' is not a bundle's version"),
    ],
)
def test_a_release_that_cannot_be_taken_over_says_why(secrets, words):
    with pytest.raises(Failure, match=words) as failed:
        deployed_release("old", "web", secrets)
    assert failed.value.reason == "MigrationFailed"
