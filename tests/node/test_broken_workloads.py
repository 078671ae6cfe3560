"""What upwell says of workloads on a real kubelet, whenever it is asked."""

import asyncio
import json
import subprocess
import sys
import time

import pytest

from tests.node.images import busybox_image
from tests.node.manifests import SERVE, container, deployment, job, pod, probe
from upwell import Metadata, why
from upwell.examples.shop import ComponentSpec, Shop, ShopSpec, operator

pytestmark = pytest.mark.real_node

ONLY_IN_A_LOG_THAT_IS_GONE = {"job-on-failure"}


def said(diagnosis):
    return json.dumps(diagnosis.to_dict()["rootCauses"])


async def test_each_broken_workload_is_failing_with_its_own_cause(cluster):
    missing_key = [{"name": "URL", "valueFrom": {"configMapKeyRef": {"name": "kube-root-ca.crt", "key": "url"}}}]
    killed = container(livenessProbe=probe(port=9090, periodSeconds=1, failureThreshold=1))
    causes = {
        "exit code 3": deployment("crash", container("exit 3")),
        "no such file": deployment("command", container(command=["/app/server"])),
        "not found": deployment("image", container(image="shop:9")),
        "key url": deployment("key", container(env=missing_key)),
        "iveness": deployment("liveness", killed),
        "refused the password": job("job", {"backoffLimit": 0}, container("echo ERROR: refused the password; exit 1")),
    }
    healthy = await cluster.apply(deployment("healthy", container(readinessProbe=probe(periodSeconds=1))))
    workloads = {cause: await cluster.apply(workload) for cause, workload in causes.items()}

    for cause, workload in workloads.items():

        async def is_failing_with_its_cause(cause=cause, workload=workload):
            diagnosis = await why(workload, client=cluster.client)
            assert (diagnosis.verdict, cause in said(diagnosis)) == ("failing", True), said(diagnosis)
            return True

        await cluster.eventually(is_failing_with_its_cause, timeout=120)
    assert (await why(healthy, client=cluster.client)).verdict == "ready"


async def test_the_container_runtimes_own_error_rises_to_the_top(cluster):
    await cluster.run(operator)
    web = ComponentSpec(image="upwell.test/shell", command=["/app/server"])
    shop = await cluster.apply(Shop(metadata=Metadata(name="books"), spec=ShopSpec(components={"web": web})))
    await cluster.until(shop, lambda now: "/app/server: no such file" in now.status.failure.root_cause.message)


async def exit_code_of_wait(cluster, workload, *flags):
    await cluster.apply(workload)
    target = f"{workload['kind']}/{workload['metadata']['name']}"
    done = await cluster.upwell("wait", target, "--timeout=4m", *flags, timeout=300)
    print(done.stdout, done.stderr)
    return done.returncode


# The soak has the defaults. The short run leaves room for a kubelet that reports late on a shared machine.
@pytest.mark.parametrize(
    ("trials", "flags"), [(2, ["--grace=8s", "--settle=15s"]), pytest.param(10, [], marks=pytest.mark.soak)]
)
async def test_wait_fails_on_a_container_that_crashes_after_two_seconds(cluster, trials, flags):
    kinds = [deployment, pod] * (trials // 2)
    workloads = [kind(f"app-{number}", container("sleep 2; exit 1")) for number, kind in enumerate(kinds)]
    assert await asyncio.gather(*(exit_code_of_wait(cluster, each, *flags) for each in workloads)) == [1] * trials


@pytest.mark.soak
async def test_wait_passes_containers_that_take_100_seconds_to_start(cluster):
    probes = {"startupProbe": probe(failureThreshold=60), "readinessProbe": probe()}
    slow = [deployment(kind.lower(), container(f"sleep 100; {SERVE}", **{kind: each})) for kind, each in probes.items()]
    assert await asyncio.gather(*(exit_code_of_wait(cluster, each) for each in slow)) == [0, 0]


@pytest.mark.soak
async def test_33_workloads_get_their_true_verdict_whenever_they_are_looked_at(cluster, shared_data, tmp_path):
    script = [sys.executable, shared_data.parent / "node" / "broken.py"]
    manifests, truth = (subprocess.check_output(script + args, text=True) for args in ([], ["truth"]))  # noqa: ASYNC221
    truth = json.loads(truth)
    (tmp_path / "busybox.tar").write_bytes(await busybox_image(cluster, "busybox:1.35"))
    await cluster.plane.load_image(tmp_path / "busybox.tar")
    created = await cluster.kubectl("create", "-f", "-", stdin=manifests, kubeconfig=cluster.plane.kubeconfig)
    assert created.returncode == 0, created.stderr

    began, wrong, looks = time.monotonic(), {}, 0
    try:
        while (age := time.monotonic() - began) < 420:
            for name, case in truth.items():
                if case["broken"] and age < 180:
                    continue
                diagnosis = await why(case["target"], namespace=name, client=cluster.client)
                looks += 1
                if not is_true(name, case, diagnosis, settled=age >= 180):
                    wrong.setdefault(name, f"after {age:.0f} s: {diagnosis.verdict} {said(diagnosis)}")
            await asyncio.sleep(2)  # The pace of looking; it waits for nothing.
    finally:
        await cluster.kubectl("delete", "namespaces", "--selector=broken=yes", "--wait=false")
    print(f"{looks} looks at {len(truth)} workloads")
    assert len(truth) == 33
    assert not wrong, json.dumps(wrong, indent=1)


def is_true(name, case, diagnosis, *, settled):
    if not case["broken"]:
        return diagnosis.verdict == "ready" if settled else diagnosis.verdict != "failing"
    evidence = "kept crashing" if name in ONLY_IN_A_LOG_THAT_IS_GONE else case["evidence"]
    return diagnosis.verdict == ("progressing" if name == "init-hangs" else "failing") and evidence in said(diagnosis)
