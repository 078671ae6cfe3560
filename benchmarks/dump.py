"""How long `why` takes on a large dump, against the time to parse that dump and nothing else.

    python benchmarks/dump.py [--sizes 2000 20000] [--repeat 3]

The dump is one namespace of Deployments with their ReplicaSets, pods, Services and Events, and of custom resources that
own some of them; one application in ten is broken. Parsing is `yaml.CSafeLoader` or `json.loads` on the file. `why` is
the whole library call: reading, parsing, indexing and walking. Each figure is the best of `--repeat` fresh processes.
Times are CPU seconds, and memory is the growth of the peak resident size.
"""

import argparse
import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec
import yaml

from upwell.diagnose.why import why

Object = dict[str, Any]

MAX_RATIO = 4
MAX_MEMORY = 3  # Times the size of a JSON file.
MAX_GROWTH = 1.5  # Of the cost per object, from the smallest size to the largest.
TIME = "2026-01-05T10:00:00Z"
PODS = 5


def make(api_version: str, kind: str, name: str, app: str, owner: Object | None = None, **parts: Any) -> Object:
    metadata = {"name": name, "namespace": "shop", "uid": f"{kind}-{name}", "generation": 1, "labels": {"app": app}}
    metadata |= {"creationTimestamp": TIME, "resourceVersion": "1"}
    if owner:
        identity = {key: owner["metadata"][key] for key in ("name", "uid")}
        metadata["ownerReferences"] = [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **parts}


def conditions(**states: bool) -> list[Object]:
    return [{"type": type, "status": str(holds), "lastTransitionTime": TIME} for type, holds in states.items()]


def pod_spec(app: str) -> Object:
    container = {
        "name": "app",
        "image": f"registry.example.com/{app}:1.0",
        "env": [{"name": f"SETTING_{index}", "value": "on"} for index in range(4)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"limits": {"memory": "256Mi"}, "requests": {"cpu": "100m"}},
    }
    return {"containers": [container], "restartPolicy": "Always", "serviceAccountName": "default"}


def pod_status(healthy: bool) -> Object:
    container: Object = {"name": "app", "ready": healthy, "restartCount": 0, "state": {"running": {"startedAt": TIME}}}
    if not healthy:
        container["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
        container["lastState"] = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
    states = conditions(Initialized=True, PodScheduled=True, ContainersReady=healthy, Ready=healthy)
    return {"phase": "Running", "conditions": states, "containerStatuses": [container]}


def application(number: int) -> Iterator[Object]:
    app, healthy = f"app-{number}", number % 10 != 0
    owner = None
    if number % 3 == 0:
        owner = make("example.com/v1", "App", app, app, spec={}, status={"conditions": conditions(Ready=healthy)})
        yield owner
    for kind, name in (("Deployment", app), ("ReplicaSet", f"{app}-7d9f8")):
        spec = {"replicas": PODS, "selector": {"matchLabels": {"app": app}}, "template": {"spec": pod_spec(app)}}
        status = {
            "observedGeneration": 1,
            "replicas": PODS,
            "updatedReplicas": PODS,
            "availableReplicas": PODS * healthy,
        }
        owner = make("apps/v1", kind, name, app, owner, spec=spec, status=status)
        yield owner
    yield make("v1", "Service", app, app, spec={"selector": {"app": app}, "ports": [{"port": 80}]})
    for index in range(PODS):
        pod = make("v1", "Pod", f"{app}-7d9f8-{index}", app, owner, spec=pod_spec(app), status=pod_status(healthy))
        yield pod
        if index == 0 or not healthy:
            about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
            said = {"type": "Normal" if healthy else "Warning", "reason": "BackOff", "message": "Back-off restarting"}
            yield make("v1", "Event", f"{app}.{index}", app, involvedObject=about, lastTimestamp=TIME, **said)


def write_dump(path: Path, size: int) -> None:
    objects = islice((obj for number in count() for obj in application(number)), size)
    document = {"apiVersion": "v1", "kind": "List", "items": list(objects)}
    if path.suffix == ".yaml":
        path.write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))
    else:
        path.write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=4))  # As kubectl indents it.


def measure(task: str, path: Path) -> None:
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    if task == "parse":
        data = path.read_bytes()
        assert (yaml.load(data, yaml.CSafeLoader) if path.suffix == ".yaml" else json.loads(data))["items"]
    else:
        diagnosis = asyncio.run(why("deploy/app-10" if task == "target" else None, files=[path]))
        assert (diagnosis.verdict, diagnosis.root_causes[0].count) == ("failing", PODS)
    seconds, grown = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(seconds, grown / (2**20 if sys.platform == "darwin" else 2**10))


def in_new_process(*arguments: object) -> list[float]:
    # Writing the dump gets a process too: a child's peak size starts from its parent's.
    output = subprocess.run([sys.executable, __file__, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout
    return [float(word) for word in output.split()]


def compare(folder: Path, form: str, sizes: list[int], repeat: int) -> Iterator[str]:
    """Print the rows for one format, and yield each bound that was missed."""
    per_object: dict[str, list[tuple[float, float]]] = {"target": [], "survey": []}
    for size in sizes:
        path = folder / f"{size}.{form}"
        in_new_process("--write", size, path)
        for task in ("parse", *per_object):
            seconds, megabytes = min(in_new_process("--measure", task, path) for _ in range(repeat))
            if task == "parse":
                parsing = seconds
            else:
                per_object[task].append((seconds / size, megabytes / size))
            files = megabytes * 2**20 / path.stat().st_size
            costs = f"{seconds:8.2f} {seconds / parsing:7.2f} {megabytes:6.0f} {files:6.1f}"
            print(f"{form:6} {size:>7} {task:7} {costs}", flush=True)
            if size == sizes[-1] and form == "json" and task != "parse" and files > MAX_MEMORY:
                yield f"{form} {task} needs more than {MAX_MEMORY} times the file's size in memory"
            if size == sizes[-1] and seconds > MAX_RATIO * parsing:
                yield f"{form} {task} takes more than {MAX_RATIO} times the parse"
    for task, rows in per_object.items():
        for what, first, last in zip(("time", "memory"), rows[0], rows[-1], strict=True):
            if last > MAX_GROWTH * first:
                yield f"{form} {task}: {what} per object grew {last / first:.1f} times"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--formats", nargs="+", choices=["json", "yaml"], default=["json", "yaml"])
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write_dump(Path(options.write[1]), int(options.write[0]))
    elif options.measure:
        measure(options.measure[0], Path(options.measure[1]))
    else:
        print("format objects task     seconds x parse    MiB x file")
        with tempfile.TemporaryDirectory() as folder:
            sizes = sorted(options.sizes)
            missed = [miss for form in options.formats for miss in compare(Path(folder), form, sizes, options.repeat)]
        sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
