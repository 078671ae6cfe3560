"""Accepting, applying and keeping releases of our own, on a real API server."""

import base64
import shutil
from pathlib import Path

import pytest

from tests.operators.release.payloads import cluster_operator, config_map, definition, document, files, workload
from tests.operators.release.rig import VERSION, component, said
from upwell import ApiError, load_documents

EXAMPLES = Path(__file__).parents[3] / "examples" / "release"


def states(status):
    return [(entry.version, entry.state) for entry in status.history]


async def test_the_example_installs_and_updates(rig):
    shutil.copytree(EXAMPLES / "releases", rig.folder, dirs_exist_ok=True)
    await rig.start()
    (example,) = load_documents((EXAMPLES / "clusterversion.yaml").read_bytes(), source="clusterversion.yaml")
    try:
        await rig.cluster.apply(example)
        await rig.until(ready=True)
        await rig.ask("1.1.0")
        await rig.until(reason="ClusterOperatorUpdating")
        patch = ("--subresource=status", "--type=merge", "--patch-file", EXAMPLES / "greeter-status.yaml")
        assert (await rig.cluster.kubectl("patch", "clusteroperator/greeter", *patch)).returncode == 0
        assert states(await rig.until(ready=True)) == [("1.1.0", "Completed"), ("1.0.0", "Completed")]
    finally:
        await rig.cluster.client.delete("v1/Namespace", "greeter")


async def test_the_api_server_refuses_a_second_cluster_version_and_an_image_that_is_yaml_syntax(rig):
    with pytest.raises(ApiError, match="name it 'version'"):
        await rig.cluster.apply(VERSION.to_dict() | {"metadata": {"name": "second"}})
    with pytest.raises(ApiError, match="name a folder"):
        await rig.ask("a'\nb: c")


async def test_the_accepted_release_is_kept_applied_whatever_is_wrong_with_the_desired_one(rig):
    async def refused(image, root_cause, **asked):
        await rig.ask(image, **asked)
        status = await rig.until(root_cause=root_cause)
        assert (states(status), said(status, "ReleaseAccepted")[0]) == ([("1.0.0", "Completed")], "False")
        await rig.cluster.delete(kept)
        await rig.until_data("kept", a="1")
        return status

    kept = config_map("kept", rig.namespace, a="1")
    rig.write("1.0.0", {"10_a_1": kept})
    rig.write("../outside", {"10_a_1": config_map("outside", rig.namespace)})
    rig.write("1.2.0", {"10_a_1": config_map("next", rig.namespace)})
    await rig.start()
    await rig.ask("1.0.0")
    await rig.until(ready=True)

    await refused("../outside", "PathNotAllowed")
    await rig.restart()  # The accepted release now has to come from its files.
    assert (await refused("1.2.0", "PayloadVersionMismatch", version="1.1.0")).failure.terminal
    await refused("1.0.0", "NothingIncluded", profile="typo")
    rig.write("1.0.0", {"10_a_2": b"kind: ConfigMap\n\tdata: {}\n"})
    status = await refused("1.0.0", "InvalidManifest")
    assert status.failure.root_cause.message.startswith("release-manifests/0000_10_a_2.yaml, line 2: ")
    assert said(status, "Progressing")[2] == "Cluster version is 1.0.0"

    await rig.ask("1.2.0", force=True)
    status = await rig.until(ready=True)
    assert status.history[0].accepted_risks.startswith("MultipleMinorVersionsUpdate: 1.0.0 to 1.2.0")
    assert (await rig.data("kept"), await rig.data("next"), await rig.data("outside")) == ({"a": "1"}, {}, None)


async def test_a_config_map_is_a_payload_and_an_edit_of_it_is_applied(rig):
    def holding(version="1.0.0", **data):
        payload = files(version, {"10_a_1": config_map("made", rig.namespace, **data)})
        metadata, manifest = (text.decode() for text in payload.values())
        binary = {"0000_10_a_1.yaml": base64.b64encode(manifest.encode("utf-16")).decode()}
        return document("v1", "ConfigMap", "payload", data={"release-metadata": metadata}, binaryData=binary)

    await rig.start()
    await rig.ask(f"configmap://{rig.namespace}/payload")
    status = await rig.until(reason="UpdatePayloadRetrievalFailed")
    assert (status.history, said(status, "Available")[0]) == ([], "False")
    await rig.cluster.apply(holding(a="1"))
    first = await rig.until(ready=True)
    await rig.cluster.apply(holding(a="é"))
    second = await rig.until(lambda now: now.version_hash != first.version_hash)
    assert (await rig.data("made"), second.history) == ({"a": "é"}, first.history)

    async with rig.cluster.history(VERSION) as versions:
        await rig.cluster.apply(holding("1.0.1", a="2"))
        await rig.until(lambda now: now.desired.version == "1.0.1", ready=True)
    seen = [(each.status.history[0].state, said(each.status, "Ready")[0]) for each in versions]
    assert seen == [("Completed", "True"), ("Partial", "False"), ("Completed", "True")]


