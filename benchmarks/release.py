"""What a release costs for each manifest, at several sizes: `python benchmarks/release.py [SIZE...]`.

Each size is installed on a real API server, and then resynced with nothing changed. CPU is the operator's own.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import yaml

from upwell import Metadata
from upwell.local import ControlPlane
from upwell.operators.release import ClusterVersion, ReleaseOptions, operator, reconcile
from upwell.operators.release.kinds import ClusterVersionSpec, Update
from upwell.testing import Cluster

SIZES = (100, 300, 1000, 3000)
CHAIN, LEVEL = 20, 100
RESYNCS = 5


def write_release(folder: Path, size: int, namespace: str) -> None:
    files = folder / "release" / "release-manifests"
    files.mkdir(parents=True)
    (files / "release-metadata").write_text(json.dumps({"kind": "cincinnati-metadata-v0", "version": "1.0.0"}))
    annotations = {"include.release.openshift.io/self-managed-high-availability": "true"}
    for n in range(size):
        metadata = {"name": f"m{n}", "namespace": namespace, "annotations": annotations}
        data = {f"key{key}": "value " * 15 for key in range(10)}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        (files / f"0000_{n // LEVEL:03}_c{n // CHAIN}_{n:05}.yaml").write_text(yaml.safe_dump(manifest))


@contextmanager
def resyncing_at_once() -> Iterator[asyncio.Queue[float]]:
    """Yield the CPU clock at the end of each attempt, as one that changes nothing leaves no other trace."""
    ends: asyncio.Queue[float] = asyncio.Queue()

    def set_timers(ctx: Any, _: object) -> None:
        ends.put_nowait(time.process_time())
        ctx.wake_after(0)

    with patch.object(reconcile, "_set_timers", set_timers):
        yield ends


async def measure(plane: ControlPlane, size: int) -> tuple[float, float, float, int]:
    """Return the install's wall time and CPU, a resync's CPU, and the writes of all resyncs."""
    async with Cluster(plane) as cluster:
        with tempfile.TemporaryDirectory() as folder:
            write_release(Path(folder), size, cluster.namespace)
            running = await cluster.run(operator, options=[ReleaseOptions(release_dir=Path(folder))])
            spec = ClusterVersionSpec(desired_update=Update(image="release"))
            began, cpu = time.monotonic(), time.process_time()
            version = await cluster.apply(ClusterVersion(metadata=Metadata(name="version"), spec=spec))
            await cluster.until(version, ready=True, timeout=900)
            wall, cpu = time.monotonic() - began, time.process_time() - cpu
            before = len(await running.writes())
            with resyncing_at_once() as ends:
                await cluster.patch(version, {"metadata": {"annotations": {"resync": "now"}}})
                clocks = [await ends.get() for _ in range(RESYNCS + 1)]
            await running.stop()
            await cluster.delete(version)
            resync = median(later - earlier for earlier, later in pairwise(clocks))
            return wall, cpu, resync, len(await running.writes()) - before


async def main(sizes: list[int]) -> None:
    print("manifests  install s  install CPU ms each  ratio  resync CPU ms each  ratio  resync writes")
    async with ControlPlane(controllers=False, audit=True) as plane:
        await measure(plane, 20)  # Imports, discovery and the CRDs are no part of any size's cost.
        first = None
        for size in sizes:
            wall, install, resync, writes = await measure(plane, size)
            install, resync = 1000 * install / size, 1000 * resync / size
            first = first or (install, resync)
            print(
                f"{size:9}  {wall:9.1f}  {install:19.2f}  {install / first[0]:5.2f}  "
                f"{resync:18.2f}  {resync / first[1]:5.2f}  {writes:13}"
            )


if __name__ == "__main__":
    asyncio.run(main([int(size) for size in sys.argv[1:]] or list(SIZES)))
