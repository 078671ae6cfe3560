"""Operators in our own image, installed by what `upwell manifests` prints."""

import asyncio
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml

from tests.node.images import add_layer
from tests.node.manifests import container, pod, service
from tests.operators.stack import git_server
from tests.operators.stack.rig import literal
from upwell.local import program

pytestmark = [pytest.mark.real_node, pytest.mark.timeout(1500)]

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
IMAGE = "example.test/operators:1"
PULUMI_IMAGE = "example.test/pulumi:1"
TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


@pytest.fixture(scope="module", autouse=True)
def image(_real_control_plane, tmp_path_factory):
    """Ours, with what its users would add: an operator, a catalog, servers and Pulumi. Then the same less upwell."""
    subprocess.run(["make", "image"], cwd=ROOT, check=True)
    archive = Path(shutil.copy(ROOT / "dist" / "upwell-image.tar", tmp_path_factory.mktemp("image")))
    pulumi = {f"usr/local/bin/{path.name}": path for path in asyncio.run(program("pulumi")).parent.glob("pulumi*")}
    examples = {"app/website.py": EXAMPLES / "website.py", "app/content": EXAMPLES / "extension" / "content"}
    minio = asyncio.run(program("minio", packages=["minio-server"]))
    servers = {"usr/local/bin/minio": minio, "app/git_server.py": git_server.__file__}
    (empty := archive.with_name("empty")).touch()
    whiteouts = dict.fromkeys(
        ("opt/upwell/bin/.wh.upwell", "opt/upwell/lib/python3.13/site-packages/.wh.upwell"), empty
    )
    for name, files in {IMAGE: examples | pulumi | servers, PULUMI_IMAGE: whiteouts}.items():
        add_layer(archive, name, files)
        assert asyncio.run(_real_control_plane.load_image(archive)) == [name]
    archive.unlink()


@asynccontextmanager
async def installed(cluster, target, *flags):
    """Yield the operator's Deployment once it is ready. Its log is shown if the test fails."""
    printed = await cluster.upwell("manifests", f"--image={IMAGE}", target, *flags)
    assert printed.returncode == 0, printed.stderr
    admin = cluster.plane.kubeconfig
    applied = await cluster.kubectl("apply", "--server-side", "-f", "-", stdin=printed.stdout, kubeconfig=admin)
    assert (applied.returncode, applied.stderr) == (0, "")
    (deployment,) = (each for each in yaml.safe_load_all(printed.stdout) if each["kind"] == "Deployment")
    try:
        yield await cluster.until(deployment, ready=True, timeout=180)
    finally:
        for each in await pods_of(cluster, deployment):
            print((await cluster.kubectl("logs", "-n", each["metadata"]["namespace"], each["metadata"]["name"])).stdout)
        await cluster.delete(deployment)


async def pods_of(cluster, deployment):
    labels = deployment["spec"]["selector"]["matchLabels"]
    return await cluster.client.list("v1/Pod", namespace=deployment["metadata"]["namespace"], labels=labels)


