"""The provider `local`, with real processes. Starting one is dear, so each test takes its cluster a long way."""

import asyncio
import base64
import json
import logging
import shutil
import stat

from tests.operators.cluster.support import (
    LOCKED_IN_1_34,
    SLOW,
    cli,
    conditions,
    example,
    failure_fields,
    manifest,
    note_uid,
    store_note,
    typed,
    version_of,
)
from upwell import Client
from upwell.kube import load_config
from upwell.local import reserve_port
from upwell.operators.cluster import operator

ALL_TRUE = dict.fromkeys(("Ready", "ControlPlaneInitialized", "ControlPlaneReady", "WorkersReady"), True)
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "demo-kubeconfig"}}


async def test_upgrades_that_cannot_work_fail_in_the_cli_and_one_that_can_keeps_the_data(cluster, host, tmp_path):
    running = await cluster.run(operator)
    path = tmp_path / "kubeconfig"
    await cli(cluster, "create", "--write-kubeconfig", path, file=manifest("1.33.4", flags=LOCKED_IN_1_34))
    demo = await cluster.get(typed())
    assert conditions(demo) == ALL_TRUE
    assert failure_fields(demo) == (None, None, None)
    assert (demo.status.phase, demo.status.kubeconfig_secret_ref.name) == (None, "demo-kubeconfig")
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(host.folder(demo).stat().st_mode)) == (0o600, 0o700)
    assert host.state(demo)["format"] == 1

    async with Client(load_config(path)) as inside:
        assert (await version_of(inside), inside.server) == ("v1.33.4", demo.status.endpoint)
        note, pid, etcd = await store_note(inside), host.pid(), host.pid("etcd")

        # The preflight refuses a flag that only the new version dislikes, and nothing is touched.
        assert "locked to true" in await cli(cluster, "upgrade", "demo", "--kubernetes-version", "1.34.3", exits=1)
        demo = await cluster.get(demo)
        assert (demo.status.failure_reason, demo.status.failure.step) == ("ControlPlaneConfigInvalid", "Preflight")
        assert demo.status.failure_message == demo.status.failure.message
        assert (conditions(demo)["Stalled"], conditions(demo)["ControlPlaneReady"]) == (True, "OutdatedInformation")
        assert (demo.status.kubernetes_version, host.pid()) == ("1.33.4", pid)

        # Only a real start refuses this one. The old server comes back, and is then left alone.
        bad = manifest("1.34.3", flags={"enable-admission-plugins": "Nope"})
        assert "Nope" in await cli(cluster, "upgrade", file=bad, exits=1)
        failure = (await cluster.get(demo)).status.failure
        assert (failure.reason, failure.terminal) == ("ControlPlaneReconciliationError", True)
        assert failure.root_cause.reason == "ProcessExited"
        assert await cluster.eventually(lambda: note_uid(inside), timeout=SLOW) == note
        assert await version_of(inside) == "v1.33.4"
        pid = host.pid()
        await running.stop()
        await cluster.run(operator)
        bad["spec"]["progressDeadlineSeconds"] = 200
        assert "Nope" in await cli(cluster, "upgrade", file=bad, exits=1)
        await cli(cluster, "upgrade", file=manifest("1.33.4", flags=LOCKED_IN_1_34))
        assert host.pid() == pid

        async with cluster.history(demo) as versions:
            assert "runs Kubernetes 1.34.3" in await cli(cluster, "upgrade", file=manifest("1.34"))
        assert (await version_of(inside), await note_uid(inside), host.pid("etcd")) == ("v1.34.3", note, etcd)
        last = versions[-1]
        assert (conditions(last), failure_fields(last)) == (ALL_TRUE, (None, None, None))
        upgraded = [each for each in versions if each.status.observed_generation == last.metadata.generation]
        assert {each.status.kubernetes_version for each in upgraded if conditions(each)["Ready"] is True} == {"1.34.3"}
        assert "RollingUpgradeInProgress" in {conditions(each)["Ready"] for each in upgraded}

        # Each try at 1.34 began with a backup, and the last is kept. Going back to it takes the version back too.
        (backup,) = last.status.backups
        assert (backup.kubernetes_version, len(list((host.folder(demo) / "backups").iterdir()))) == ("1.33.4", 1)
        await inside.delete("v1/ConfigMap", "note")
        assert backup.name in await cli(cluster, "upgrade", file=manifest("1.33.4", restoreFrom="monday"), exits=2)
        assert "is of 1.33.4" in await cli(cluster, "upgrade", file=manifest("1.34", restoreFrom=backup.name), exits=2)
        await cli(cluster, "upgrade", file=manifest("1.33.4", restoreFrom=backup.name))
        assert (await version_of(inside), await note_uid(inside)) == ("v1.33.4", note)

        await inside.delete("v1/ConfigMap", "note")
        await cli(cluster, "upgrade", file=manifest("1.33.4", restoreFrom=backup.name, progressDeadlineSeconds=200))
        assert await inside.get("v1/ConfigMap", "note") is None

        # It also mends a cluster whose data is lost.
        await cli(cluster, "upgrade", file=manifest("1.33.4"))
        shutil.rmtree(host.folder(demo) / "etcd")
        await cluster.until(await cluster.apply(typed(progressDeadlineSeconds=200)), reason="StateMissing")
        await cli(cluster, "upgrade", file=manifest("1.33.4", restoreFrom=backup.name))
        assert await note_uid(inside) == note

    await cli(cluster, "delete", "demo")
    assert (host.processes(), host.folder(demo).exists(), await cluster.get(SECRET)) == ([], False, None)


