"""Revisions that are written by hand, with no extension."""

import base64
import gzip
import json

import pytest

from tests.operators.extension.content import manifest, workload
from tests.operators.extension.rig import API, REVISIONS, root_reasons, says
from upwell import ApiError
from upwell.operators.extension import keys


def config(rig, name, **data):
    return manifest("v1", "ConfigMap", name, rig.namespace, data=data)


def gate(rig, name):
    """An object, and a probe that it fails until it is labelled `open=yes`."""
    obj = config(rig, name)
    obj["metadata"]["labels"] = {"gate": name}
    assertion = {"type": "FieldValue", "fieldValue": {"fieldPath": "metadata.labels.open", "value": "yes"}}
    return obj, [{"selector": {"type": "Label", "label": {"matchLabels": {"gate": name}}}, "assertions": [assertion]}]


def controllers(obj):
    return [owner["name"] for owner in obj["metadata"].get("ownerReferences", ()) if owner.get("controller")]


async def test_a_secret_of_objects_must_exist_be_immutable_and_stay_what_it_was(rig):
    cluster = rig.cluster

    def secret(text, pack, **more):
        data = base64.b64encode(pack(json.dumps(config(rig, "stored", text=text)).encode())).decode()
        return manifest("v1", "Secret", "objects", data={"one": data}, **more)

    cluster.contract.allow("flapping")  # The Secret goes missing four times, with no edit of the revision.
    await rig.start()
    ref = {"name": "objects", "namespace": rig.namespace, "key": "one"}
    revision = await rig.write_revision("by-hand", {"first": [{"ref": ref}], "second": [config(rig, "inline", a="1")]})
    now = await cluster.until(revision, reason="ObjectSourceUnavailable")
    assert (says(now, "Progressing"), now.status.failure.step) == ("True/Retrying", "load")

    await cluster.apply(secret("a", bytes))
    now = await cluster.until(revision, reason="ObjectSourceMutable")
    assert [says(now, type) for type in ("Progressing", "Available")] == ["False/Blocked", "Unknown/Reconciling"]
    await cluster.apply(secret("a", bytes, immutable=True))
    await cluster.until(revision, ready=True)

    await cluster.delete(secret("a", bytes))
    await cluster.apply(secret("b", bytes, immutable=True))
    assert says(await cluster.until(revision, reason="ObjectSourceChanged"), "Progressing") == "False/Blocked"
    assert (await rig.get("v1/ConfigMap", "stored"))["data"] == {"text": "a"}
    await cluster.delete(secret("b", bytes))
    await cluster.apply(secret("a", gzip.compress, immutable=True))
    await cluster.until(revision, ready=True)

    await cluster.delete(secret("a", bytes))  # A teardown does without it.
    await cluster.patch(revision, {"spec": {"lifecycleState": "Archived"}})
    await rig.until_says(revision, Progressing="False/Archived", Succeeded="True/Succeeded")
    assert await rig.get("v1/ConfigMap", "stored") is None

    for edit in [
        {"op": "replace", "path": "/spec/phases/1/objects/0/object/data/a", "value": "2"},
        {"op": "move", "from": "/spec/phases/1", "path": "/spec/phases/0"},
        {"op": "remove", "path": "/spec/phases"},
        {"op": "remove", "path": "/spec"},
        {"op": "replace", "path": "/spec/revision", "value": 2},
        {"op": "replace", "path": "/spec/collisionProtection", "value": "None"},
        {"op": "replace", "path": "/spec/lifecycleState", "value": "Active"},
        {"op": "remove", "path": "/spec/lifecycleState"},
    ]:
        with pytest.raises(ApiError) as refused:
            await cluster.patch(revision, [edit])
        assert refused.value.code == 422, edit


