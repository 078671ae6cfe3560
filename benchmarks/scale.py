"""How upwell's cost and latency hold up as things grow. Each figure is a ratio, or a count, within one run.

python -m benchmarks.scale [size] [unrelated] [selected] [indexed] [shards] [rising] [churn]
    [--small 2000] [--large 20000] [--minutes 10]
"""

import argparse
import asyncio
import re
import statistics
import time

from benchmarks.operators.links import Link
from benchmarks.workload import WIDGET, Bench, Contender, fresh_bench, in_parallel, upwell_command, widget

EDITS = 50


async def settle(bench: Bench, file: str = "with_upwell.py") -> Contender:
    contender = bench.start(upwell_command(file))
    await bench.until(lambda: not bench.behind)
    await contender.rest()
    return contender


async def size(arguments: argparse.Namespace) -> None:
    small, large = arguments.small, arguments.large
    async with fresh_bench() as bench:
        await bench.populate(small)
        contender = await settle(bench)
        small_cpu, small_mib = contender.cpu, contender.peak_mib
    async with fresh_bench() as bench:
        await bench.populate(large)
        contender = await settle(bench)
        print(f"CPU per object at {large}, over that at {small}: {contender.cpu / large / (small_cpu / small):.2f}")
        print(f"Memory for each added Widget: {(contender.peak_mib - small_mib) * 1024 / (large - small):.1f} KiB")
        idle = await bench.edit_p50(EDITS, "red")
        await contender.process.stop()

        contender = bench.start(upwell_command())
        while "reconciling" not in contender.log:  # noqa: ASYNC110 (another process writes it)
            await asyncio.sleep(0.01)
        # The last by name, which the backlog reaches last. Few, so that they end before the backlog does.
        during = [await bench.edit(name, "green") for name in sorted(bench.observed)[-11:]]
        at_last_edit = contender.cpu
        await contender.rest()
        print(f"An edit during a restart's backlog, over the idle p50: {statistics.median(during) / idle:.1f}")
        print(f"  (the backlog took {contender.cpu - at_last_edit:.1f} CPU s more after the last of those edits)")

        await in_parallel(
            bench.client.patch(WIDGET, f"w{n}", {"spec": {"colour": "broken"}}) for n in range(EDITS, EDITS + 1000)
        )
        await bench.until(lambda: len(bench.failing) == 1000)
        print(f"An edit while 1,000 others fail, over the idle p50: {await bench.edit_p50(EDITS, 'blue') / idle:.1f}")


async def unrelated(arguments: argparse.Namespace) -> None:
    async with fresh_bench() as bench:
        await bench.populate(arguments.small)
        await (await settle(bench)).process.stop()
        alone = await settle(bench, "reading_secrets.py")
        alone_mib = alone.peak_mib
        await alone.process.stop()
        data = {"key": "eHh4" * 256}
        await in_parallel(
            bench.client.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": f"other{n}"}, "data": data})
            for n in range(5000)
            for kind in ("ConfigMap", "Secret")
        )
        crowded = await settle(bench, "reading_secrets.py")
        print(f"10,000 unrelated ConfigMaps and Secrets add: {crowded.peak_mib - alone_mib:.1f} MiB")


