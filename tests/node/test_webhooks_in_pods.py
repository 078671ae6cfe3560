"""Webhooks in two pods, installed by what `upwell manifests` prints."""

import asyncio
import base64
import json
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import yaml

from tests.node.images import add_layer
from tests.node.manifests import container, deployment
from tests.webhooks import caches
from tests.webhooks.caches import GROUP, cache
from upwell import ApiError, crd_for
from upwell.model.crd import CRD

pytestmark = [pytest.mark.real_node, pytest.mark.soak, pytest.mark.timeout(2400)]

ROOT = Path(__file__).resolve().parents[2]
IMAGE = "example.test/caches:1"
HOME = "caches-system"
KINDS = caches.define(GROUP)


@pytest.fixture
def image(_real_control_plane, tmp_path):
    subprocess.run(["make", "image"], cwd=ROOT, check=True)
    archive = Path(shutil.copy(ROOT / "dist" / "upwell-image.tar", tmp_path))
    add_layer(archive, IMAGE, {"app/caches.py": caches.__file__})
    asyncio.run(_real_control_plane.load_image(archive))
    archive.unlink()
    return IMAGE


async def kubectl(cluster, *arguments, stdin=""):
    result = await cluster.kubectl(*arguments, stdin=stdin, kubeconfig=cluster.plane.kubeconfig, timeout=400)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def is_admitted(cluster):
    """One request that needs a conversion, the mutator and the validator."""
    created = await cluster.client.create(cache(GROUP, "v1alpha1", "probe", memoryMb=64), dry_run=True)
    return created["spec"]["zone"] == "north"


async def until_admitted(cluster):
    async def admitted():
        with suppress(ApiError):
            return await is_admitted(cluster)

    await cluster.eventually(admitted, timeout=300)


@asynccontextmanager
async def stream_of_requests(cluster):
    results = []

    async def send():
        while True:
            try:
                results.append(await is_admitted(cluster))
            except ApiError as error:
                results.append(error.message)
            await asyncio.sleep(0.05)

    senders = [asyncio.create_task(send()) for _ in range(2)]
    try:
        yield
    finally:
        for sender in senders:
            sender.cancel()
    print(f"{len(results)} requests")
    assert set(results) == {True}


async def restart_one_by_one(cluster):
    old = await cluster.client.list("v1/Pod", namespace=HOME)
    await kubectl(cluster, "rollout", "restart", "-n", HOME, "deployment/caches-operator")
    for pod in old:
        await cluster.until_gone(pod, timeout=300)


async def rotate_the_authority(cluster):
    secret = await cluster.client.get("v1/Secret", "caches-operator-webhooks", namespace=HOME)
    await kubectl(cluster, "annotate", "secret", "-n", HOME, "caches-operator-webhooks", "upwell.dev/rotate=now")

    async def only_a_new_one_is_trusted():
        crd = await cluster.client.get(CRD, KINDS.crd)
        bundle = base64.b64decode(crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"])
        return base64.b64decode(secret["data"]["ca.crt"]) not in bundle

    await cluster.eventually(only_a_new_one_is_trusted, timeout=300)


async def test_no_request_fails_through_a_restart_and_a_rotation_and_the_operator_outlives_an_outage(
    cluster, image, monkeypatch
):
    # With an object of the old version in etcd, the operator's first list needs its own webhook.
    await kubectl(cluster, "apply", "--server-side", "-f", "-", stdin=json.dumps(crd_for(KINDS.OldCache)))
    await kubectl(cluster, "wait", "--for=condition=Established", f"crd/{KINDS.crd}")
    await kubectl(cluster, "create", "-f", "-", stdin=json.dumps(cache(GROUP, "v1alpha1", memoryMb=64, note="kept")))
    monkeypatch.chdir(Path(caches.__file__).parent)
    printed = (await cluster.upwell("manifests", f"--image={image}", "caches.py")).stdout
    await kubectl(cluster, "apply", "--server-side", "-f", "-", stdin=printed)
    (operator,) = (each for each in yaml.safe_load_all(printed) if each["kind"] == "Deployment")
    try:
        await cluster.until(operator, ready=True, timeout=300)
        await until_admitted(cluster)
        await kubectl(cluster, "wait", "--for=condition=Ready", "cache/main", "--timeout=5m")
        stored = "--for=jsonpath={.status.storedVersions[0]}=v1"
        await kubectl(cluster, "wait", stored, f"crd/{KINDS.crd}", "--timeout=5m")
        pods = await cluster.client.list("v1/Pod", namespace=HOME)
        assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0]

        async with stream_of_requests(cluster):
            await restart_one_by_one(cluster)
            await rotate_the_authority(cluster)
            await asyncio.sleep(3)  # For requests under the new bundle alone.

        (node,) = await cluster.client.list("v1/Node")
        await kubectl(cluster, "cordon", node["metadata"]["name"])
        try:
            await kubectl(cluster, "delete", "pods", "-n", HOME, "--all")
            blocked = await cluster.apply(deployment("blocked", container()))
            await cluster.until(blocked, lambda now: "failed calling webhook" in str(now["status"]), timeout=120)
            why = (await cluster.upwell("why", "deployment/blocked")).stdout
            print(why)
            assert "Pod/caches-operator-" in why
            assert "Unschedulable" in why
        finally:
            await kubectl(cluster, "uncordon", node["metadata"]["name"])
        await until_admitted(cluster)
        await cluster.until(blocked, ready=True, timeout=300)
    finally:
        print(await kubectl(cluster, "logs", "-n", HOME, "-l", "app.kubernetes.io/name=caches", "--tail=40"))
        await kubectl(cluster, "delete", "--wait=false", "-f", "-", stdin=printed)