async def test_objects_are_taken_over_deleted_or_left_as_their_annotations_say(rig):
    def named(name, annotations=None, **data):
        return config_map(name, rig.namespace, annotations, **data)

    delete = {"release.openshift.io/delete": "true"}
    for name in ("taken", "doomed", "seeded"):
        await rig.cluster.apply(named(name, a="theirs"))
    release = {
        "10_a_1": named("taken", a="ours"),
        "10_a_2": named("doomed", delete),
        "10_a_3": document("gone.upwell.dev/v1", "Gone", "x", rig.namespace, delete),
        "10_a_4": named("seeded", {"release.openshift.io/create-only": "true"}, a="ours"),
        "10_a_5": named("optional", {"capability.openshift.io/name": "Extra"}, a="ours"),
    }
    rig.write("1.0.0", release)
    await rig.start()
    await rig.ask("1.0.0")
    await rig.until(ready=True)
    found = [await rig.data(name) for name in ("taken", "doomed", "seeded", "optional")]
    assert found == [{"a": "ours"}, None, {"a": "theirs"}, None]
    await rig.cluster.delete(named("seeded"))
    await rig.until_data("seeded", a="ours")

    await rig.ask("1.0.0", capabilities={"additionalEnabledCapabilities": ["Extra"]})
    await rig.until(ready=True)
    await rig.ask("1.0.0")
    status = await rig.until(ready=True)
    assert (status.capabilities.enabled_capabilities, status.progress.total) == (["Extra"], 5)


async def test_a_definition_and_a_job_hold_back_what_follows_until_they_are_done(rig):
    group = f"{rig.namespace}.upwell.dev"
    release = {
        "10_a_1": definition(group, "Thing"),
        "10_b_1": document(f"{group}/v1", "Thing", "one", rig.namespace),
        "20_c_1": workload("Job", "migrate", rig.namespace, "migrate:1"),
        "30_d_1": config_map("after", rig.namespace),
    }
    rig.write("1.0.0", release)
    rig.cluster.node.never_ready("migrate:1")
    await rig.start()
    try:
        async with rig.cluster.history(VERSION) as versions:
            await rig.ask("1.0.0")
            status = await rig.until(lambda now: [each.object.kind for each in now.pending] == ["Job"])
            assert (status.progress.done, await rig.data("after")) == (2, None)
            assert said(status, "Progressing")[1] == "WorkloadProgressing"
            rig.cluster.node.heal("migrate:1")
            await rig.until(ready=True)
        assert [each.status.failure for each in versions if each.status.failure] == []
    finally:
        await rig.cluster.delete(release["10_a_1"])


async def test_a_thousand_manifests_install_and_then_a_resync_writes_nothing(rig, passes, monkeypatch):
    monkeypatch.setattr("upwell.operators.release.reconcile.RESYNC", 0.1)
    places = (f"{10 + n // 100}_c{n // 20}_{n:04}" for n in range(1000))
    rig.write("1.0.0", {place: config_map(f"m{n}", rig.namespace, a="1") for n, place in enumerate(places)})
    await rig.start()
    await rig.ask("1.0.0")
    assert (await rig.until(ready=True, timeout=180)).progress.done == 1000
    assert sum(write.resource == "configmaps" for write in await rig.running.writes()) == 1000

    await rig.restart()
    passes.clear()
    await rig.cluster.eventually(lambda: len(passes) >= 3)
    assert (len(passes[-1]), await rig.running.writes()) == (1000, [])


async def test_an_update_survives_a_retarget_a_crash_and_the_deletion_of_the_cluster_version(rig):
    def release(version):
        first, last = (config_map(name, rig.namespace, version=version) for name in ("first", "last"))
        return {"10_a_1": first, "20_db_1": cluster_operator("db", version), "30_z_1": last}

    for version in ("1.0.0", "1.0.1", "1.0.2"):
        rig.write(version, release(version))
    process = await rig.cluster.spawn("release", env={"UPWELL_RELEASE_DIR": str(rig.folder)})
    await rig.ask("1.0.0")
    # A minor version is what an objection blocks, and these are patch releases.
    await rig.report("db", "1.0.0", Upgradeable=(False, "NotNow", "wait"))
    live = await rig.cluster.until(VERSION, ready=True)
    owner = {"apiVersion": live.ref.api_version, "kind": live.ref.kind, "name": "version", "uid": live.metadata.uid}
    canary = config_map("canary", rig.namespace)
    canary["metadata"]["ownerReferences"] = [owner]
    await rig.cluster.apply(canary)
    for version in ("1.0.1", "1.0.2"):
        await rig.ask(version)
        await rig.until(reason="ClusterOperatorUpdating")

    process.kill()
    await rig.cluster.patch(config_map("first", rig.namespace), {"data": {"version": "edited"}})
    await rig.start()
    await rig.until_data("first", version="1.0.2")
    assert await rig.data("last") == {"version": "1.0.0"}
    await rig.report("db", "1.0.2")
    status = await rig.until(ready=True)
    assert states(status) == [("1.0.2", "Completed"), ("1.0.1", "Partial"), ("1.0.0", "Completed")]
    assert status.history[1].completion_time == status.history[0].started_time

    await rig.cluster.delete(VERSION)
    await rig.cluster.until_gone(canary, timeout=120)  # So the garbage collector has been by.
    assert [await rig.data(name) for name in ("first", "last")] == [{"version": "1.0.2"}] * 2
    assert await rig.cluster.get(component("db"))
