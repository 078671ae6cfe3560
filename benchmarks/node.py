"""How long a real node takes to be ready, beside a simulated one: `python -m benchmarks.node`."""

import asyncio
import time
from statistics import median

import psutil

from upwell.local import ControlPlane

ROUNDS = 5


async def measure(*, real_node: bool) -> tuple[float, float]:
    """Return the seconds until pods can be scheduled, and the MiB that all programs then hold."""
    began = time.monotonic()
    async with ControlPlane(real_node=real_node):
        seconds = time.monotonic() - began
        return seconds, sum(each.memory_info().rss for each in psutil.Process().children(recursive=True)) / 2**20


async def main() -> None:
    await measure(real_node=True)  # Downloads the programs, if need be.
    rounds = [[await measure(real_node=real) for real in (False, True)] for _ in range(ROUNDS)]
    simulated, real = ([median(each) for each in zip(*results, strict=True)] for results in zip(*rounds, strict=True))
    print(f"Medians of {ROUNDS} interleaved rounds")
    for name, (seconds, memory) in {"simulated": simulated, "real": real}.items():
        print(f"{name:10} {seconds:5.1f} s {memory:5.0f} MiB")
    print(f"{'ratio':10} {real[0] / simulated[0]:5.2f}   {real[1] / simulated[1]:5.2f}")


if __name__ == "__main__":
    asyncio.run(main())
