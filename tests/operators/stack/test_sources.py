"""git over SSH, and Flux. The test plays source-controller: it writes the status, and serves the archive."""

import asyncio
import hashlib
import io
import os
import tarfile

import pytest
from aiohttp import web

from tests.operators.stack import git_server
from tests.operators.stack.cloud import serving
from tests.operators.stack.rig import EXPORTS_ONE, Repository
from upwell.manifests.rbac import rbac_rules
from upwell.operators.stack import git, operator
from upwell.operators.stack.agent import archives

ENV = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
FLUX = "source.toolkit.fluxcd.io"
PROJECT = "name: app\nruntime: python\n"


@pytest.mark.slow
async def test_ssh_takes_only_a_known_host_and_says_what_is_wrong_with_a_key(tmp_path):
    repository, large = Repository(tmp_path / "repo"), os.urandom(2_000_000).hex()
    commit = repository.commit({"large": large})
    (host, host_public), (other, other_public) = git_server.new_key(), git_server.new_key()
    key, public = git_server.new_key("open sesame")
    async with git_server.listen("127.0.0.1", 0, host, public) as server:
        url, where = f"ssh://git@127.0.0.1:{server.get_port()}{repository.path}", f"[127.0.0.1]:{server.get_port()}"
        good = {"ssh_key": key.strip(), "password": "open sesame\n", "known_hosts": f"{where} {host_public}"}
        (tmp_path / "out").mkdir()
        await git.check_out(git.Remote(url, **good), commit, tmp_path / "out", shallow=True, env=ENV)
        assert (tmp_path / "out" / "large").read_text() == large
        concatenated = f"\ufeff# ours\r\n\ufeff{where} {host_public.strip()}\r\n"  # Two files that Notepad saved.
        assert await git.head_of(git.Remote(url, **good | {"known_hosts": concatenated}), "main", env=ENV) == commit

        for change, words in [
            ({"known_hosts": f"{where} {other_public}"}, "shows the host key ssh-ed25519 SHA256:.* not known for it"),
            ({"known_hosts": ""}, "add it to gitAuth.sshAuth.knownHosts"),
            ({"password": ""}, "sshPrivateKey cannot be read"),
            ({"ssh_key": other, "password": ""}, "refused the key"),
            ({"ssh_key": ""}, "needs gitAuth.sshAuth"),
        ]:
            with pytest.raises(git.GitError, match=words):
                await git.head_of(git.Remote(url, **good | change), "main", env=ENV)


def archive_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(text)
            archive.addfile(header, io.BytesIO(text.encode()))
    return packed.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def answering(data):
    async def answer(request):
        return web.Response(body=data)

    return serving(answer)


@pytest.mark.parametrize(
    ("data", "claimed", "words"),
    [
        (archive_of({"a": "1"}), digest(b""), "has the digest"),
        (archive_of({"a": "1"}), "md5:0", "is not one of"),
        (archive_of({"../a": "1"}), None, "outside"),
        (archive_of({"a": "1" * 9000}), None, "unpacks to more than"),
        (b"<html>", None, "cannot be unpacked"),
    ],
    ids=["altered", "md5", "outside", "large", "no archive"],
)
async def test_a_bad_archive_leaves_no_file(tmp_path, monkeypatch, data, claimed, words):
    monkeypatch.setattr(archives, "MAX_BYTES", 4096)
    (tmp_path / "source").mkdir()
    async with answering(data) as url:
        with pytest.raises(archives.ArchiveError, match=words):
            await asyncio.to_thread(archives.unpack, url, claimed or digest(data), tmp_path / "source")
    assert [path.name for path in tmp_path.rglob("*")] == ["source"]


def flux_crd():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": "OCIRepository", "plural": "ocirepositories"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"ocirepositories.{FLUX}"},
        "spec": {"group": FLUX, "scope": "Namespaced", "names": names, "versions": [version]},
    }


@pytest.mark.soak
async def test_a_flux_source_is_followed_and_its_failure_rises(cluster, rig):
    await rig.start(kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    ref = {"apiVersion": f"{FLUX}/v1", "kind": "OCIRepository", "name": "infra"}
    stack = await rig.stack(programRef=None, fluxSource={"sourceRef": ref, "dir": "app/"})
    assert "install Flux" in (await rig.stalled(stack, "SourceUnavailable")).status.message

    await cluster.until(await cluster.apply(flux_crd()), ready=True)
    source = await cluster.apply({"apiVersion": ref["apiVersion"], "kind": ref["kind"], "metadata": {"name": "infra"}})

    async def report(ready, reason, **status):
        condition = {"type": "Ready", "status": ready, "reason": reason, "message": f"it says {reason}"}
        await cluster.patch(source, {"status": {"conditions": [condition], **status}}, "status")

    before = None
    for number in (1, 2):
        data = archive_of({"app/Pulumi.yaml": PROJECT, "app/__main__.py": EXPORTS_ONE.replace("1", str(number))})
        async with answering(data) as url:
            await report("True", "Succeeded", artifact={"url": url, "digest": digest(data), "revision": f"v{number}"})
            before = await rig.after_a_run(stack, before=before)
        status = before.status
        assert (status.last_update.last_successful_commit, status.outputs) == (
            f"v{number}",
            {"availableReplicas": number},
        )

    await report("False", "AuthenticationFailed")
    assert (await rig.until(stack, root_cause="AuthenticationFailed")).status.message == "it says AuthenticationFailed"
    await report("True", "Succeeded")
    assert (await rig.until(stack, ready=True)).status.last_update == status.last_update
