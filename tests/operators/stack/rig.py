"""Stacks, Programs and a file backend for tests that run the real Pulumi CLI."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from upwell import Metadata
from upwell.local import program
from upwell.operators.stack import Program, Stack, StackOptions, Update, Workspace, operator
from upwell.operators.stack.kinds.common import REQUEST_ANNOTATION
from upwell.testing.commands import run_command

SLOW = 180  # Seconds, for anything that runs Pulumi on a busy machine.
PASSPHRASE = "correct horse"
LOCKED = "Another update is currently in progress"
EXPORTS_ONE = 'import pulumi\npulumi.export("availableReplicas", 1)\n'

# Each resource is a file in a folder. NAME.fail makes its operations raise, and NAME.hold makes its create wait.
FILES = """
import os, time
import pulumi
from pulumi.dynamic import CreateResult, ReadResult, Resource, ResourceProvider

class Provider(ResourceProvider):
    def check_fault(self, path):
        if os.path.exists(path + ".fail"):
            raise Exception(open(path + ".fail").read())

    def create(self, props):
        path = props["path"]
        self.check_fault(path)
        while os.path.exists(path + ".hold"):
            open(path + ".held", "w").close()
            time.sleep(0.1)
        open(path, "w").close()
        return CreateResult(path, props)

    def read(self, id, props):
        return ReadResult(id, props) if os.path.exists(id) else ReadResult("", {{}})

    def delete(self, id, props):
        self.check_fault(id)
        os.remove(id)

class File(Resource):
    pass

for name in {names!r}:
    File(Provider(), name, {{"path": os.path.join({folder!r}, name)}})
"""

# Waits for as long as a file exists, with no provider: much cheaper than a resource that does.
WAITS = """
import os, time
while os.path.exists({path!r} + ".hold"):
    open({path!r} + ".held", "w").close()
    time.sleep(0.1)
"""


def literal(value):
    return {"type": "Literal", "literal": {"value": value}}


def from_secret(name, key):
    return {"type": "Secret", "secret": {"name": name, "key": key}}


def words(obj, type):
    """Return a condition's status, reason and message, or None."""
    condition = obj.status.condition(type)
    return condition and (condition.status, condition.reason, condition.message)


def tiny_wheel(folder):
    """Return the URL of a package with the one module `tiny`."""
    wheel = folder / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return wheel.as_uri()