async def test_the_api_server_refuses_specs_that_cannot_work(rig):
    pinned = "registry.example/catalog@sha256:" + "0" * 64
    for create, words in [
        (lambda: rig.install("x" * 64), "at most 63 characters"),
        (lambda: rig.install(spec={"namespace": "Not_A_Label"}), "spec.namespace"),
        (lambda: rig.catalog(image={"ref": pinned, "pollIntervalMinutes": 5}), "a digest never changes"),
        (lambda: rig.catalog(source={"type": "Image", "directory": {"path": "x"}}), "set image when type is Image"),
        (lambda: rig.write_revision("r", {"a": [{"object": {}, "ref": {"name": "a", "key": "b"}}]}), "exactly one"),
    ]:
        with pytest.raises(ApiError, match=words):
            await create()
    extension = await rig.install()
    for change in ({"namespace": "elsewhere"}, {"source": {"catalog": {"packageName": "other"}}}):
        with pytest.raises(ApiError, match="immutable"):
            await rig.cluster.patch(extension, {"spec": change})


async def test_every_faulty_object_is_named_and_none_of_its_phase_is_applied(rig):
    await rig.start()
    twice = await rig.write_revision("twice", {"a": [config(rig, "x"), {"kind": "ConfigMap"}], "b": [config(rig, "x")]})
    faulty = [
        config(rig, "fine"),
        config(rig, "Bad_Name"),
        config(rig, "unknown-field") | {"spec": 1},
        manifest("v1", "ConfigMap", "nowhere"),
        manifest("example.com/v9", "Unheard", "of"),
        manifest("no version", "Unheard", "of"),
    ]
    refused = await rig.write_revision("refused", {"only": faulty})

    now = await rig.cluster.until(twice, reason="RevisionValidationFailure")
    assert (now.status.failure.step, len(now.status.failure.causes)) == ("validate", 2)
    assert "listed 2 times" in now.status.failure.message
    now = await rig.cluster.until(refused, reason="PhaseValidationError")
    assert root_reasons(now) == ["Invalid", "Invalid", "Invalid", "KindNotServed", "KindNotServed"]
    assert await rig.get("v1/ConfigMap", "fine") is None

    for revision in (twice, refused):
        await rig.cluster.delete(revision)
        await rig.cluster.until_gone(revision)


async def test_workloads_pass_only_with_their_pods_and_a_failing_probe_holds_back_the_next_phase(rig):
    cluster = rig.cluster

    def app(kind, name, image="app:1", **spec):
        return manifest("apps/v1", kind, name, rig.namespace, spec=workload(name, image, **spec))

    await rig.start()
    ready = await rig.write_revision("ready", {"a": [app("StatefulSet", "db"), app("Deployment", "idle", replicas=0)]})
    lenient = app("Deployment", "lenient", "app:never-starts", strategy={"rollingUpdate": {"maxUnavailable": 1}})
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = manifest("v1", "PersistentVolumeClaim", "data", rig.namespace, spec=storage)
    closed, probes = gate(rig, "gate")
    held = {
        name: await rig.write_revision(
            name, {"a": [obj], "b": [config(rig, f"after-{name}")]}, progressionProbes=probes
        )
        for name, obj in {"pod": lenient, "claim": claim, "gate": closed}.items()
    }
    await cluster.until(ready, ready=True)
    await cluster.until(lenient, lambda now: now["status"]["updatedReplicas"] == 1)
    for name, words in {"pod": "availableReplicas", "claim": "is not Bound", "gate": "labels.open is not yes"}.items():
        now = await cluster.until(
            held[name], lambda now, words=words: words in now.status.condition("Available").message
        )
        assert [says(now, type) for type in ("Available", "Progressing")] == ["False/ProbeFailure", "True/RollingOut"]
        assert await rig.get("v1/ConfigMap", f"after-{name}") is None

    await cluster.patch(closed, {"metadata": {"labels": {"open": "yes"}}})
    await cluster.until(held["gate"], ready=True)

    # Once it has succeeded, the same probe is a failure, and later phases are repaired in spite of it.
    await cluster.patch(closed, {"metadata": {"labels": {"open": "no"}}})
    await cluster.until(held["gate"], lambda now: now.status.failure.reason == "ProbeFailure")
    after = await rig.get("v1/ConfigMap", "after-gate")
    await cluster.delete(after)
    await cluster.until(after, lambda now: now["metadata"]["uid"] != after["metadata"]["uid"])

    await cluster.delete(held["claim"])
    await cluster.until_gone(held["claim"])
    assert (await cluster.get(claim))["metadata"]["labels"][keys.RETAINED_BY] == "claim"


