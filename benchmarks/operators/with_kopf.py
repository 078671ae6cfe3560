"""The workload's operator in kopf, tuned: no Events, no peering, no scanning, and async writes on 16 connections.

It does not watch its children, so it does less than upwell's.
"""

import os
import ssl
from typing import Any

import aiohttp
import kopf

WIDGET = ("bench.upwell.dev", "v1", "widgets")


@kopf.on.login()
async def login(**_: Any) -> kopf.ConnectionInfo:
    return kopf.ConnectionInfo(
        server=os.environ["BENCH_SERVER"],
        ca_path=os.environ["BENCH_CA"],
        certificate_path=os.environ["BENCH_CERT"],
        private_key_path=os.environ["BENCH_KEY"],
    )


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.progress_storage = kopf.AnnotationsProgressStorage()
    tls = ssl.create_default_context(cafile=os.environ["BENCH_CA"])
    tls.load_cert_chain(os.environ["BENCH_CERT"], os.environ["BENCH_KEY"])
    memo.session = aiohttp.ClientSession(os.environ["BENCH_SERVER"], connector=aiohttp.TCPConnector(ssl=tls, limit=16))


@kopf.on.create(*WIDGET)
@kopf.on.update(*WIDGET)
async def reconcile(body: kopf.Body, patch: kopf.Patch, memo: kopf.Memo, **_: Any) -> None:
    metadata = body["metadata"]
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": metadata["name"]}}
    child["data"] = {"colour": body["spec"]["colour"]}
    kopf.append_owner_reference(child, owner=body)
    path = f"/api/v1/namespaces/{metadata['namespace']}/configmaps/{metadata['name']}?fieldManager=kopf&force=true"
    async with memo.session.patch(
        path, json=child, headers={"Content-Type": "application/apply-patch+yaml"}
    ) as response:
        response.raise_for_status()
        await response.read()
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Reconciled",
        "lastTransitionTime": metadata["creationTimestamp"],
    }
    patch.status["observedGeneration"] = metadata["generation"]
    patch.status["conditions"] = [ready | {"message": ""}]
