"""What the speed benchmarks share: a fresh control plane full of Widgets, and an operator process to measure."""

import asyncio
import base64
import compileall
import os
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec
import psutil
import yaml

import upwell
from benchmarks.operators.with_upwell import Widget
from upwell.kube import Client
from upwell.kube.watch import Changed, Listed, Synced, follow
from upwell.local import ControlPlane, Process
from upwell.local.workspace import Workspace
from upwell.model.crd import crd_for

OPERATORS = Path(__file__).parent / "operators"
WIDGET = "bench.upwell.dev/v1/Widget"
NAMESPACE = "default"
PATIENCE = 1800
"""Seconds after which a wait counts as a failure of the operator."""

_SAMPLE = re.compile(
    r'^apiserver_request_total\{.*resource="(\w+)".*subresource="(\w*)".*verb="(\w+)".*\} (\S+)$', re.M
)


def upwell_command(file: str = "with_upwell.py", *flags: str) -> list[str]:
    return [sys.executable, "-m", "upwell", "run", str(OPERATORS / file), *flags]


def widget(name: str, colour: str = "blue") -> dict[str, Any]:
    return {
        "apiVersion": "bench.upwell.dev/v1",
        "kind": "Widget",
        "metadata": {"name": name},
        "spec": {"colour": colour},
    }


async def in_parallel(calls: Iterable[Awaitable[object]], width: int = 16) -> None:
    pending = iter(calls)

    async def work() -> None:
        for call in pending:
            await call

    await asyncio.gather(*(work() for _ in range(width)))


class Contender:
    """An operator's process."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._usage = psutil.Process(process.pid)

    @property
    def cpu(self) -> float:
        """Seconds since it started, imports included."""
        times = self._usage.cpu_times()
        return times.user + times.system

    @property
    def log(self) -> str:
        return Path(self.process.record.log).read_text()

    @property
    def mib(self) -> float:
        return self._usage.memory_info().rss / 2**20

    @property
    def peak_mib(self) -> float:
        """Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    async def rest(self) -> None:
        """Wait until it has used no CPU to speak of for two seconds."""
        before = -1.0
        while self.cpu - before > 0.02:
            before = self.cpu
            await asyncio.sleep(2)
            self.process.check()


class _Seen(msgspec.Struct):
    class _Metadata(msgspec.Struct):
        name: str
        generation: int

    class _Status(msgspec.Struct, rename="camel"):
        observed_generation: int = -1
        failure: msgspec.Raw = msgspec.Raw()

    metadata: _Metadata
    status: _Status


class Bench:
    """One control plane, and a watch that tells when each Widget's status is current."""

    def __init__(self, plane: ControlPlane, client: Client, workspace: Workspace) -> None:
        self.plane = plane
        self.client = client
        self.observed: dict[str, int] = {}
        self.failing: set[str] = set()
        self.behind: set[str] = set()
        self._workspace = workspace
        self._changed = asyncio.Event()

    def start(self, command: Sequence[str]) -> Contender:
        config = yaml.safe_load(self.plane.kubeconfig.read_text())
        embedded = config["clusters"][0]["cluster"] | config["users"][0]["user"]
        env = os.environ | {"KUBECONFIG": str(self.plane.kubeconfig), "BENCH_SERVER": self.plane.server}
        for name, key in (("CA", "certificate-authority"), ("CERT", "client-certificate"), ("KEY", "client-key")):
            path = self.plane.folder / f"bench-{key}.pem"
            path.write_bytes(base64.b64decode(embedded[f"{key}-data"]))
            env[f"BENCH_{name}"] = str(path)
        return Contender(self._workspace.start(command, env=env))

    async def populate(self, count: int, *, prefix: str = "w", colour: str = "blue") -> None:
        await in_parallel(self.client.create(widget(f"{prefix}{n}", colour)) for n in range(count))
        await self.until(lambda: f"{prefix}{count - 1}" in self.observed)

    async def until(self, condition: Callable[[], object]) -> None:
        async with asyncio.timeout(PATIENCE):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    async def edit(self, name: str, colour: str) -> float:
        """Return the milliseconds from sending an edit to seeing its status."""
        began = time.perf_counter()
        edited = await self.client.patch(WIDGET, name, {"spec": {"colour": colour}})
        await self.until(lambda: self.observed[name] == edited["metadata"]["generation"])
        return (time.perf_counter() - began) * 1000

    async def edit_p50(self, count: int, colour: str) -> float:
        return statistics.median([await self.edit(f"w{n}", colour) for n in range(count)])

    async def requests(self) -> Counter[str]:
        """Return the API server's own counts so far: `write`, `get`, and `RESOURCE/SUBRESOURCE` for the writes."""
        counts: Counter[str] = Counter()
        metrics = (await self.client.request("GET", "/metrics", accept="text/plain")).decode()
        for resource, subresource, verb, value in _SAMPLE.findall(metrics):
            if resource in ("widgets", "configmaps", "events", "links") and verb not in ("LIST", "WATCH"):
                for key in ("get",) if verb == "GET" else ("write", f"{resource}/{subresource}"):
                    counts[key] += int(float(value))
        return counts

    async def check(self) -> None:
        """Raise unless every Widget is Ready and controls a ConfigMap with its colour."""
        children = {
            each["metadata"]["name"]: each for each in await self.client.list("v1/ConfigMap", namespace=NAMESPACE)
        }
        for each in await self.client.list(WIDGET):
            child = children[each["metadata"]["name"]]
            (owner,), ready = child["metadata"]["ownerReferences"], each["status"]["conditions"][0]
            found = (child["data"], owner["uid"], owner["controller"], ready["type"], ready["status"])
            if found != (each["spec"], each["metadata"]["uid"], True, "Ready", "True"):
                raise AssertionError(f"the operator got {each['metadata']['name']} wrong: {found}")

    async def watch(self, kind: str, synced: asyncio.Event) -> None:
        decode = msgspec.json.Decoder(_Seen).decode
        async with aclosing(follow(self.client, await self.client.resolve(kind))) as events:
            async for event in events:
                if isinstance(event, Synced):
                    synced.set()
                elif isinstance(event, Listed | Changed):
                    seen = decode(event.raw)
                    name, observed = seen.metadata.name, seen.status.observed_generation
                    self.observed[name] = observed
                    (self.behind.discard if observed == seen.metadata.generation else self.behind.add)(name)
                    (self.failing.add if seen.status.failure else self.failing.discard)(name)
                    self._changed.set()


@asynccontextmanager
async def fresh_bench(kind: type[Any] = Widget) -> AsyncIterator[Bench]:
    compileall.compile_dir(Path(upwell.__file__).parent, quiet=1)  # As pip has done for every other contender.
    async with AsyncExitStack() as stack:
        plane = await stack.enter_async_context(ControlPlane(controllers=False, crds=[crd_for(kind)]))
        bench = Bench(plane, await stack.enter_async_context(plane.client()), stack.enter_context(Workspace()))
        synced = asyncio.Event()
        stack.callback(asyncio.create_task(bench.watch(str(kind.__kind__), synced)).cancel)
        await synced.wait()
        yield bench