async def selected(_: argparse.Namespace) -> None:
    def pod(name: str, managed: str) -> dict[str, object]:
        metadata = {"name": name, "labels": {"managed": managed}}
        spec = {"containers": [{"name": "web", "image": "web:1"}]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    async def peak_mib() -> float:
        # Last by name, and it has the finalizer without the label: it loses that when the search has seen every Pod.
        await client.patch("v1/Pod", "z", {"metadata": {"finalizers": ["upwell.dev/selecting"]}})
        contender = bench.start(upwell_command("selecting_pods.py"))
        while "no longer selects" not in contender.log or contender.log.count("attempt") < 10:
            await contender.rest()
        peak = contender.peak_mib
        await contender.process.stop()
        return peak

    async with fresh_bench() as bench:
        client = bench.client
        await client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        await in_parallel(client.create(each) for each in [pod("z", "no"), *(pod(f"m{n}", "yes") for n in range(10))])
        await peak_mib()  # This run adds the finalizers, so that both of those that count are restarts.
        alone = await peak_mib()
        await in_parallel(client.create(pod(f"other{n}", "no")) for n in range(9989))
        print(f"A handler of 10 labelled Pods, among 10,000 and not alone, adds: {await peak_mib() - alone:.1f} MiB")


async def indexed(_: argparse.Namespace) -> None:
    async with fresh_bench() as bench:
        await bench.populate(1000)
        config_map = {"apiVersion": "v1", "kind": "ConfigMap"}
        await in_parallel(
            bench.client.create(config_map | {"metadata": {"name": f"c{n}"}, "data": {"widget": f"w{n}", "colour": ""}})
            for n in range(1000)
        )
        contender = await settle(bench, "indexed_readers.py")
        before = contender.log.count("attempt")
        await bench.client.patch("v1/ConfigMap", "c500", {"data": {"colour": "red"}})
        while "attempt w500 red" not in contender.log:
            await contender.rest()
        await contender.rest()
        print(f"Attempts after one edit among 1,000 indexed readers: {contender.log.count('attempt') - before}")


async def shards(arguments: argparse.Namespace) -> None:
    async def cached(*flags: str) -> int:
        contender = bench.start(upwell_command("counting_objects.py", *flags))
        while "reconciling" not in contender.log:
            await contender.rest()
        await contender.rest()
        await contender.process.stop()
        return int(re.findall(r"^objects (\d+)$", contender.log, re.M)[-1])

    async with fresh_bench() as bench:
        await in_parallel(
            bench.client.create(widget("") | {"metadata": {"name": f"w{n}", "labels": {"shard": str(n % 10)}}})
            for n in range(arguments.small)
        )
        await bench.until(lambda: len(bench.observed) == arguments.small)
        await (await settle(bench)).process.stop()
        whole, parts = await cached(), [await cached("--selector", f"shard={n}") for n in range(10)]
        print(f"Objects that ten label shards hold, over the {whole} of one process: {sum(parts) / whole:.2f}")


async def rising(_: argparse.Namespace) -> None:
    async with fresh_bench(Link) as bench:
        client, kind = bench.client, "bench.upwell.dev/v1/Link"

        async def grow(name: str, total: int, **spec: int) -> None:
            await client.create(widget(name) | {"kind": "Link", "spec": spec})
            await bench.until(lambda: len(bench.observed) == total and not bench.behind)
            await contender.rest()

        async def break_leaves(name: str) -> None:
            await client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"break-{name}"}})

        contender = bench.start(upwell_command("links.py"))
        await grow("single", 1)
        await grow("chain", 6, levels=5)
        edits, rises = [], []
        for number in range(EDITS):
            began = time.perf_counter()
            edited = await client.patch(kind, "single", {"spec": {"width": number + 2}})
            await bench.until(lambda edited=edited: bench.observed["single"] == edited["metadata"]["generation"])
            edits.append(time.perf_counter() - began)
            began = time.perf_counter()
            await break_leaves("chain")
            await bench.until(lambda: "chain" in bench.failing)
            rises.append(time.perf_counter() - began)
            await client.delete("v1/ConfigMap", "break-chain")
            await bench.until(lambda: not bench.failing)
        ratio = statistics.median(rises) / statistics.median(edits)
        print(f"A failure rising through 5 levels, over the p50 of one edit of the same operator: {ratio:.1f}")

        await grow("crowd", 1007, levels=2, width=1000)
        before = await bench.requests()
        await break_leaves("crowd")
        await bench.until(lambda: len(bench.failing) == 1001)
        await asyncio.sleep(6)  # The longest that a parent waits for a crowd to finish changing.
        await contender.rest()
        print(
            f"Writes of a parent of 1,000 failing children: {(await bench.requests() - before)['links/status'] - 1000}"
        )


async def churn(arguments: argparse.Namespace) -> None:
    async with fresh_bench() as bench:
        contender, samples, cycle = await settle(bench, "counting_tasks.py"), [], 0
        end = time.monotonic() + 60 * arguments.minutes
        while time.monotonic() < end:
            names, cycle = [f"c{cycle}-{n}" for n in range(100)], cycle + 1
            await in_parallel(bench.client.create(widget(name)) for name in names)
            await bench.until(lambda names=names: all(bench.observed.get(name) == 1 for name in names))
            await in_parallel(bench.client.patch(WIDGET, name, {"spec": {"colour": "broken"}}) for name in names)
            await bench.until(lambda names=names: bench.failing.issuperset(names))
            await in_parallel(bench.client.delete(kind, name) for name in names for kind in (WIDGET, "v1/ConfigMap"))
            samples.append(contender.mib)
            await asyncio.sleep(1)
        await contender.rest()
        tasks = re.findall(r"^tasks (\d+)$", contender.log, re.M)
        print(f"Churn of {cycle * 100} objects in {arguments.minutes:g} minutes:")
        print("  MiB after each tenth:", *(f"{samples[(len(samples) - 1) * n // 10]:.1f}" for n in range(1, 11)))
        print(f"  tasks at rest: {tasks[1]} before, and {tasks[-1]} after")


def main() -> None:
    scenarios = {
        scenario.__name__: scenario for scenario in (size, unrelated, selected, indexed, shards, rising, churn)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO")
    parser.add_argument("--small", type=int, default=2000)
    parser.add_argument("--large", type=int, default=20000)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(scenarios):
        parser.error(f"no scenario {min(unknown)!r}; choose from {', '.join(scenarios)}")
    for name in arguments.scenarios or scenarios:
        asyncio.run(scenarios[name](arguments))


if __name__ == "__main__":
    main()
