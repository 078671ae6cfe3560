"""What loading a catalog costs as it grows, and how long it keeps other objects waiting.

    python benchmarks/catalog.py [--sizes 1000 10000] [--repeat 3]

A catalog has packages of 50 bundles with the properties that real ones carry, in one YAML or JSON file. It is loaded
as the `extension` operator loads it: read, hashed, parsed and indexed. Meanwhile a task on the same event loop asks to
run every 5 ms; `pause` is the longest that it had to wait. Each figure is the best of `--repeat` fresh processes.
Times are CPU seconds, and memory is the peak that Python allocates, from one more load under tracemalloc.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import yaml

from upwell.operators.extension import ExtensionOptions
from upwell.operators.extension.catalog.parse import CATALOG
from upwell.operators.extension.fetch import Fetcher

MAX_GROWTH = 1.5  # Of the cost per bundle, from the smallest size to the largest.
MAX_PAUSE_SHARE = 0.25  # Of the largest load's duration. Loading on the event loop would make it 1.
VERSIONS = [f"1.{minor}.0" for minor in range(50)]
TICK = 0.005


def documents(bundles: int) -> Iterator[dict[str, object]]:
    for package in (f"package-{number}" for number in range(bundles // len(VERSIONS))):
        names = [f"{package}.v{version}" for version in VERSIONS]
        entries = [
            {"name": name, "replaces": older, "skipRange": f">=1.0.0 <{version}"}
            for name, older, version in zip(names, ["", *names], VERSIONS, strict=False)
        ]
        yield {"schema": "olm.package", "name": package, "defaultChannel": "stable"}
        yield {"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}
        for name, version in zip(names, VERSIONS, strict=True):
            properties = [
                {"type": "olm.package", "value": {"packageName": package, "version": version}},
                {"type": "olm.gvk", "value": {"group": f"{package}.example.com", "kind": "Thing", "version": "v1"}},
                {"type": "olm.csv.metadata", "value": {"description": f"All about {name}. " * 30}},
            ]
            image = f"registry.example/{package}:{version}"
            yield {"schema": "olm.bundle", "package": package, "name": name, "image": image, "properties": properties}


async def load(root: Path) -> int:
    _, index = await Fetcher(CATALOG, size=1).folder(".", ExtensionOptions(content_root=root))
    return sum(len(package.bundles) for package in index.packages.values())


async def measure(root: Path) -> dict[str, float]:
    began, cpu, pause = time.perf_counter(), time.process_time(), 0.0
    loading = asyncio.create_task(load(root))
    while not loading.done():
        asked = time.perf_counter()
        await asyncio.sleep(TICK)
        pause = max(pause, time.perf_counter() - asked - TICK)
    figures = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - began, "pause": pause}
    tracemalloc.start()
    bundles = await load(root)
    return figures | {"bundles": bundles, "mib": tracemalloc.get_traced_memory()[1] / 2**20}


def best_of(repeat: int, bundles: int, suffix: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as root:
        text = "\n".join(map(json.dumps, documents(bundles)))
        if suffix == "yaml":
            text = yaml.dump_all(documents(bundles), Dumper=yaml.CSafeDumper)
        (Path(root) / f"catalog.{suffix}").write_text(text)
        command = [sys.executable, __file__, "--measure", root]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(repeat)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(asyncio.run(measure(arguments.measure))))
        return 0
    held = True
    for suffix in ("yaml", "json"):
        rows = [best_of(arguments.repeat, size, suffix) for size in sorted(arguments.sizes)]
        for row in rows:
            print(f"{suffix} {row['bundles']:>7} bundles {row['cpu']:6.2f} s {row['mib']:6.1f} MiB", end=" ")
            print(f" pause {row['pause'] * 1000:.0f} ms")
        small, large = rows[0], rows[-1]
        cpu, memory = (large[cost] / large["bundles"] / (small[cost] / small["bundles"]) for cost in ("cpu", "mib"))
        share = large["pause"] / large["wall"]
        print(f"{suffix} cost per bundle: time x{cpu:.2f}, memory x{memory:.2f}; pause {share:.0%} of the load\n")
        held &= max(cpu, memory) <= MAX_GROWTH and share <= MAX_PAUSE_SHARE
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