@pytest.mark.parametrize(
    ("protection", "collisions"),
    [
        ("Prevent", ["foreign", "free", "other-extension"]),
        ("IfNoController", ["foreign", "other-extension"]),
        ("None", []),
    ],
)
async def test_collision_protection_decides_whose_objects_are_taken(rig, protection, collisions):
    cluster = rig.cluster
    await rig.start()
    owner = await cluster.apply(config(rig, "owner"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    existing = {
        "free": {},
        "foreign": {"ownerReferences": [reference | {"controller": True}]},
        "retained": {"labels": {keys.RETAINED_BY: "app"}},
    }
    for name, metadata in existing.items():
        await cluster.client.create(manifest("v1", "ConfigMap", name) | {"metadata": {"name": name, **metadata}})
    closed, probes = gate(rig, "gate")  # It keeps the newest sibling from archiving the others.
    for name, family, number, objects in [
        ("stranger", "else", 1, [config(rig, "other-extension")]),
        ("app-1", "app", 1, [config(rig, "older", dropped="yes")]),
    ]:
        await cluster.until(await rig.write_revision(name, {"a": objects}, family=family, number=number), ready=True)
    await cluster.patch(config(rig, "older"), {"data": {"theirs": "yes"}})

    names = ["absent", "foreign", "free", "older", "other-extension", "retained"]
    phases = {"a": [config(rig, name, by="app-2") for name in names]}
    revision = await rig.write_revision("app-2", phases, family="app", number=2, protection=protection)
    if collisions:
        now = await cluster.until(revision, reason="ObjectCollisions")
        assert [cause.object.name for cause in now.status.failure.causes] == collisions
        assert await rig.get("v1/ConfigMap", "absent") is None
        await cluster.client.delete(REVISIONS, "stranger")
        for name in collisions:
            await cluster.delete(config(rig, name))
    await cluster.until(revision, ready=True)
    live = {name: await rig.get("v1/ConfigMap", name) for name in names}
    assert {name: controllers(obj) for name, obj in live.items()} == {name: ["app-2"] for name in names}
    assert live["older"]["data"] == {"by": "app-2", "theirs": "yes"}
    assert keys.RETAINED_BY not in live["retained"]["metadata"].get("labels", {})
    if not collisions:
        assert reference | {"controller": False} in live["foreign"]["metadata"]["ownerReferences"]

    # What a newer sibling has is probed, and never written or created.
    phases = {"a": [config(rig, "older", by="app-3"), closed], "b": [config(rig, "absent")]}
    newest = await rig.write_revision("app-3", phases, family="app", number=3, progressionProbes=probes)
    await rig.until_says(newest, Available="False/ProbeFailure")
    await cluster.delete(config(rig, "absent"))
    now = await rig.until_says(revision, Available="False/ProbeFailure")
    assert now.status.failure is None
    assert await rig.get("v1/ConfigMap", "absent") is None
    assert (await rig.get("v1/ConfigMap", "older"))["data"]["by"] == "app-3"


async def test_an_object_or_a_phase_overrides_the_protection_of_its_revision(rig):
    await rig.start()
    free = [await rig.cluster.apply(config(rig, name)) for name in ("a", "b")]
    entries = [{"object": config(rig, "a")}, {"object": config(rig, "b"), "collisionProtection": "Prevent"}]
    phase = {"name": "only", "objects": entries, "collisionProtection": "IfNoController"}
    spec = {"revision": 1, "collisionProtection": "Prevent", "phases": [phase]}
    revision = await rig.cluster.apply(manifest(API, "ClusterExtensionRevision", "r", spec=spec))
    now = await rig.cluster.until(revision, reason="ObjectCollisions")
    assert [cause["object"]["name"] for cause in now["status"]["failure"]["causes"]] == ["b"]
    assert [await rig.cluster.get(obj) for obj in free] == free
