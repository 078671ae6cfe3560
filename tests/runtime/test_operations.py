"""Probes, metrics and JSON logs, of `upwell run` as a real process."""

import json
import shutil

import aiohttp
import pytest

from upwell import Metadata
from upwell.examples.shop import Component, ComponentSpec, Shop
from upwell.local import reserve_port
from upwell.testing.commands import run_command

TARGET = "upwell.examples.shop:operator"


@pytest.fixture
async def endpoint():
    async def get(path):
        try:
            async with session.get(f"http://{get.address}{path}") as response:
                return response.status, await response.text()
        except aiohttp.ClientConnectionError:
            return 0, ""

    with reserve_port() as port:
        get.address = f"127.0.0.1:{port}"
        async with aiohttp.ClientSession() as session:
            yield get


async def until_status(cluster, endpoint, path, status):
    async def answer():
        found, text = await endpoint(path)
        return found == status and text

    return await cluster.eventually(answer)


async def test_probes_follow_the_watches_metrics_count_failures_and_logs_are_json(cluster, endpoint):
    await cluster.install(Shop, Component)
    relay = await cluster.relay()
    arguments = ("-n", cluster.namespace, "--listen", endpoint.address, "--log-format", "json")
    process = await cluster.spawn(TARGET, *arguments, kubeconfig=relay.kubeconfig)
    await until_status(cluster, endpoint, "/readyz", 200)

    obj = await cluster.apply(Component(metadata=Metadata(name="web"), spec=ComponentSpec(image="no-such-image")))
    await cluster.until(obj, root_cause="ImagePullBackOff")
    failing = 'upwell_failing_objects{kind="Component",reason="ImagePullBackOff"}'

    async def metrics_with(line):
        text = (await endpoint("/metrics"))[1]
        return line in text and text

    metrics = await cluster.eventually(lambda: metrics_with(f"{failing} 1.0"))
    assert 'controller_runtime_reconcile_total{controller="component",result="error"} 0.0' not in metrics
    assert 'workqueue_depth{controller="component",name="component",priority="edit"} 0.0' in metrics
    assert 'rest_client_requests_total{code="200",host="127.0.0.1:' in metrics

    await cluster.delete(obj)
    await cluster.eventually(lambda: metrics_with(f"{failing} 0.0"))

    relay.cut()
    assert "is down: ConnectionFailed" in await until_status(cluster, endpoint, "/healthz", 503)
    await until_status(cluster, endpoint, "/readyz", 503)
    relay.restore()
    await until_status(cluster, endpoint, "/healthz", 200)
    assert await process.stop() == 0

    lines = [json.loads(line) for line in process.log.splitlines()]
    failure = next(line for line in lines if "ImagePullBackOff" in line["message"])
    assert (failure["level"], failure["step"], failure["object"]["name"]) == ("warning", "Deploy", "web")


SELDOM_READS = """
from upwell import Operator

operator = Operator("seldom")


@operator.reconcile("v1/LimitRange", uses={"v1/ConfigMap": ["get", "list", "watch"]})
async def reconcile(obj, ctx):
    await ctx.get("v1/ConfigMap", "settings")
"""


async def test_a_kind_in_uses_needs_no_rule_until_it_is_read(cluster, endpoint, tmp_path):
    (target := tmp_path / "seldom.py").write_text(SELDOM_READS)
    rules = [{"apiGroups": ["", "events.k8s.io"], "resources": ["limitranges", "events"], "verbs": ["*"]}]
    account = await cluster.account(rules)
    await cluster.spawn(target, "-n", cluster.namespace, "--listen", endpoint.address, kubeconfig=account.kubeconfig)
    await until_status(cluster, endpoint, "/readyz", 200)

    await cluster.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "first"}})
    assert "ConfigMap is down: Forbidden" in await until_status(cluster, endpoint, "/readyz", 503)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool on PATH; .ci/run fetches it")
async def test_promtool_accepts_the_metrics(cluster, endpoint):
    await cluster.spawn(
        TARGET, "--install-crds", "-n", cluster.namespace, "--listen", endpoint.address, "--leader-elect"
    )
    await until_status(cluster, endpoint, "/readyz", 200)
    obj = await cluster.apply(Component(metadata=Metadata(name="web"), spec=ComponentSpec(image="no-such-image")))
    await cluster.until(obj, verdict="failing")

    metrics = await until_status(cluster, endpoint, "/metrics", 200)
    check = await run_command([shutil.which("promtool"), "check", "metrics"], env={}, stdin=metrics, timeout=120)
    assert (check.returncode, check.stderr) == (0, "")
    assert "leader_election_master_status{" in metrics


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--listen", "8080"), "cannot listen on '8080'; write HOST:PORT"),
        (("-l", "a==b==c"), "the selector 'a==b==c' is refused"),
    ],
)
async def test_a_bad_flag_gets_one_line(cluster, arguments, said):
    await cluster.install(Shop, Component)
    done = await cluster.upwell("run", TARGET, *arguments)
    assert done.returncode == 2
    assert said in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
