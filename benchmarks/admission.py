"""What one admission costs in upwell and in kopf: `python -m benchmarks.admission`.

Both run as processes, and register with one real API server. The same review is then posted to each in turn, over TLS
on a connection that is kept, as the API server does. CPU is the operator's own.
"""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import psutil

from upwell import ApiError, Client
from upwell.certificates import Authority
from upwell.local import ControlPlane
from upwell.testing.waiting import eventually

REQUESTS = 5000
OPERATORS = Path(__file__).parent / "operators"
COMMANDS = {
    "upwell": ["upwell", "run", "--webhook-host=127.0.0.1", OPERATORS / "admission_upwell.py"],
    "kopf": ["kopf", "run", "--standalone", "--all-namespaces", "--quiet", OPERATORS / "admission_kopf.py"],
}


def config_map(judge: str, size: int) -> dict[str, Any]:
    metadata = {"name": "bench", "namespace": "default", "labels": {"judge": judge}}
    data = {"size": str(size)} | {f"key-{number}": "value" * 8 for number in range(30)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def review(judge: str) -> bytes:
    request = {
        "uid": "0",
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        "name": "bench",
        "namespace": "default",
        "operation": "UPDATE",
        "userInfo": {"username": "bench", "groups": ["system:authenticated"]},
        "object": config_map(judge, 2),
        "oldObject": config_map(judge, 1),
        "dryRun": False,
    }
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


@contextmanager
def started(name: str, env: dict[str, str]) -> Iterator[psutil.Process]:
    with subprocess.Popen([sys.executable, "-m", *COMMANDS[name]], env=os.environ | env) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.kill()


async def endpoint(client: Client, name: str) -> tuple[str, ssl.SSLContext]:
    """Wait until the API server has the operator refuse a bad object, and return where it calls."""

    async def refuses() -> bool:
        try:
            await client.create(config_map(name, 0), dry_run=True)
        except ApiError as error:
            return "must not be 0" in error.message
        return False

    await eventually(refuses, timeout=180)
    found = await client.list("admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration")
    config = next(hook["clientConfig"] for each in found for hook in each["webhooks"] if name in hook["name"])
    return config["url"], ssl.create_default_context(cadata=base64.b64decode(config["caBundle"]).decode())


async def measure(client: Client, processes: dict[str, psutil.Process]) -> dict[str, tuple[float, float]]:
    """Return each one's CPU for a request and its p50, in microseconds."""
    targets = {name: (*await endpoint(client, name), review(name)) for name in processes}
    took: dict[str, list[float]] = {name: [] for name in processes}
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        for _ in range(REQUESTS):
            for name, (url, tls, body) in targets.items():
                began = time.perf_counter()
                async with session.post(url, data=body, ssl=tls) as response:
                    answer = await response.read()
                took[name].append(time.perf_counter() - began)
                assert json.loads(answer)["response"]["allowed"], answer
    cpu = {name: sum(process.cpu_times()[:2]) - before[name] for name, process in processes.items()}
    return {name: (cpu[name] / REQUESTS * 1e6, median(took[name]) * 1e6) for name in processes}


async def main(folder: Path) -> None:
    async with ControlPlane(controllers=False) as plane, plane.client() as client:
        env = {"KUBECONFIG": str(plane.kubeconfig), "CERTIFICATES": str(folder)}
        with started("upwell", env) as ours, started("kopf", env) as theirs:
            results = await measure(client, {"upwell": ours, "kopf": theirs})
    print(f"{REQUESTS} reviews of {len(review('kopf'))} bytes each, interleaved")
    for name, (cpu, p50) in results.items():
        print(f"{name:14} CPU {cpu:6.0f} us   p50 {p50:6.0f} us")
    cpu, p50 = (ours / theirs for ours, theirs in zip(*results.values(), strict=True))
    print(f"{'upwell / kopf':14} CPU {cpu:6.2f}      p50 {p50:6.2f}")


if __name__ == "__main__":
    authority = Authority.create("bench")
    pair = authority.issue("kopf", hosts=["127.0.0.1"])
    with tempfile.TemporaryDirectory() as certificates:
        for file, pem in {
            "ca.crt": authority.pair.certificate,
            "tls.crt": pair.certificate,
            "tls.key": pair.key,
        }.items():
            Path(certificates, file).write_bytes(pem)
        asyncio.run(main(Path(certificates)))
