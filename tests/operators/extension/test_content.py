"""Files from layers, folders and a real registry."""

import base64
import gzip
import io
import json
import os
import tarfile

import pytest

from tests.operators.extension.content import tar, write
from upwell import Failure
from upwell.operators.extension import ExtensionOptions
from upwell.operators.extension.content.directory import digest_of_files, read_folder
from upwell.operators.extension.content.fetch import Fetcher, Format, Parsed
from upwell.operators.extension.content.layers import Stack
from upwell.operators.extension.content.reference import Reference

MIB = 2**20
ALL_FILES = Format(wanted=lambda _: True, folder_in_image=lambda _: "/", parse=dict)


def stacked(*layers):
    stack = Stack("the-image", ALL_FILES.wanted, MIB)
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
    ],
    ids=["parent", "dots", "link", "bomb", "header bomb", "link bomb", "cut off", "zstd"],
)
def test_a_bad_layer_is_refused_by_name(layer, words):
    with pytest.raises(Failure, match=words):
        stacked(layer)


def test_links_are_followed_inside_the_content_root_as_in_a_mounted_config_map(tmp_path):
    write(tmp_path, {"c/..2026/a.yaml": b"1", "shared/b.yaml": b"2"})
    for link, target in {"..data": "..2026", "a.yaml": "..data/a.yaml", "more": "../shared", "loop": "."}.items():
        (tmp_path / "c" / link).symlink_to(target)
    os.mkfifo(tmp_path / "c" / "pipe.yaml")
    assert read_folder(tmp_path, "c", ALL_FILES.wanted, MIB) == {"a.yaml": b"1", "more/b.yaml": b"2"}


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
        read_folder(tmp_path / "root", path.format(outside=tmp_path / "outside"), ALL_FILES.wanted, MIB)
    assert (failed.value.reason, failed.value.terminal) == (reason, reason == "InvalidReference")


def test_without_a_content_root_no_folder_is_read():
    with pytest.raises(Failure, match="without --content-root"):
        read_folder(None, ".", ALL_FILES.wanted, MIB)


def test_the_digest_of_a_folder_tells_paths_from_bytes():
    assert len({digest_of_files(files) for files in ({"a": b"bc"}, {"ab": b"c"}, {"a": b"b", "c": b""})}) == 3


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
        Reference.parse(text)
    assert (failed.value.reason, failed.value.terminal) == ("InvalidReference", True)


async def pull(host, name, parsed=None, **flags):
    fetcher = Fetcher(ExtensionOptions(**{"plain_http": [host]} | flags))
    return await fetcher.image(Reference.parse(f"{host}/{name}"), parsed or Parsed(ALL_FILES, size=1))


async def test_docker_and_oci_images_and_indexes_are_pulled_and_each_digest_only_once(registry, front):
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

    parsed = Parsed(ALL_FILES, size=1)
    digest, files = await pull(front.host, "image:two", parsed)
    assert files == {"arch": b"amd64"}
    front.paths.clear()
    assert await pull(front.host, f"image@{digest}", parsed) == (digest, files)
    assert front.paths == []
    await pull(front.host, "image:two", parsed)
    assert not [path for path in front.paths if "/blobs/" in path]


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