async def test_what_stands_in_the_way_is_named_and_clears_by_itself(cluster, host, caplog):
    caplog.set_level(logging.DEBUG)
    running = await cluster.run(operator)
    foreign = await cluster.apply(SECRET | {"stringData": {"value": "someone else's"}})
    with reserve_port() as port:
        async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", port):
            demo = await cluster.apply(typed("1.33.4", port=port))
            demo = await cluster.until(demo, reason="UnavailableControlPlaneIP", timeout=SLOW)
            assert (demo.status.failure.terminal, host.processes()) == (False, [])
        await cluster.until(demo, reason="KubeconfigReconciliationError", root_cause="AlreadyExists", timeout=SLOW)
    assert await cluster.get(foreign) == foreign
    await cluster.delete(foreign)
    demo = await cluster.until(demo, ready=True)
    assert demo.status.endpoint == f"https://127.0.0.1:{port}"

    secret = await cluster.get(SECRET)
    assert secret["type"] == "cluster.x-k8s.io/secret"
    await cluster.delete(secret)
    restored = await cluster.until(SECRET, lambda now: now["metadata"]["uid"] != secret["metadata"]["uid"])
    assert restored["data"] == secret["data"]

    pid = host.pid()
    skews = [
        (typed("1.35.0", port=port), ["KubernetesVersionSkew"]),
        (typed("1.32.3", port=port), ["KubernetesVersionDowngrade"]),
        (typed(port=port, groups=[{"name": "a", "kubernetesVersion": "1.34.3"}]), ["WorkerVersionSkew"]),
        (
            typed("1.35.0", port=port, groups=[{"name": "a", "kubernetesVersion": "1.30.3"}]),
            ["KubernetesVersionSkew", "WorkerVersionSkew"],
        ),
    ]
    for spec, reasons in skews:
        failure = (await cluster.until(await cluster.apply(spec), reason="ClusterInvalid")).status.failure
        assert ([cause.reason for cause in failure.causes], failure.terminal) == (reasons, True)
    generation = (await cluster.get(demo)).metadata.generation
    assert "KubernetesVersionSkew" in await cli(cluster, "upgrade", file=manifest("1.36", port=port), exits=2)
    assert ((await cluster.get(demo)).metadata.generation, host.pid()) == (generation, pid)

    # A restart finds nothing to write.
    demo = await cluster.until(await cluster.apply(typed(port=port)), ready=True)
    await running.stop()
    running = await cluster.run(operator)
    await cluster.eventually(lambda: _has_read_its_secret(running))
    await running.stop()
    assert (await running.writes(), host.pid()) == ([], pid)
    assert caplog.text.count("keeps running") == 2  # Said at each stop, of a cluster that an attempt has taken up.

    await cluster.run(operator)
    demo = await cluster.until(await cluster.apply(typed("1.34.99", port=port)), reason="BundleNotFoundForCluster")
    assert demo.status.failure.terminal
    told = caplog.text + json.dumps([demo.to_dict(), await cluster.events(demo)])
    key = (host.folder(demo) / "admin.key").read_bytes()
    for form in (key.splitlines()[1], base64.b64encode(key)[60:100], secret["data"]["value"][-60:].encode()):
        assert form.decode() not in told

    await cli(cluster, "delete", "demo")  # Stalled as it is.
    assert (host.processes(), host.folder(demo).exists(), await cluster.get(SECRET)) == ([], False, None)


async def _has_read_its_secret(running):
    return any(request.resource == "secrets" for request in await running.requests())


async def test_worker_groups_become_nodes_that_run_pods_and_go_with_their_group(cluster, host):
    await cluster.run(operator)
    (file,) = example("local.yaml")
    await cli(cluster, "create", file=file)
    demo = await cluster.get(typed())

    async with host.client(demo) as inside:

        async def nodes():
            return {
                node["metadata"]["name"]: (
                    node["status"]["nodeInfo"]["kubeletVersion"],
                    node["metadata"]["labels"].get("tier"),
                )
                for node in await inside.list("v1/Node")
            }

        async def the_pod_runs():
            return (await inside.get("v1/Pod", "web"))["status"]["phase"] == "Running"

        assert await nodes() == {"demo-pool-1": ("v1.33.4", "web"), "demo-pool-2": ("v1.33.4", "web")}
        spec = {"containers": [{"name": "web", "image": "web:1"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}
        await cluster.eventually(lambda: inside.create(pod))
        await cluster.eventually(the_pod_runs)

        theirs, ours = ({"key": key, "effect": "NoSchedule"} for key in ("theirs", "ours"))
        await inside.patch("v1/Node", "demo-pool-1", {"spec": {"taints": [theirs]}})
        for taints in ([ours], []):
            file["spec"]["workerNodeGroupConfigurations"][0]["taints"] = taints
            await cli(cluster, "upgrade", file=file)
            assert (await inside.get("v1/Node", "demo-pool-1"))["spec"]["taints"] == [theirs, *taints]

        file["spec"]["workerNodeGroupConfigurations"] = [{"name": "old", "kubernetesVersion": "1.32"}]
        await cli(cluster, "upgrade", file=file)
        assert await nodes() == {"demo-old-1": ("v1.32.3", None)}
        assert (await cluster.get(demo)).status.worker_versions == {"old": "1.32.3"}

        del file["spec"]["workerNodeGroupConfigurations"]
        await cli(cluster, "upgrade", file=file)
        assert await nodes() == {}
    assert {process.name() for process in host.processes()} == {"etcd", "kube-apiserver"}
