import base64
import gzip
import ssl
import subprocess
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.node.images import add_layer, busybox_image, of_several_platforms
from tests.node.manifests import IMAGE, container, pod, service
from upwell import ApiError, Client, SetupError, load_config
from upwell.certificates import Authority
from upwell.local import Process, program, reserve_port, wait_until_listening

pytestmark = pytest.mark.real_node


def has_succeeded(live):
    return live["status"]["phase"] == "Succeeded"


async def output_of(cluster, name, script, **fields):
    """Run a script in a pod to its end, and return its log."""
    spec = {"volumes": fields.pop("volumes", []), "restartPolicy": "Never"}
    await cluster.until(await cluster.apply(pod(name, container(script, **fields), **spec)), has_succeeded)
    return (await cluster.kubectl("logs", name)).stdout


async def test_a_pod_reaches_another_by_the_name_of_its_service(cluster):
    await cluster.apply(pod("web", container()))
    await cluster.apply(service("web"))
    fetch = "until timeout 2 wget -qO- http://web; do sleep 0.2; done"
    assert (await output_of(cluster, "client", fetch)).endswith("ok\n")
    assert (await cluster.kubectl("exec", "web", "--", "hostname")).stdout == "web\n"


async def test_a_container_can_delete_a_folder_of_its_image_and_make_it_anew(cluster, tmp_path):
    (archive := tmp_path / "image.tar").write_bytes(await busybox_image(cluster, "upwell.test/layers:1"))
    (tmp_path / "kept" / "old").mkdir(parents=True)
    (tmp_path / "empty").touch()
    add_layer(archive, "upwell.test/layers:1", {"data/first": tmp_path / "kept", "data/second": tmp_path / "kept"})
    add_layer(archive, "upwell.test/layers:1", {"data/.wh.first": tmp_path / "empty"})
    await cluster.plane.load_image(archive)
    script = "rm -r /data/second && mkdir /data/second && find /data"
    assert await output_of(cluster, "tidy", script, image="upwell.test/layers:1") == "/data\n/data/second\n"


async def test_a_claim_binds_keeps_its_data_for_the_next_pod_and_takes_its_volume_with_it(cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}
    await cluster.apply(claim)
    mounted = {
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"runAsUser": 1000},
    }
    await output_of(cluster, "writer", "echo kept > /data/file", **mounted)
    assert await output_of(cluster, "reader", "cat /data/file", **mounted) == "kept\n"

    volume = await cluster.client.get("v1/PersistentVolume", (await cluster.get(claim))["spec"]["volumeName"])
    await cluster.kubectl("delete", "pod/writer", "pod/reader", "pvc/data")
    await cluster.until_gone(volume)


@pytest.fixture
async def archive(cluster, tmp_path):
    """A compressed archive of the image `example.test/team/tool:1`."""
    (tmp_path / "tool.tar").write_bytes(await busybox_image(cluster, "example.test/team/tool:1", ["sh", "ls"]))
    (tmp_path / "tool.tar.gz").write_bytes(gzip.compress((tmp_path / "tool.tar").read_bytes(), 1))
    return tmp_path / "tool.tar.gz"


async def test_an_image_is_not_found_until_its_archive_is_loaded(cluster, archive):
    early = await cluster.apply(pod("early", container(image="example.test/team/tool:1")))
    await cluster.until(early, lambda now: "not found" in str(now["status"]["containerStatuses"][0]["state"]))

    assert await cluster.plane.load_image(archive) == ["example.test/team/tool:1"]
    for policy in ("Always", "Never"):
        listed = await output_of(
            cluster, policy.lower(), "ls /bin", image="example.test/team/tool:1", imagePullPolicy=policy
        )
        assert listed.split() == ["busybox", "ls", "sh"]


async def test_a_tag_moves_to_an_archive_that_holds_only_one_of_its_platforms(cluster, tmp_path):
    name = "example.test/moved:1"
    (tmp_path / "old").write_bytes(await busybox_image(cluster, name, ["sh"]))
    (tmp_path / "new").write_bytes(of_several_platforms(await busybox_image(cluster, name, ["sh", "ls"]), name))

    assert [await cluster.plane.load_image(tmp_path / each) for each in ("old", "new")] == [[name], [name]]

    assert (await output_of(cluster, "moved", "ls /bin", image=name)).split() == ["busybox", "ls", "sh"]


