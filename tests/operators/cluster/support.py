"""What the tests of the cluster operator and of its commands share."""

import asyncio
import json
import secrets
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import yaml

from upwell import ApiError, Client
from upwell.kube import load_config
from upwell.operators.cluster import Cluster

EXAMPLES = Path(__file__).resolve().parents[3] / "examples" / "cluster"
LOCKED_IN_1_34 = {"feature-gates": "StructuredAuthenticationConfiguration=false"}
SLOW = 240
"""Seconds for a step that may download Kubernetes, or start it on a busy machine."""


def manifest(version="1.33.4", *, name="demo", flags=None, groups=(), port=None, **spec):
    control_plane = spec.pop("controlPlaneConfiguration", {})
    if flags:
        control_plane["apiServerExtraArgs"] = flags
    if port:
        control_plane["endpoint"] = {"host": "127.0.0.1", "port": port}
    spec = {
        "kubernetesVersion": version,
        "controlPlaneConfiguration": control_plane,
        "workerNodeGroupConfigurations": list(groups),
        **spec,
    }
    return {"apiVersion": "cluster.upwell.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec}


def typed(*args, **kwargs):
    return Cluster.from_dict(manifest(*args, **kwargs))


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def conditions(obj):
    """Return True or the reason, by type."""
    return {each.type: each.status == "True" or each.reason for each in obj.status.conditions}


def failure_fields(obj):
    return obj.status.failure, obj.status.failure_reason, obj.status.failure_message


async def cli(cluster, *args, file=None, exits=0, **options):
    """Run `upwell cluster`, and return all that it printed."""
    words = [*args, "-f", "-"] if file else args
    done = await cluster.upwell("cluster", *words, stdin=json.dumps(file), timeout=SLOW, **options)
    assert done.returncode == exits, done.stderr + done.stdout
    return done.stderr + done.stdout


async def cli_watches(cluster, beyond=0):
    """Count the lists with which the CLI starts to watch. It makes one once it has had its first look."""
    requests = await cluster.requests(user="admin")
    theirs = (each for each in requests if not each.user_agent.startswith("upwell-test"))
    return sum((each.verb, each.resource) == ("list", "clusters") for each in theirs) - beyond


@asynccontextmanager
async def in_background(work):
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


class LocalHost:
    """The folder and the processes of the test's local clusters."""

    def __init__(self, root):
        self.root = root

    def folder(self, obj):
        return self.root / obj.metadata.uid

    def state(self, obj):
        return json.loads((self.folder(obj) / "state.json").read_text())

    def processes(self, name=None):
        """Return what really runs from this folder, whatever the records say."""
        return [
            process
            for process in psutil.process_iter(["name", "cmdline"])
            if any(f"={self.root}/" in word for word in process.info["cmdline"] or ())
            and not process.info["name"].startswith("python")
            and process.info["name"] == (name or process.info["name"])
        ]

    def pid(self, name="kube-apiserver"):
        (process,) = self.processes(name)
        return process.pid

    def client(self, obj):
        return Client(load_config(self.folder(obj) / "kubeconfig"))


async def version_of(client):
    return json.loads(await client.request("GET", "/version"))["gitVersion"]


async def store_note(client):
    note = await client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}})
    return note["metadata"]["uid"]


async def note_uid(client):
    return (await client.get("v1/ConfigMap", "note"))["metadata"]["uid"]


@asynccontextmanager
async def denying(cluster, live, operation="UPDATE"):
    """Have an admission policy refuse an operation on the kind of `live`, in the test's namespace."""
    resource = await cluster.client.resolve(f"{live['apiVersion']}/{live['kind']}")
    base = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": f"deny-{secrets.token_hex(4)}"}}
    rule = {"apiGroups": [resource.group], "apiVersions": ["*"], "resources": [resource.plural]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": [operation]}], "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "frozen for the audit"}],
    }
    binding = {"policyName": base["metadata"]["name"], "validationActions": ["Deny"]}

    async def is_refused():
        path = resource.path(cluster.namespace, live["metadata"]["name"])
        method, body = ("DELETE", b'{"dryRun": ["All"]}') if operation == "DELETE" else ("PATCH", b"{}")
        kind = "application/json" if operation == "DELETE" else "application/merge-patch+json"
        try:
            await cluster.client.request(method, path, params={"dryRun": "All"}, body=body, content_type=kind)
        except ApiError as error:
            return "frozen for the audit" in error.message
        return False

    made = [
        await cluster.apply(base | {"kind": "ValidatingAdmissionPolicy", "spec": policy}),
        await cluster.apply(base | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding}),
    ]
    try:
        await cluster.eventually(is_refused)
        yield
    finally:
        for each in made:
            await cluster.delete(each)


def condition(type, status, reason="Reported", message="", **more):
    time = "2026-01-01T00:00:00Z"
    return {
        "type": type,
        "status": str(status),
        "reason": reason,
        "message": message,
        "lastTransitionTime": time,
    } | more


def finished(live, **changes):
    """Return the status that Cluster API gives a KubeadmControlPlane or MachineDeployment when it has done its work."""
    count, generation = live["spec"]["replicas"], live["metadata"]["generation"]
    status = {"observedGeneration": generation, "conditions": [condition("Available", True)]}
    status |= dict.fromkeys(("replicas", "readyReplicas", "upToDateReplicas"), count)
    if live["kind"] == "KubeadmControlPlane":
        status["version"] = live["spec"]["version"]
    return status | changes