def website(**spec):
    return {"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "blog"}, "spec": spec}


async def assert_reconciles(cluster, replicas):
    site = await cluster.apply(website(image="upwell.test/pause:1", replicas=replicas))
    await cluster.until(site, lambda now: now["status"]["readyReplicas"] == replicas, ready=True, timeout=120)


async def test_the_website_example_reconciles_and_hands_over_on_sigterm(cluster, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    async with installed(cluster, "website.py") as deployment:
        await assert_reconciles(cluster, 1)
        namespace, pods = deployment["metadata"]["namespace"], await pods_of(cluster, deployment)
        (lease,) = await cluster.client.list("coordination.k8s.io/v1/Lease", namespace=namespace)
        (leader,) = (each for each in pods if lease["spec"]["holderIdentity"].startswith(each["metadata"]["name"]))

        async with cluster.history(lease) as leases, cluster.history(leader) as versions:
            await cluster.delete(leader)
            await assert_reconciles(cluster, 2)
            await cluster.until_gone(leader)
        assert versions[-1]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 0
        assert not all(each["spec"].get("holderIdentity") for each in leases)  # Released, and not left to expire.


@pytest.mark.soak
async def test_an_operator_outlives_its_ten_minute_token(cluster, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    async with installed(cluster, "website.py", "--replicas=1") as deployment:
        # The token that admission would mount lasts an hour, which is as short as the API server makes it.
        sources = [
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 600}},
            {"configMap": {"name": "kube-root-ca.crt"}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
        ]
        added = {
            "volumes/-": {"name": "token", "projected": {"sources": sources}},
            "containers/0/volumeMounts/-": {"name": "token", "mountPath": TOKEN_FOLDER},
        }
        (old,) = await pods_of(cluster, deployment)
        patch = [{"op": "add", "path": f"/spec/template/spec/{path}", "value": value} for path, value in added.items()]
        await cluster.patch(deployment, patch)
        await cluster.until_gone(old, timeout=120)
        (running,) = await pods_of(cluster, deployment)
        where = ("-n", running["metadata"]["namespace"], running["metadata"]["name"])
        first = (await cluster.kubectl("exec", *where, "--", "cat", f"{TOKEN_FOLDER}/token")).stdout
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "metadata": {}}

        async def first_token_is_refused():
            return not (await cluster.client.create(review | {"spec": {"token": first}}))["status"].get("authenticated")

        assert not await first_token_is_refused()
        await cluster.eventually(first_token_is_refused, timeout=900)
        await assert_reconciles(cluster, 1)
        assert (await cluster.get(running))["status"]["containerStatuses"][0]["restartCount"] == 0


GIT_SERVER = """
git init --quiet --initial-branch=main /tmp/shop && cd /tmp/shop
printf 'name: shop\\nruntime: python\\n' > Pulumi.yaml
printf %s "$PROGRAM" > __main__.py
git add . && git -c user.name=test -c user.email=test@example.test commit --quiet --message first
exec python /app/git_server.py "$HOST_KEY" "$AUTHORIZED"
"""
# The second resource hangs in each new pod until it is told to go on.
PROGRAM = """
import importlib.util, pathlib, pulumi, time, uuid
from pulumi.dynamic import CreateResult, Resource, ResourceProvider

class Provider(ResourceProvider):
    def create(self, props):
        id = str(uuid.uuid4())
        pathlib.Path("/tmp", props["name"]).write_text(id)
        while props["name"] == "second" and not pathlib.Path("/tmp/go").exists():
            time.sleep(0.1)
        return CreateResult(id, props)

class Mark(Resource):
    pass

first = Mark(Provider(), "first", {"name": "first"})
Mark(Provider(), "second", {"name": "second"}, pulumi.ResourceOptions(depends_on=[first]))
pulumi.export("first", first.id)
pulumi.export("seesUpwell", bool(importlib.util.find_spec("upwell")))
"""


def server(name, script, port, **env):
    variables = [{"name": key, "value": value} for key, value in env.items()]
    ready = {"tcpSocket": {"port": port}, "periodSeconds": 1}
    return pod(name, container(script, image=IMAGE, env=variables, readinessProbe=ready)), service(name, port, port)


async def test_a_stack_from_ssh_runs_in_an_image_without_upwell_and_loses_no_state_with_its_pod(cluster):
    (host_key, host_public), (key, public) = git_server.new_key(), git_server.new_key()
    login = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
    minio = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), login.values(), strict=True))
    _, binding, _ = yaml.safe_load_all((EXAMPLES / "stack" / "git.yaml").read_text())
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}]
    git = server("git", GIT_SERVER, 2222, PROGRAM=PROGRAM, HOST_KEY=host_key, AUTHORIZED=public)
    s3 = server("s3", "mkdir -p /tmp/s3/state; exec minio server /tmp/s3", 9000, MINIO_UPDATE="off", **minio)
    for obj in (binding, *git, *s3):
        await cluster.apply(obj)
    env = login | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "PULUMI_CONFIG_PASSPHRASE": "change-me",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }
    git_host = f"git.{cluster.namespace}"
    spec = {
        "stack": "dev",
        "backend": "s3://state?endpoint=s3:9000&disableSSL=true&s3ForcePathStyle=true&region=us-east-1",
        "projectRepo": f"ssh://git@{git_host}:2222/tmp/shop",
        "branch": "main",
        "gitAuth": {
            "sshAuth": {"sshPrivateKey": literal(key), "knownHosts": literal(f"[{git_host}]:2222 {host_public}")}
        },
        "envRefs": {name: literal(value) for name, value in env.items()},
        "retryMaxBackoffDurationSeconds": 2,
    }
    stack = {"apiVersion": "stack.upwell.dev/v1alpha1", "kind": "Stack", "metadata": {"name": "shop"}, "spec": spec}

    async def in_workspace(script):
        done = await cluster.kubectl("exec", "shop-workspace-0", "-c", "pulumi", "--", "sh", "-ec", script)
        return done.returncode == 0 and (done.stdout or True)

    async with installed(cluster, "stack", "--replicas=1", f"--workspace-image={PULUMI_IMAGE}"):
        await cluster.apply(stack)
        first = await cluster.eventually(lambda: in_workspace("test -e /tmp/second; cat /tmp/first"), timeout=300)
        assert await in_workspace("! command -v upwell")
        handshake = "import ssl; print(ssl.get_server_certificate(('127.0.0.1', 50051)))"
        assert "BEGIN CERTIFICATE" in await in_workspace(f'python -c "{handshake}"')
        assert "::first" in (await cluster.kubectl("logs", "shop-workspace-0", "-c", "pulumi")).stdout

        (running,) = await cluster.client.list("stack.upwell.dev/v1alpha1/Update", namespace=cluster.namespace)
        await cluster.kubectl("delete", "pod", "shop-workspace-0", "--grace-period=1")
        await cluster.until(running, lambda now: "agent ended" in now["status"].get("message", ""), timeout=300)
        await cluster.until(stack, root_cause="StackLocked", timeout=300)
        assert await in_workspace("touch /tmp/go; pulumi cancel --yes --stack=organization/shop/dev")
        deployed = await cluster.until(stack, ready=True, timeout=300)
        assert deployed["status"]["outputs"] == {"first": first, "seesUpwell": False}


async def test_the_extension_operator_installs_the_example_under_its_printed_rules(cluster):
    catalog, extension = (
        yaml.safe_load((EXAMPLES / f"extension/{name}.yaml").read_text()) for name in ("catalog", "extension")
    )
    extension["spec"]["namespace"] = cluster.namespace
    async with installed(cluster, "extension", "--replicas=1", "--content-root=/app/content"):
        await cluster.apply(catalog)
        await cluster.until(await cluster.apply(extension), ready=True, timeout=180)
        assert (await cluster.kubectl("logs", "deployment/greeter")).stdout == "greeter 1.0.0\n"
        await cluster.delete(extension)
        await cluster.until_gone(extension, timeout=120)
