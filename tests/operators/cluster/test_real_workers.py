"""The provider `local` with real kubelets. Each test takes its cluster a long way."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.operators.cluster.support import SLOW, cli, conditions, manifest, typed
from upwell import ApiError
from upwell.local import program
from upwell.operators.cluster import operator
from upwell.testing.commands import run_command

pytestmark = [pytest.mark.real_node, pytest.mark.timeout(900)]

SERVE = "hostname >> /data/index.html; trap exit TERM; httpd -f -p 80 -h /data & wait"
LABELS = {"app": "store"}


def real(version, count=2, **group):
    return manifest(version, realNodes=True, groups=[{"name": "pool", "count": count, **group}])


def named(kind, name, **fields):
    api_version, _, kind = kind.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def store(replicas=1):
    mount = {"name": "data", "mountPath": "/data"}
    container = {"name": "store", "image": "upwell.test/shell", "command": ["sh", "-c", SERVE], "volumeMounts": [mount]}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": LABELS},
        "template": {"metadata": {"labels": LABELS}, "spec": {"containers": [container]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return named("apps/v1/StatefulSet", "store", spec=spec)


def budget(unavailable):
    spec = {"maxUnavailable": unavailable, "selector": {"matchLabels": LABELS}}
    return named("policy/v1/PodDisruptionBudget", "store", spec=spec)


class Inside:
    """What a user sees of the cluster."""

    def __init__(self, cluster, client, kubeconfig):
        self._cluster, self.client, self._kubeconfig = cluster, client, kubeconfig

    async def apply(self, *objects):
        for obj in objects:
            await self.client.apply(obj, manager="test")

    async def nodes(self):
        return {
            node["metadata"]["name"]: (node["status"]["nodeInfo"]["kubeletVersion"], "unschedulable" in node["spec"])
            for node in await self.client.list("v1/Node")
        }

    async def until_running(self, name):
        async def is_running():
            pod = await self.client.get("v1/Pod", name)
            return pod and pod["status"]["phase"] == "Running" and pod

        return await self._cluster.eventually(is_running, timeout=SLOW)

    async def until_it_prints(self, pod, script, expected):
        command = [await program("kubectl"), f"--kubeconfig={self._kubeconfig}", "exec", pod, "--", "sh", "-c", script]
        env = os.environ | {"KUBECACHEDIR": str(self._kubeconfig.with_name("kubectl"))}

        async def prints():
            return (await run_command(command, env=env, stdin="", timeout=30)).stdout == expected

        await self._cluster.eventually(prints, timeout=SLOW)


def pid_of(host, demo, name):
    return host.state(demo)["processes"][name]["pid"]


async def test_an_upgrade_drains_one_node_at_a_time_and_a_budget_that_blocks_it_fails_the_command(cluster, host):
    running = await cluster.run(operator)
    await cli(cluster, "create", file=real("1.33"))
    demo = await cluster.get(typed())
    async with host.client(demo) as client:
        inside = Inside(cluster, client, host.folder(demo) / "kubeconfig")
        assert await inside.nodes() == {"demo-pool-1": ("v1.33.4", False), "demo-pool-2": ("v1.33.4", False)}
        await inside.apply(
            store(), budget(0), named("v1/Service", "store", spec={"selector": LABELS, "ports": [{"port": 80}]})
        )
        first = (await inside.until_running("store-0"))["spec"]["nodeName"]

        # A pod on the other node finds it by name. Nothing has a route out, and no kubelet has the user's id.
        (other,) = (await inside.nodes()).keys() - {first}
        shell = {"name": "shell", "image": "upwell.test/shell", "command": ["sleep", "1000"]}
        pod = {"nodeName": other, "terminationGracePeriodSeconds": 0, "containers": [shell]}
        await inside.apply(named("v1/Pod", "caller", spec=pod))
        await inside.until_it_prints("caller", "wget -qO- http://store", "store-0\n")
        keepers = [psutil.Process(pid_of(host, demo, f"node-{name}")) for name in (first, other)]
        kubelets = [each for keeper in keepers for each in keeper.children(recursive=True) if each.name() == "kubelet"]
        assert [each.uids().real == os.getuid() for each in kubelets] == [False, False]
        for pid in (*(each.pid for each in kubelets), host.pid(), host.pid("etcd")):
            routes = Path(f"/proc/{pid}/net/route").read_text().splitlines()[1:]  # noqa: ASYNC240
            assert {line.split()[1][-2:] for line in routes} == {"0A"}  # Each is within 10.0.0.0/8.

        said = await cli(cluster, "upgrade", "demo", "--kubernetes-version", "1.34", "--grace", "3s", exits=1)
        assert "PodDisruptionBudget" in said
        failure = (await cluster.get(demo)).status.failure
        assert (failure.reason, failure.root_cause.reason) == ("WorkersNotReady", "DrainBlocked")
        assert f"default/store-0 cannot be evicted from node {first}" in failure.root_cause.message
        assert (await inside.nodes())[first] == ("v1.33.4", True)
        assert (await inside.nodes())[other][1] is False

        await running.stop()  # The nodes, and the place in the rollout, outlive the operator.
        await inside.apply(budget(1))
        await inside.until_it_prints("store-0", "cat /data/index.html", "store-0\n")
        await cluster.run(operator)
        assert (await cluster.until(demo, ready=True, timeout=SLOW)).status.failure is None
        assert await inside.nodes() == {"demo-pool-1": ("v1.34.3", False), "demo-pool-2": ("v1.34.3", False)}
        await inside.until_it_prints("store-0", "head -n 2 /data/index.html", "store-0\nstore-0\n")

    await cli(cluster, "delete", "demo")
    assert (host.processes(), host.folder(demo).exists()) == ([], False)


@pytest.mark.soak
async def test_nodes_come_back_from_a_kill_a_bad_image_and_a_restore_and_go_when_drained(cluster, host):
    await cluster.run(operator)
    await cli(cluster, "create", file=real("1.33", labels={"node-role.kubernetes.io/worker": ""}))
    demo = await cluster.get(typed())
    with pytest.raises(ApiError, match="realNodes"):
        await cluster.patch(demo, {"spec": {"realNodes": None}})
    async with host.client(demo) as client:
        inside = Inside(cluster, client, host.folder(demo) / "kubeconfig")
        assert len(await client.list("v1/Node", labels="node-role.kubernetes.io/worker")) == 2
        await inside.apply(store())
        node = (await inside.until_running("store-0"))["spec"]["nodeName"]
        await inside.until_it_prints("store-0", "echo kept > /data/note; cat /data/note", "kept\n")

        for name in (f"node-{node}", "network"):  # The second is what a reboot leaves.
            async with cluster.history(demo) as versions:
                os.kill(pid_of(host, demo, name), signal.SIGKILL)
                await cluster.eventually(lambda: any(conditions(each)["Ready"] is not True for each in versions))
                await cluster.until(demo, ready=True, timeout=SLOW)
            await inside.until_it_prints("store-0", "cat /data/note", "kept\n")

        # The rollout stops at the first node that does not come up.
        bad = real("1.33", images=["127.0.0.1:1/absent"])
        assert "cannot pull" in await cli(cluster, "upgrade", "--grace", "3s", file=bad, exits=1)
        assert [bool(each["images"]) for each in host.state(demo)["nodes"].values()] == [True, False]
        await cli(cluster, "upgrade", "--grace", "2m", file=real("1.34", count=1))
        assert await inside.nodes() == {"demo-pool-1": ("v1.34.3", False)}

        back = real("1.33", count=1)
        back["spec"]["restoreFrom"] = (await cluster.get(demo)).status.backups[-1].name
        await cli(cluster, "upgrade", file=back)
        assert await inside.nodes() == {"demo-pool-1": ("v1.33.4", False)}
        await inside.until_it_prints("store-0", "cat /data/note", "kept\n")
    await cli(cluster, "delete", "demo")
