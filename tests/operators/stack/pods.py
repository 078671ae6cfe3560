"""Agents in pods. There is no kubelet: a test plays its part."""

import asyncio
import base64
import os
import subprocess
import sys
from contextlib import asynccontextmanager

from tests.operators.stack.rig import SLOW
from upwell.local import program
from upwell.operators.stack.workspaces.pod import PORT

AUTH_DELEGATOR = [
    {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]},
    {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
]


@asynccontextmanager
async def agent_process(arguments, folder, env, stdin=""):
    """Yield the port of an agent that runs with these arguments of `python`."""
    folder.mkdir()
    own = ["--attached", f"--directory={folder}", f"--pulumi={await program('pulumi')}"]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, *own, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
    )
    try:
        process.stdin.write(stdin.encode())
        yield int(await process.stdout.readline())
    finally:
        process.stdin.close()
        await process.wait()


def in_a_pod(image, **spec):
    # No scheduler takes the pod, so the simulated node leaves its status to the test.
    return {"spec": {"image": image, "podTemplate": {"spec": {"schedulerName": "nobody"}}, **spec}}


async def pod_with(cluster, image, *, after=None):
    async def exists():
        pod = await cluster.client.get("v1/Pod", "app-workspace-0")
        is_new = pod and (after is None or pod["metadata"]["uid"] != after["metadata"]["uid"])
        return is_new and pod["spec"]["containers"][0]["image"] == image and pod

    return await cluster.eventually(exists, timeout=SLOW)


@asynccontextmanager
async def running_pod(rig, pod, account, image_env=None):
    """Run the pod's own command, but on a loopback address that is this test's alone, and yield that."""
    [container] = pod["spec"]["containers"]
    ip = f"127.78.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}" if sys.platform == "linux" else "127.0.0.1"
    here = {"--listen": f"{ip}:{PORT}", "--tls": rig.folder, "--env-file": rig.folder / "env"}
    flags = ((word, word.partition("=")[0]) for word in container["command"][1:])
    arguments = [f"{flag}={here[flag]}" if flag in here else word for word, flag in flags]
    for volume in pod["spec"]["volumes"]:
        secret = "secret" in volume and await rig.cluster.client.get("v1/Secret", volume["secret"]["secretName"])
        for name, encoded in secret["data"].items() if secret else ():
            (rig.folder / name).write_bytes(base64.b64decode(encoded))
    env = {variable["name"]: variable["value"].replace("$$", "$") for variable in container["env"]}
    env |= {name: value for name, value in os.environ.items() if name in ("PATH", "PYTHONPATH")}
    env |= {"HOME": str(rig.folder), "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true", **(image_env or {})}
    arguments.append(f"--kubeconfig={account.kubeconfig}")
    async with agent_process(arguments, rig.folder / pod["metadata"]["uid"], env):
        ready = {"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}
        await rig.cluster.patch(pod, {"status": ready}, "status")
        yield here["--listen"]