async def test_an_image_is_loaded_from_a_registry_by_its_tag_or_digest(cluster, archive, tmp_path):
    crane = await program("crane")
    with reserve_port() as port:
        registry = Process.start([crane, "registry", "serve", f"--address=127.0.0.1:{port}"], log=tmp_path / "log")
        try:
            await wait_until_listening(registry, port)
            tagged = f"127.0.0.1:{port}/tool:2"
            push = [crane, "push", archive.with_suffix(""), tagged]
            pinned = subprocess.run(push, capture_output=True, text=True, check=True).stdout.strip()  # noqa: ASYNC221
            assert [await cluster.plane.load_image(name) for name in (tagged, pinned)] == [[tagged], [pinned]]
            with pytest.raises(SetupError, match=r"it is no file, and cannot be pulled .*(NAME|MANIFEST)_UNKNOWN"):
                await cluster.plane.load_image(f"127.0.0.1:{port}/absent:1")
        finally:
            await registry.stop(grace=0)
    for name, image in {"tagged": tagged, "pinned": pinned}.items():
        assert await output_of(cluster, name, "echo ran", image=image, imagePullPolicy="Always") == "ran\n"


async def test_what_is_no_image_archive_is_refused_with_the_cause(cluster, archive, tmp_path):
    (tmp_path / "text").write_text("FROM scratch\n")
    (tmp_path / "cut").write_bytes(archive.read_bytes()[:100_000])
    subprocess.run(["tar", "-cf", "other", "text"], cwd=tmp_path, check=True)  # noqa: ASYNC221
    causes = {"text": "not a whole tar", "cut": "not a whole tar", "other": "not an image", "absent": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(SetupError, match=f"cannot load '.*{name}': .*{cause}"):
            await cluster.plane.load_image(tmp_path / name)
    for mistyped in ("localhost/shop.tar", "localhost/shop.tar.gz", "./shop"):
        with pytest.raises(SetupError, match=r"cannot load '.*': No such file"):
            await cluster.plane.load_image(mistyped)


async def test_the_api_server_calls_a_loopback_port_only_once_it_is_allowed(cluster, tmp_path):
    async def refuse(request):
        review = await request.json()
        response = {"uid": review["request"]["uid"], "allowed": False, "status": {"message": "heard from outside"}}
        return web.json_response({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})

    authority = Authority.create("test")
    pair = authority.issue("hook", hosts=["127.0.0.1"])
    (tmp_path / "pair").write_bytes(pair.certificate + pair.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "pair")
    app = web.Application()
    app.router.add_post("/", refuse)

    server = TestServer(app)
    await server.start_server(ssl=tls)

    async def is_refused_with(text):
        try:
            await cluster.client.create(service("web"), dry_run=True)
        except ApiError as error:
            return text in str(error)

    bundle = base64.b64encode(authority.pair.certificate).decode()
    hook = {
        "name": "refuse.upwell.test",
        "clientConfig": {"url": f"https://127.0.0.1:{server.port}/", "caBundle": bundle},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    configuration = await cluster.apply(kind | {"metadata": {"name": cluster.namespace}, "webhooks": [hook]})
    try:
        await cluster.eventually(lambda: is_refused_with("connection refused"))
        cluster.plane.allow_port(server.port)
        assert await is_refused_with("heard from outside")
    finally:
        await cluster.delete(configuration)
        await server.close()


async def test_nothing_but_the_administrator_is_an_administrator(cluster):
    kubeconfigs = list((cluster.plane.folder / "node" / "keys").glob("*kubeconfig"))
    users = set()
    for kubeconfig in kubeconfigs:
        async with Client(replace(load_config(kubeconfig), server=cluster.plane.server)) as client:
            review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}
            users.add((await client.create(review))["status"]["userInfo"]["username"])
            with pytest.raises(ApiError, match="forbidden"):
                await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "theirs"}})
    assert {"system:node:node-1", "system:kube-controller-manager", "system:kube-scheduler"} < users
    assert len(users) == len(kubeconfigs)


async def test_requests_are_recorded_and_there_is_no_simulator(cluster):
    await cluster.apply(pod("web", container(image=IMAGE)))
    assert "pods" in {request.resource for request in await cluster.requests(user="admin")}
    with pytest.raises(SetupError, match="node is real"):
        cluster.node.crash(IMAGE)


async def test_pods_run_on_through_a_restart_of_the_api_server(cluster):
    await cluster.until(await cluster.apply(pod("web", container())), ready=True)
    await cluster.plane.restart_api_server()
    assert await output_of(cluster, "later", "echo ran") == "ran\n"
    assert (await cluster.get(pod("web")))["status"]["containerStatuses"][0]["restartCount"] == 0
