"""How long a live `why` takes beside `kubectl describe`, from start to exit: `python -m benchmarks.why`.

Both look at a Deployment whose image cannot be pulled, on a local control plane. kubectl's cache of discovery is warm.
"""

import asyncio
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from upwell import wait
from upwell.local import ControlPlane, program

ROUNDS = 15
MAX_RATIO = 3

LABELS = {"app": "web"}
TEMPLATE = {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "app", "image": "web:typo"}]}}
DEPLOYMENT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {"replicas": 3, "selector": {"matchLabels": LABELS}, "template": TEMPLATE},
}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str | Path], env: dict[str, str]) -> tuple[float, float]:
    """Return the seconds that one run takes, on the clock and of CPU."""
    began, cpu = time.monotonic(), children_cpu()
    done = subprocess.run([*command, "deploy/web"], env=os.environ | env, capture_output=True, text=True, check=False)
    assert "web:typo" in done.stdout, done.stderr
    return time.monotonic() - began, children_cpu() - cpu


async def main() -> int:
    commands = {
        "kubectl describe": [await program("kubectl"), "describe"],
        "upwell why": [Path(sys.executable).with_name("upwell"), "why"],
    }
    async with ControlPlane() as plane, plane.client() as client:
        plane.node.fail_pull("web:typo")
        await client.create(DEPLOYMENT)
        await wait(DEPLOYMENT, grace=0, client=client)
        env = {"KUBECONFIG": str(plane.kubeconfig), "KUBECACHEDIR": str(plane.folder / "kubectl")}
        _, *rounds = [
            [await asyncio.to_thread(measure, command, env) for command in commands.values()] for _ in range(ROUNDS + 1)
        ]
    kubectl, why = ([median(each) for each in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True))
    print(f"Medians of {ROUNDS} interleaved rounds")
    for name, (seconds, cpu) in zip(commands, (kubectl, why), strict=True):
        print(f"{name:17} {seconds:5.2f} s {cpu:5.2f} s of CPU")
    print(f"{'ratio':17} {why[0] / kubectl[0]:5.2f}   {why[1] / kubectl[1]:5.2f}")
    return int(why[0] > MAX_RATIO * kubectl[0])


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
