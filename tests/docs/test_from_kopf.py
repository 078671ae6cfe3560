"""The two operators of docs/from-kopf.md do what its table says."""

import asyncio
import os
import sys

import pytest

from tests.docs.python_samples import execute
from tests.docs.samples import blocks
from upwell.model.crd import crd_for

WITH_KOPF, WITH_UPWELL = blocks("python", page="docs/from-kopf.md")
HANDLED = "kopf.zalando.org/last-handled-configuration"


def banner(name, text):
    return {"apiVersion": "example.com/v1", "kind": "Banner", "metadata": {"name": name}, "spec": {"text": text}}


def page(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


@pytest.fixture
async def kopf(cluster, tmp_path):
    """kopf running the page's file, with a CRD that has no opinion on the status."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "banners.example.com"},
        "spec": {
            "group": "example.com",
            "names": {"kind": "Banner", "plural": "banners"},
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    await cluster.client.apply(crd, manager="test")
    await cluster.until(crd, ready=True)
    (tmp_path / "banner.py").write_text(WITH_KOPF.text)
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", cluster.namespace, tmp_path / "banner.py"]
    environment = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig)}
    process = await asyncio.create_subprocess_exec(*command, env=environment, stderr=asyncio.subprocess.PIPE)
    yield process
    if process.returncode is None:
        process.kill()
        print((await process.communicate())[1].decode())


async def test_the_kopf_operator_hides_what_its_port_shows_and_repairs(cluster, kopf):
    sale = await cluster.apply(banner("sale", "Half price"))
    await cluster.until(sale, lambda live: live.get("status", {}).get("publish") == {"length": 10})
    await cluster.delete(page("sale"))
    blank = await cluster.apply(banner("blank", " "))
    await cluster.until(blank, lambda live: HANDLED in live["metadata"].get("annotations", {}))
    kept = await cluster.apply(banner("kept", "Open"))
    await cluster.until(kept, lambda live: "publish" in live.get("status", {}))
    kopf.kill()
    assert b"spec.text is blank" in (await kopf.communicate())[1]
    assert "spec.text is blank" not in str([await cluster.get(blank), await cluster.events(blank)])
    assert await cluster.get(page("sale")) is None

    ported = execute(WITH_UPWELL)
    await cluster.client.apply(crd_for(ported["Banner"]), manager="test")
    await cluster.run(ported["operator"])
    await cluster.until(kept, ready=True)  # Its ConfigMap, which kopf made, needs no adopt=.
    assert (await cluster.until(sale, ready=True))["status"]["length"] == 10
    await cluster.delete(page("sale"))
    await cluster.eventually(lambda: cluster.get(page("sale")))
    assert (await cluster.until(blank, root_cause="BlankText"))["status"]["failure"]["terminal"]
    await cluster.apply(banner("blank", "Mended"))
    assert "failure" not in (await cluster.until(blank, ready=True))["status"]