class Repository:
    """A git repository with the branch `main`."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *args):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *args]
        return subprocess.run(
            command, cwd=self.path, env=env, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "--quiet", "--message=change")
        return self.git("rev-parse", "HEAD")


def skip_without_dynamic_providers():
    if sys.version_info >= (3, 15):
        pytest.skip("Pulumi's dynamic providers need dill, which fails on Python 3.15")


class Rig:
    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder
        self.state = folder / "state"
        self.cloud = folder / "cloud"
        self.state.mkdir()
        self.cloud.mkdir()

    async def start(self, kubeconfig=None, **options):
        options = {"workspace_runtime": "local", "min_resync_seconds": 1, "cancel_grace_seconds": 1} | options
        return await self.cluster.run(operator, options=[StackOptions(**options)], kubeconfig=kubeconfig)

    async def spawn(self, target="stack"):
        await self.cluster.install(*operator.kinds)
        flags = ["--workspace-runtime=local", "--cancel-grace-seconds=1", "--min-resync-seconds=1"]
        return await self.cluster.spawn(target, "-n", self.cluster.namespace, *flags)

    def resources(self, *names):
        skip_without_dynamic_providers()
        return FILES.format(names=names, folder=str(self.cloud))

    def waits(self, name):
        (self.cloud / f"{name}.hold").touch()
        return WAITS.format(path=str(self.cloud / name))

    async def until_held(self, name):
        await self.cluster.eventually((self.cloud / f"{name}.held").exists, timeout=SLOW)

    def release(self, name):
        (self.cloud / f"{name}.hold").unlink()

    async def program(self, main=EXPORTS_ONE, name="app", files=None):
        spec = {"files": {"__main__.py": main, **(files or {})}}
        return await self.cluster.apply(Program.from_dict({"metadata": {"name": name}, "spec": spec}))

    async def secret(self, name, **values):
        manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}
        return await self.cluster.apply(manifest)

    async def config_map(self, name, **values):
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": values}
        return await self.cluster.apply(manifest)

    async def stack(self, name="app", env=None, **spec):
        spec = {
            "stack": "dev",
            "backend": self.state.as_uri(),
            "envRefs": {"PULUMI_CONFIG_PASSPHRASE": literal(PASSPHRASE), **(env or {})},
            "retryMaxBackoffDurationSeconds": 1,
            **({} if "projectRepo" in spec else {"programRef": {"name": name}}),
            **spec,
        }
        kind = {"apiVersion": "stack.upwell.dev/v1alpha1", "kind": "Stack"}
        spec = {field: value for field, value in spec.items() if value is not None}
        return Stack.from_dict(await self.cluster.apply({**kind, "metadata": {"name": name}, "spec": spec}))

    async def until(self, obj, predicate=None, **expected):
        __tracebackhide__ = True
        return await self.cluster.until(obj, predicate, timeout=SLOW, **expected)

    async def stalled(self, stack, root_cause):
        __tracebackhide__ = True
        return await self.until(stack, lambda now: now.status.failure.terminal, root_cause=root_cause)

    async def after_a_run(self, stack, before=None):
        __tracebackhide__ = True
        name = before and before.status.last_update.name
        return await self.until(stack, lambda now: now.status.last_update.name != name, ready=True)

    async def plain_output(self, stack, name):
        update = await self.update(stack.status.last_update.name)
        secret = await self.cluster.client.get("v1/Secret", update.status.outputs)
        return json.loads(base64.b64decode(secret["data"][name]))

    async def log(self, name="app"):
        return await asyncio.to_thread(Path((await self.workspace(name)).status.log_file).read_text)

    async def request(self, stack, value="again"):
        return await self.cluster.patch(stack, {"metadata": {"annotations": {REQUEST_ANNOTATION: value}}})

    async def updates(self, name="app"):
        listed = await self.cluster.client.list("stack.upwell.dev/v1alpha1/Update", namespace=self.cluster.namespace)
        return [update for update in map(Update.from_dict, listed) if update.spec.workspace_name == name]

    async def update(self, name):
        return Update.from_dict(await self._get("Update", name))

    async def workspace(self, name="app"):
        found = await self._get("Workspace", name)
        return found and Workspace.from_dict(found)

    async def _get(self, kind, name):
        return await self.cluster.client.get(f"stack.upwell.dev/v1alpha1/{kind}", name)

    async def by_hand(self, name, workspace="app", **spec):
        spec = {"workspaceName": workspace, "stackName": "dev", **spec}
        update = Update.from_dict({"spec": spec})
        update.metadata = Metadata(name=name)
        return await self.cluster.apply(update)

    async def agent(self, name="app", parent=None):
        """Return the process that listens at the Workspace's address, among the descendants of this test."""
        port = int((await self.workspace(name)).status.address.rpartition(":")[2])
        for child in psutil.Process(parent).children():
            with suppress(psutil.Error):
                if any(each.status == "LISTEN" and each.laddr.port == port for each in child.net_connections()):
                    return child
        raise AssertionError(f"no child listens on port {port}")

    def lock(self, project="app"):
        path = self.state / ".pulumi" / "locks" / "organization" / project / "dev" / "theirs.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        holder = {"pid": 77, "username": "robin", "hostname": "laptop", "timestamp": "2025-03-04T05:06:07Z"}
        path.write_text(json.dumps(holder))
        return path

    def locks(self):
        return list(self.state.glob(".pulumi/locks/**/*.json"))

    def stored_resources(self, project="app"):
        checkpoint = json.loads((self.state / ".pulumi" / "stacks" / project / "dev.json").read_text())["checkpoint"]
        return checkpoint.get("latest", {}).get("resources", [])

    async def pulumi(self, *args):
        """Run the CLI as a person would, on the same state."""
        env = os.environ | {"PULUMI_BACKEND_URL": self.state.as_uri(), "PULUMI_HOME": str(self.folder / "home")}
        done = await run_command([await program("pulumi"), "--non-interactive", *args], env=env, stdin="", timeout=SLOW)
        assert done.returncode == 0, done.stderr

    async def everything_said(self):
        """Return every object of the operator's kinds, and every Event, as one text."""
        kinds = [f"stack.upwell.dev/v1alpha1/{kind.__name__}" for kind in operator.kinds] + ["v1/Event"]
        return json.dumps([await self.cluster.client.list(kind, namespace=self.cluster.namespace) for kind in kinds])


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
