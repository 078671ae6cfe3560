"""The least that the workload can cost in Python: one list, one watch, two writes, and no guarantee at all."""

import asyncio
import os
import ssl
from typing import Any

import aiohttp
import msgspec

WIDGETS = "/apis/bench.upwell.dev/v1/widgets"
APPLY = {"Content-Type": "application/apply-patch+yaml"}
AS_FLOOR = "?fieldManager=floor&force=true"


async def reconcile(session: aiohttp.ClientSession, widget: dict[str, Any]) -> None:
    metadata = widget["metadata"]
    namespace, name, generation = metadata["namespace"], metadata["name"], metadata["generation"]
    identity = {"apiVersion": "bench.upwell.dev/v1", "kind": "Widget"}
    owner = identity | {"name": name, "uid": metadata["uid"], "controller": True}
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "ownerReferences": [owner]}}
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Reconciled",
        "lastTransitionTime": metadata["creationTimestamp"],
    }
    status = {"observedGeneration": generation, "conditions": [ready | {"message": ""}]}
    for path, body in (
        (f"/api/v1/namespaces/{namespace}/configmaps/{name}", child | {"data": {"colour": widget["spec"]["colour"]}}),
        (f"/apis/bench.upwell.dev/v1/namespaces/{namespace}/widgets/{name}/status", identity | {"status": status}),
    ):
        async with session.patch(path + AS_FLOOR, data=msgspec.json.encode(body), headers=APPLY) as response:
            await response.read()


async def main() -> None:
    tls = ssl.create_default_context(cafile=os.environ["BENCH_CA"])
    tls.load_cert_chain(os.environ["BENCH_CERT"], os.environ["BENCH_KEY"])
    queue: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    def consider(widget: dict[str, Any]) -> None:
        if widget["status"].get("observedGeneration") != widget["metadata"]["generation"]:
            queue.put_nowait(widget)

    async def work() -> None:
        while True:
            await reconcile(session, await queue.get())

    session = aiohttp.ClientSession(
        os.environ["BENCH_SERVER"], connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout()
    )
    async with session, asyncio.TaskGroup() as tasks:
        async with session.get(WIDGETS) as response:
            listed = msgspec.json.decode(await response.read())
        for widget in listed.pop("items"):
            consider(widget)
        for _ in range(16):
            tasks.create_task(work())
        async with session.get(
            f"{WIDGETS}?watch=true&resourceVersion={listed['metadata']['resourceVersion']}"
        ) as watch:
            async for line in watch.content:
                consider(msgspec.json.decode(line)["object"])


asyncio.run(main())
