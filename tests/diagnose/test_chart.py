"""`wait` and `why` on what real Helm installs."""

import asyncio
import os

import pytest
import yaml

from tests.diagnose.live import GROUP, definition, deployment, manifest, template, until_cause
from tests.diagnose.objects import causes
from upwell.diagnose.wait.start import wait
from upwell.diagnose.why import why
from upwell.local import program


def service(name):
    return manifest("v1/Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]})


@pytest.fixture
async def helm(cluster, tmp_path):
    """Starts `helm upgrade --install --wait` of a chart that holds the given objects."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: store, version: 1.0.0}")
    command = [await program("helm"), "upgrade", "--install", "--wait", "store", tmp_path]
    env = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(tmp_path / ".home"), "PATH": os.defpath}
    started = []

    async def start(*objects):
        (tmp_path / "templates/all.yaml").write_text(yaml.safe_dump_all(objects))
        started.append(await asyncio.create_subprocess_exec(*command, env=env))
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def test_a_healthy_chart_satisfies_wait_and_an_interrupted_upgrade_is_found(cluster, helm):
    await cluster.apply(definition("Scrape"))
    job = {"spec": {"template": template("report", "report:1", restartPolicy="Never")}}
    chart = [
        deployment("idle", "web:1", replicas=0),
        *map(service, ("web", "idle")),
        manifest(f"{GROUP}/v1/Scrape", "web", spec={}),
        manifest("batch/v1/CronJob", "report", spec={"suspend": True, "schedule": "@yearly", "jobTemplate": job}),
    ]
    assert await (await helm(deployment("web", "web:1"), *chart)).wait() == 0

    result = await wait(deployment("web", "web:1"), *chart, settle=0, timeout=60, client=cluster.client)
    assert result.outcome == "reached"
    assert [str(each.object) for each in (result.diagnosis, *result.diagnosis.others) if each.assumed] == ["Scrape/web"]
    assert (await why("helm/store", client=cluster.client)).verdict == "ready"
    assert causes(await why("service/idle", client=cluster.client)) == ["Deployment/idle ScaledToZero"]

    cluster.node.fail_pull("web:typo")
    upgrade = await helm(deployment("web", "web:typo"), *chart)
    await until_cause(cluster, "helm/store", "ImagePullBackOff")
    upgrade.kill()
    await upgrade.wait()
    await cluster.kubectl("rollout", "undo", "deployment/web")

    async def stuck():
        return "Helm/store PendingUpgrade" in causes(await why(client=cluster.client))

    await cluster.eventually(stuck)


async def test_a_manifest_is_satisfied_by_a_claim_that_waits_for_a_pod_but_not_by_a_dead_ingress(cluster):
    late = manifest("storage.k8s.io/v1/StorageClass", f"late-{cluster.namespace}", provisioner="disk.example.com")
    await cluster.apply(late | {"volumeBindingMode": "WaitForFirstConsumer"})
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = manifest("v1/PersistentVolumeClaim", "data", spec={"storageClassName": late["metadata"]["name"], **size})
    backend = {"service": {"name": "gone", "port": {"number": 80}}}
    ingress = manifest("networking.k8s.io/v1/Ingress", "shop", spec={"defaultBackend": backend})
    await cluster.apply(claim)
    address = {"status": {"loadBalancer": {"ingress": [{"hostname": "shop.example.com"}]}}}
    await cluster.patch(await cluster.apply(ingress), address, subresource="status")

    passed, failed = [await wait(obj, grace=0, timeout=60, client=cluster.client) for obj in (claim, ingress)]

    assert (passed.outcome, failed.outcome, causes(failed.diagnosis)) == (
        "reached",
        "failed",
        ["Service/gone NotFound"],
    )
