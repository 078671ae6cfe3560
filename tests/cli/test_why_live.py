import asyncio
import base64
import json
import signal
import sys

import yaml

from tests.diagnose.live import deployment, manifest, over_quota, until_cause
from upwell.diagnose.diagnosis import top_of
from upwell.diagnose.why import why

RBAC = "rbac.authorization.k8s.io"


async def test_an_out_of_memory_loop_names_the_pod_the_container_and_the_exit_code(cluster):
    cluster.node.run_out_of_memory("hungry:1")
    found = await until_cause(cluster, await cluster.apply(deployment("web", "hungry:1")), "CrashLoopBackOff")

    done = await cluster.upwell("why", "deploy/web")

    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith(f"Deployment/web in {cluster.namespace} is failing: {found.root_causes[0].object} ")
    assert 'OOMKilled, exit code 137: container "app"' in done.stdout


async def test_a_kubeconfig_without_an_authority_trusts_the_systems(cluster, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    authority = config["clusters"][0]["cluster"].pop("certificate-authority-data")
    (trusted := tmp_path / "system.pem").write_bytes(base64.b64decode(authority))
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))

    done = await cluster.upwell("why", "ns/default", kubeconfig=kubeconfig, env={"SSL_CERT_FILE": str(trusted)})

    assert (done.returncode, done.stderr) == (0, "")


async def test_the_view_role_is_enough_and_less_gives_what_can_be_seen(cluster):
    async def cause_and_unseen():
        done = await cluster.upwell("why", "deploy/web", "-o", "json", kubeconfig=account.kubeconfig)
        assert done.returncode == 1
        found = json.loads(done.stdout)
        (cause,) = found["rootCauses"]
        return cause["object"]["kind"], cause["reason"], [each["kind"] for each in found["unseen"]]

    await over_quota(cluster)
    view = manifest(f"{RBAC}/v1/ClusterRole", "view")
    rules = (await cluster.until(view, lambda role: "replicasets" in str(role.get("rules"))))["rules"]
    account = await cluster.account(rules, namespaced=True)
    assert await cause_and_unseen() == ("ReplicaSet", "FailedCreate", [])

    await account.grant([rule | {"resources": [*{*rule["resources"]} - {"replicasets"}]} for rule in rules])
    assert await cause_and_unseen() == ("Deployment", "FailedCreate", ["ReplicaSet"])
    text = (await cluster.upwell("why", "deploy/web", kubeconfig=account.kubeconfig)).stdout
    assert f"ReplicaSet in {cluster.namespace}: not allowed to read" in text


async def test_a_target_that_cannot_be_read_is_one_line_and_exit_2(cluster):
    nobody = await cluster.account([])
    for args, kubeconfig, says in (
        (["deploy/none"], None, "there is no Deployment/none"),
        (["deploy/web"], nobody.kubeconfig, "forbidden"),
        ([], nobody.kubeconfig, "nothing could be read"),
    ):
        done = await cluster.upwell("why", *args, kubeconfig=kubeconfig)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert says in done.stderr


async def test_the_shell_completes_names_from_the_cluster(cluster):
    await cluster.apply(deployment("web", "web:1", replicas=0))
    asking = {"_UPWELL_COMPLETE": "bash_complete", "COMP_WORDS": "upwell wait deploy/w", "COMP_CWORD": "2"}

    assert (await cluster.upwell(env=asking)).stdout.split() == ["plain,deploy/web"]


async def test_several_kinds_are_read_and_a_pending_claim_says_what_it_waits_for(cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": ""}
    claim = await cluster.apply(manifest("v1/PersistentVolumeClaim", "data") | {"spec": spec})

    async def explained():
        return top_of(await why(claim, client=cluster.client)).notes

    await cluster.eventually(explained)

    done = await cluster.upwell("why", "sts,pvc")

    assert done.returncode == 3
    assert "No persistent volumes available" in done.stdout


async def test_without_the_right_to_read_logs_the_rest_of_the_answer_stands(cluster):
    cluster.node.crash("web:1")
    await until_cause(cluster, await cluster.apply(deployment("web", "web:1")), "CrashLoopBackOff")
    resources = ["deployments", "events", "nodes", "pods", "replicasets"]
    account = await cluster.account([{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["get", "list"]}])

    refused, unasked = [
        await cluster.upwell("why", "deploy/web", flag, kubeconfig=account.kubeconfig)
        for flag in ("--logs", "--no-logs")
    ]

    assert (refused.returncode, unasked.returncode) == (1, 1)
    assert 'exit code 1: container "app"' in refused.stdout
    assert f"pods/log in {cluster.namespace}: not allowed to read" in refused.stdout
    assert "pods/log" not in unasked.stdout


async def test_watch_shows_a_failure_its_end_and_the_targets_deletion(cluster):
    cluster.node.fail_pull("web:typo")
    web = await cluster.apply(deployment("web", "web:typo"))
    command = [sys.executable, "-m", "upwell", "why", "deploy/web", "--watch", "--kubeconfig", cluster.kubeconfig]
    watching = await asyncio.create_subprocess_exec(
        *command,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background job ignores it.
    )
    try:
        async with asyncio.timeout(90):
            await watching.stdout.readuntil(b"cannot pull its image")
            await cluster.apply(deployment("web", "web:1"))
            await watching.stdout.readuntil(b" is ready.")
            await cluster.delete(web)
            await watching.stdout.readuntil(b"error: there is no Deployment/web")
    finally:
        watching.send_signal(signal.SIGINT)
        rest, _ = await watching.communicate()
    assert (watching.returncode, b"Traceback" in rest) == (130, False)
