"""Files from layers, folders and a real registry."""

import base64
import gzip
import io
import json
import os
import ssl
import tarfile

import pytest
from aiohttp.test_utils import TestServer

from tests.content.files import tar, write
from tests.content.registry import Front
from upwell import Failure
from upwell.certificates import Authority
from upwell.content import ImageReference, RegistryOptions, pull_image, read_folder, resolve_image
from upwell.content.credentials import login_for
from upwell.content.layers import Stack, zstd
from upwell.content.reference import api_host, locations

MIB = 2**20


def stacked(*layers):
    stack = Stack("the-image", lambda _: True, MIB)
    for number, layer in enumerate(layers):
        stack.add(str(number), io.BytesIO(layer))
    return stack.files


def test_later_layers_replace_and_white_out_only_what_is_below_them():
    below = tar({"./a": b"1", "/b": b"1", "gone/x": b"1", "gone-not": b"1", "emptied/x": b"1", "linked": b"1"})
    above = {"a": b"2", ".wh.b": b"", ".wh.gone": b"", "emptied/y": b"2", "emptied/.wh..wh..opq": b""}
    above |= {"linked": (tarfile.SYMTYPE, "a"), "twin": (tarfile.LNKTYPE, "a")}
    assert stacked(below, gzip.compress(tar(above))) == {"a": b"2", "gone-not": b"1", "emptied/y": b"2", "twin": b"2"}


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (tar({"../x": b""}), "'../x' in the layer 0 of the-image is outside"),
        (tar({"/a/../../x": b""}), "is outside"),
        (tar({"x": (tarfile.LNKTYPE, "../y")}), "is outside"),
        (gzip.compress(tar({"big": bytes(2 * MIB)})), "'big' in the layer 0 of the-image takes the content past"),
        (gzip.compress(tar({"n" * 2 * MIB: b""})), "limit of 1 MiB"),
        (tar({"a": bytes(MIB // 2), "b": (tarfile.LNKTYPE, "a"), "c": (tarfile.LNKTYPE, "a")}), "'b' in the layer"),
        (gzip.compress(tar({"cut": os.urandom(20_000)}))[:10_000], "not a tar"),
        (b"\x28\xb5\x2f\xfd zstd" * 100, "not a tar"),
        (zstd.compress(tar({"big": bytes(2 * MIB)})), "limit of 1 MiB"),
    ],
    ids=["parent", "dots", "link", "bomb", "header bomb", "link bomb", "cut off", "damaged zstd", "zstd bomb"],
)
def test_a_bad_layer_is_refused_by_name(layer, words):
    with pytest.raises(Failure, match=words):
        stacked(layer)


def test_links_are_followed_inside_the_content_root_as_in_a_mounted_config_map(tmp_path):
    write(tmp_path, {"c/..2026/a.yaml": b"1", "shared/b.yaml": b"2"})
    for link, target in {"..data": "..2026", "a.yaml": "..data/a.yaml", "more": "../shared", "loop": "."}.items():
        (tmp_path / "c" / link).symlink_to(target)
    os.mkfifo(tmp_path / "c" / "pipe.yaml")
    assert read_folder(tmp_path, "c", max_mib=1) == {"a.yaml": b"1", "more/b.yaml": b"2"}


@pytest.mark.parametrize(
    ("path", "reason", "words"),
    [
        ("../outside", "InvalidReference", "leads out of the content root"),
        ("{outside}", "InvalidReference", "leads out of the content root"),
        ("linked", "InvalidReference", "'linked/x.yaml' leads out"),
        ("a\0b", "InvalidReference", "not a path"),
        ("missing", "SourceUnavailable", "cannot read 'missing' under the content root: No such file"),
        ("broken", "SourceUnavailable", "No such file"),
        ("big", "SourceUnavailable", "'big/x.yaml' takes the content past"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, path, reason, words):
    write(
        tmp_path, {"outside/x.yaml": b"", "root/big/x.yaml": bytes(MIB + 1), "root/linked/a": b"", "root/broken/a": b""}
    )
    (tmp_path / "root/linked/x.yaml").symlink_to(tmp_path / "outside/x.yaml")
    (tmp_path / "root/broken/x.yaml").symlink_to("nothing")
    with pytest.raises(Failure, match=words) as failed:
        read_folder(tmp_path / "root", path.format(outside=tmp_path / "outside"), max_mib=1)
    assert (failed.value.reason, failed.value.terminal) == (reason, reason == "InvalidReference")


@pytest.mark.parametrize(
    "text",
    [
        "widget:v1",
        "team/widget:v1",
        "r.example/widget",
        "r.example/Widget:v1",
        "r.example/../x:v1",
        "r.example:99999/x:v1",
        "https://r.example/x:v1",
        "me@r.example/x:v1",
        "r.example/x@sha256:short",
        "r.example/x:v1\n",
    ],
)
def test_a_reference_needs_a_registry_and_a_tag_or_digest(text):
    with pytest.raises(Failure) as failed:
        ImageReference.parse(text)
    assert (failed.value.reason, failed.value.terminal) == ("InvalidReference", True)


@pytest.mark.parametrize("name", ["docker.io/busybox", "docker.io/library/busybox", "index.docker.io/busybox"])
def test_docker_hub_is_known_by_all_its_names_and_by_the_key_that_docker_login_writes(name, tmp_path):
    image = ImageReference.parse(f"{name}:1")
    assert (api_host(image), image.repository) == ("registry-1.docker.io", "library/busybox")
    file = tmp_path / "config.json"
    file.write_text(json.dumps({"auths": {"https://index.docker.io/v1/": {"auth": "bWU6\ncHc="}}}))
    assert login_for(image, file).basic == "Basic bWU6cHc="
    assert not login_for(ImageReference.parse("docker.io.example/busybox:1"), file)


def test_mirrors_come_first_by_their_longest_prefix():
    mirrors = ["r.example=a.example", "r.example/team=b.example/copy/", "r.example/te=c.example"]
    found = locations(ImageReference.parse("r.example/team/x:v1"), mirrors)
    assert list(map(str, found)) == ["b.example/copy/x:v1", "a.example/team/x:v1", "r.example/team/x:v1"]
    with pytest.raises(ValueError, match="is not PREFIX=MIRROR"):
        RegistryOptions(registry_mirror=["r.example=https://a.example"])


async def pull(host, name, **flags):
    image, options = ImageReference.parse(f"{host}/{name}"), RegistryOptions(**{"plain_http": [host]} | flags)
    return await resolve_image(image, options), await pull_image(image, options)


async def test_docker_and_oci_images_and_indexes_are_pulled(registry, front):
    images = {}
    for arch, oci in (("arm64", False), ("amd64", True)):
        pushed = await registry.push(
            f"image:{arch}", tar({"arch": arch.encode(), "x": b""}), tar({".wh.x": b""}), oci=oci
        )
        assert await pull(front.host, f"image:{arch}") == (pushed.partition("@")[2], {"arch": arch.encode()})
        images[arch] = await registry.crane("mutate", pushed, "--set-platform", f"linux/{arch}")
    await registry.crane("index", "append", "-m", images["arm64"], "-t", f"{registry.host}/image:one")
    await registry.crane(
        "index", "append", "-m", images["arm64"], "-m", images["amd64"], "-t", f"{registry.host}/image:two"
    )
    assert (await pull(front.host, "image:one"))[1] == {"arch": b"arm64"}
    assert (await pull(front.host, "image:two"))[1] == {"arch": b"amd64"}


async def test_zstd_layers_are_read_in_all_their_frames(registry):
    layer = tar({"etc/a": b"1", "etc/b": b"2", "other": b""})
    pushed = await registry.push("image:v1", zstd.compress(layer[:700]) + zstd.compress(layer[700:]), oci=True)
    files = await pull_image(ImageReference.parse(pushed), RegistryOptions(plain_http=[registry.host]), folder="etc")
    assert files == {"a": b"1", "b": b"2"}


async def test_a_mirror_serves_what_it_has_and_the_registry_the_rest(registry, front):
    await registry.push("copy/a:v1", tar({"from": b"mirror"}))
    await registry.push("team/b:v1", tar({"from": b"source"}))
    flags = {"plain_http": [front.host, registry.host], "registry_mirror": [f"{front.host}/team={registry.host}/copy"]}
    assert ((await pull(front.host, "team/a:v1", **flags))[1], front.paths) == ({"from": b"mirror"}, [])
    assert (await pull(front.host, "team/b:v1", **flags))[1] == {"from": b"source"}
    with pytest.raises(Failure, match=r"copy/c:v1: .*HTTP 404.*team/c:v1: .*HTTP 404"):
        await pull(front.host, "team/c:v1", **flags)


async def test_a_registry_with_tls_is_trusted_only_under_a_known_authority(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    await registry.push("image:v1", tar({"a": b"1"}))
    authority = Authority.create("registries")
    pair = authority.issue("registry", hosts=["127.0.0.1"])
    write(tmp_path, {"server.pem": pair.certificate + pair.key, "ca.pem": authority.pair.certificate, "junk": b"?"})
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    server = TestServer(Front(registry).app, host="127.0.0.1")
    await server.start_server(ssl=context)
    async with server:
        host = f"127.0.0.1:{server.port}"
        assert (await pull(host, "image:v1", plain_http=[], registry_ca_file=tmp_path / "ca.pem"))[1] == {"a": b"1"}
        with pytest.raises(Failure, match=r"is not trusted .* --registry-ca-file"):
            await pull(host, "image:v1", plain_http=[])
        with pytest.raises(Failure, match="cannot read PEM certificates from"):
            await pull(host, "image:v1", plain_http=[], registry_ca_file=tmp_path / "junk")


@pytest.mark.parametrize(
    "entry",
    [{"auth": "bWU6", "identitytoken": "refresh"}, {"registrytoken": Front.TOKEN}],
    ids=lambda each: [*each][-1],
)
async def test_tokens_stand_in_for_a_password(registry, front, tmp_path, entry):
    await registry.push("image:v1", tar({"a": b"1"}))
    front.challenge, front.login = "Bearer", "refresh"
    (tmp_path / "auth.json").write_text(json.dumps({"auths": {front.host: entry}}))
    assert (await pull(front.host, "image:v1", registry_auth_file=tmp_path / "auth.json"))[1] == {"a": b"1"}


@pytest.mark.parametrize("challenge", ["Basic", "Bearer"])
async def test_a_challenge_is_answered_with_the_closest_login(registry, front, tmp_path, challenge):
    await registry.push("team/image:v1", tar({"a": b"1"}))
    auth = base64.b64encode(b"me:right").decode()
    front.challenge, front.login = challenge, f"Basic {auth}"
    with pytest.raises(Failure, match=f"HTTP 401.*add credentials for {front.host} in --registry-auth-file"):
        await pull(front.host, "team/image:v1")

    file, wrong = tmp_path / "auth.json", {"username": "me", "password": "wrong"}
    file.write_text(json.dumps({"auths": {f"http://{front.host}/v1/": wrong, f"{front.host}/te": {"auth": auth}}}))
    with pytest.raises(Failure, match=r"HTTP 401.*check the credentials"):
        await pull(front.host, "team/image:v1", registry_auth_file=file)
    file.write_text(json.dumps({"auths": {front.host: wrong, f"{front.host}/team": {"auth": auth}}}))
    assert (await pull(front.host, "team/image:v1", registry_auth_file=file))[1] == {"a": b"1"}

    file.write_text('{"auths": hunter2')
    with pytest.raises(Failure, match="is not a Docker config") as failed:
        await pull(front.host, "team/image:v1", registry_auth_file=file)
    assert "hunter2" not in failed.value.message


async def test_a_pull_that_fails_says_why(registry, front, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    await registry.push("big:v1", tar({"a": os.urandom(2 * MIB)}))
    with pytest.raises(Failure, match=r"the layer sha256:\w+ of .*/big:v1 takes the content past the limit of 1 MiB"):
        await pull(front.host, "big:v1", max_content_mib=1)
    with pytest.raises(Failure, match="the manifest v2: HTTP 404"):
        await pull(registry.host, "big:v2")
    with pytest.raises(Failure, match=f"pass --plain-http {registry.host}"):
        await pull(registry.host, "big:v1", plain_http=[])
    front.answers_with = "v1"
    with pytest.raises(Failure, match=r"the manifest sha256:0+ does not match its digest"):
        await pull(front.host, f"big@sha256:{'0' * 64}")
