"""Break things on a real node, and save what a user would: `python -m benchmarks.faults.capture [FAULT]...`.

Each fault and its healthy twin get a namespace. They are saved at a fixed time after the twins' pods have started,
whatever state they are in then. With names, only those faults are captured again.
"""

import asyncio
import io
import json
import sys
import tarfile
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.faults import image
from benchmarks.faults.catalog import FAULTS
from benchmarks.faults.score import CORPUS
from upwell import ApiError
from upwell.local import ControlPlane
from upwell.local.real.config import NODE_NAME

BATCH = 16
START_SECONDS = 180
# Time for several restarts, for a node to be declared dead, and for the kubelet to measure volumes.
SETTLE_SECONDS = 90
KINDS = {
    "v1": "ConfigMap Event LimitRange PersistentVolumeClaim Pod ResourceQuota Service ServiceAccount Node",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration",
    "batch/v1": "Job",
    "discovery.k8s.io/v1": "EndpointSlice",
    "networking.k8s.io/v1": "Ingress",
    "policy/v1": "PodDisruptionBudget",
    "storage.k8s.io/v1": "StorageClass",
}
NODE_SPECS = {
    "cordon": {"unschedulable": True},
    "drain": {"unschedulable": True},
    "taint": {"taints": [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]},
}


def namespace_of(fault, broken):
    """A number, since a name that told the fault would be evidence in every message."""
    return f"case-{2 * FAULTS.index(fault) + broken}"


async def create(client, cases):
    objects = []
    for fault, broken in cases:
        namespace = namespace_of(fault, broken)
        await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        built = json.dumps(fault.build(lambda *choices, broken=broken: choices[broken]))
        for obj in json.loads(built.replace("NAMESPACE", namespace)):
            if (await client.resolve(f"{obj['apiVersion']}/{obj['kind']}")).namespaced:
                obj["metadata"]["namespace"] = namespace
            objects.append(obj)
    for workloads in (False, True):
        for obj in objects:
            if workloads == ("template" in obj.get("spec", {})):
                await client.apply(obj, manager="capture")
                if "status" in obj:
                    await client.apply(obj, manager="capture", subresource="status")
        await asyncio.sleep(3)  # For policies and quotas to come into force.


async def started(client, cases):
    """Wait until the pods of these healthy cases run. On a busy machine that takes a while."""
    with suppress(TimeoutError):  # A twin that never starts shows in the score.
        async with asyncio.timeout(START_SECONDS):
            for namespace in (namespace_of(*case) for case in cases):
                while await client.list("v1/Pod", namespace=namespace, fields="status.phase=Pending"):  # noqa: ASYNC110
                    await asyncio.sleep(1)


async def save(client, cases, files):
    for fault, broken in cases:
        namespace, folder = namespace_of(fault, broken), f"{fault.name}/{'broken' if broken else 'healthy'}"
        kinds = [f"{version}/{kind}" for version, names in KINDS.items() for kind in names.split()]
        objects = [obj for kind in kinds for obj in await client.list(kind, namespace=namespace)]
        objects = [trimmed(obj) for obj in objects if belongs(obj, namespace)]
        for stale in [name for name in files if name.startswith(f"{folder}/")]:
            del files[stale]
        files[f"{folder}/objects.json"] = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
        for pod in (obj for obj in objects if obj["kind"] == "Pod" and not (broken and fault.on_node == "freeze")):
            files |= {f"{folder}/pods/logs/{namespace}/{name}": log async for name, log in logs_of(client, pod)}


def belongs(obj, namespace):
    name = obj["metadata"]["name"]
    return name != "kube-root-ca.crt" and (name == namespace or not name.startswith("case-"))


def trimmed(obj):
    """Return `obj` without its managed fields, and without what describes the machine."""
    obj["metadata"].pop("managedFields", None)
    for field in ("images", "nodeInfo") if obj["kind"] == "Node" else ():
        obj["status"].pop(field, None)
    return obj


async def logs_of(client, pod):
    metadata, spec = pod["metadata"], pod["spec"]
    path = (await client.resolve("v1/Pod")).path(metadata["namespace"], metadata["name"], "log")
    for container in (each["name"] for each in (*spec.get("initContainers", ()), *spec["containers"])):
        for suffix, previous in (("", "false"), ("-previous", "true")):
            with suppress(ApiError):
                if log := await client.request("GET", path, params={"container": container, "previous": previous}):
                    yield f"{metadata['name']}/{container}{suffix}.log", log


async def remove(client, cases):
    names = [namespace_of(*case) for case in cases]
    for name in names:
        await client.delete("v1/Namespace", name)
    while any([await client.list("v1/Pod", namespace=name) for name in names]):  # noqa: ASYNC110
        await asyncio.sleep(1)


@asynccontextmanager
async def disturbed(client, how):
    if how == "freeze":
        (kubelet,) = (each for each in psutil.Process().children(recursive=True) if each.name() == "kubelet")
        kubelet.suspend()
        try:
            yield
        finally:
            kubelet.resume()
            kubelet.parent().resume()  # nsenter stops along with its child.
    else:
        await client.patch("v1/Node", NODE_NAME, {"spec": NODE_SPECS[how]})
        yield
        await client.patch("v1/Node", NODE_NAME, {"spec": {"unschedulable": None, "taints": None}})


async def capture_on_node(client, fault, files):
    """A fault of the one node is everyone's, so it is captured alone."""
    cases, runs_before = [(fault, True)], fault.on_node in ("drain", "freeze")
    if runs_before:
        await create(client, cases)
        await started(client, cases)
        await asyncio.sleep(10)
    async with disturbed(client, fault.on_node):
        if not runs_before:
            await create(client, cases)
        await asyncio.sleep(SETTLE_SECONDS if fault.on_node == "freeze" else 10)
        await save(client, cases, files)
    await remove(client, cases)


async def capture(faults, files):
    async with ControlPlane(real_node=True) as plane, plane.client() as client:
        with tempfile.TemporaryDirectory() as folder:
            await plane.load_image(await image.build(Path(folder), plane.version))
        for start in range(0, len(faults), BATCH):
            batch = faults[start : start + BATCH]
            print("Capturing", ", ".join(fault.name for fault in batch), flush=True)
            cases = [(fault, broken) for fault in batch for broken in (False, True) if not (broken and fault.on_node)]
            await create(client, cases)
            await started(client, [(fault, False) for fault in batch])
            await asyncio.sleep(SETTLE_SECONDS)
            await save(client, cases, files)
            await remove(client, cases)
            write(files)
        for fault in (each for each in faults if each.on_node):
            print("Capturing", fault.name, flush=True)
            await capture_on_node(client, fault, files)
            write(files)


def write(files):
    with tarfile.open(CORPUS, "w:xz") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def main(names):
    if unknown := {*names} - {fault.name for fault in FAULTS}:
        sys.exit(f"there is no fault {min(unknown)}; catalog.py lists them")
    files = {}
    if names and CORPUS.exists():
        with tarfile.open(CORPUS) as archive:
            files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    asyncio.run(capture([fault for fault in FAULTS if fault.name in names or not names], files))


if __name__ == "__main__":
    main(sys.argv[1:])
