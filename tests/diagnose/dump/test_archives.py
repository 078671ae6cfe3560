"""Dumps as their tools pack them, with their logs."""

import gzip
import io
import json
import lzma
import os
import tarfile
import zipfile

import pytest
import yaml

from tests.diagnose.objects import pod
from upwell.diagnose.sources.dump import archives, read_dump
from upwell.diagnose.sources.dump.logs import TAIL_BYTES, LogKey
from upwell.errors import SetupError

POD = pod("web", "crashing")
FILES = {"dump/pods.json": json.dumps(POD), "dump/version.json": '{"major": 1}', "dump/notes.yaml": "a: b: c"}
CURRENT, PREVIOUS = LogKey("shop", "web", "app", False), LogKey("shop", "web", "app", True)


def tar(files, compression="gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data := content.encode())
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def marked(container, text):
    where = f"logs for container {container} of pod shop/web ====\n"
    return f"==== START {where}{text}==== END {where}"


PACKERS = {
    "tar": lambda files: tar(files, ""),
    "tar.gz": tar,
    "tar.xz": lambda files: tar(files, "xz"),
    "tar.bz2": lambda files: tar(files, "bz2"),
    "zip": zipped,
    "windows zip": lambda files: zipped({name.replace("/", "\\"): text for name, text in files.items()}),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        """Read bytes as one file, and a dict as a folder."""
        for name, text in content.items() if isinstance(content, dict) else ():
            (tmp_path / "saved" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "saved" / name).write_text(text)
        if isinstance(content, bytes):
            (tmp_path / "saved").write_bytes(content)
        return read_dump([str(tmp_path / "saved")])

    return read


@pytest.mark.parametrize("pack", [dict, *PACKERS.values()], ids=["folder", *PACKERS])
def test_objects_and_logs_are_read_and_other_files_are_passed_over_in_silence(read, pack):
    dump = read(pack(FILES | {"dump/cluster-resources/pods/logs/shop/web/app.log": "now"}))
    assert (dump.objects, dump.problems, dump.logs.get(CURRENT)) == ([POD], [], "now")


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_lone_file_may_be_compressed(read, compress):
    assert read(compress(yaml.safe_dump(POD).encode())).objects == [POD]


def test_an_archive_is_read_from_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, zipped(FILES))
    os.close(writing)
    assert read_dump([f"/dev/fd/{reading}"]).objects == [POD]
    os.close(reading)


@pytest.mark.parametrize("pack", [dict, tar], ids=["folder", "archive"])
@pytest.mark.parametrize(
    ("path", "text", "key"),
    [
        ("cluster-resources/pods/logs/shop/web/app-previous.log", "died", PREVIOUS),
        ("image/namespaces/shop/pods/web/app/app/logs/previous.log", "died", PREVIOUS),
        ("image/namespaces/shop/pods/web/app/app/logs/current.log", "died", CURRENT),
        ("shop/web/logs.txt", marked("init", "a\n") + marked("app", "died") + marked("proxy", "b\n"), CURRENT),
        ("shop/web/logs.txt", "died", CURRENT),
    ],
)
def test_a_log_is_found_where_its_tool_saves_it(read, pack, path, text, key):
    logs = read(pack(FILES | {path: text})).logs
    assert (logs.get(key), logs.get(key._replace(previous=not key.previous))) == ("died", None)


def test_the_logs_in_one_stream_are_kept_and_their_brackets_are_not_json(read):
    dump = read(f"{json.dumps(POD, indent=4)}\n{marked('app', '[' * 500 + ' died')}".encode())
    assert dump.objects == [POD]
    assert dump.logs.get(CURRENT).endswith("[ died")


@pytest.mark.parametrize("pack", [dict, zipped], ids=["folder", "archive"])
@pytest.mark.parametrize("path", ["pods/logs/shop/web/app.log", "shop/web/logs.txt"])
def test_of_a_huge_log_only_the_end_is_kept(read, pack, path):
    text = ("x" * 99 + "\n") * 500_000 + "died\n"
    text = marked("app", text) + marked("proxy", "b\n") if path.endswith("txt") else text
    log = read(pack(FILES | {path: text})).logs.get(CURRENT)
    assert len(log) <= TAIL_BYTES
    assert {*log.splitlines()} == {"x" * 99, "died"}


def test_a_log_that_is_a_link_is_not_followed(read, tmp_path):
    (tmp_path / "private").write_text("mine")
    (tmp_path / "saved/shop/web").mkdir(parents=True)
    (tmp_path / "saved/shop/web/logs.txt").symlink_to(tmp_path / "private")
    assert read(FILES).logs.get(CURRENT) is None


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("name", ["../other.json", "dump/../../other.json", "/other.json"])
def test_a_path_that_leaves_the_archive_is_left_out(read, pack, name, tmp_path):
    dump = read(pack(FILES | {name: json.dumps(pod("other", "ready"))}))
    assert dump.objects == [POD]
    assert [problem.message for problem in dump.problems] == [f"{name!r} leaves the archive, and was left out"]


@pytest.mark.parametrize("pack", [tar, zipped, lambda files: gzip.compress("".join(files.values()).encode())])
@pytest.mark.parametrize("name", ["bomb.yaml", "pods/logs/shop/web/app.log"])
def test_a_bomb_is_refused(read, pack, name, monkeypatch):
    monkeypatch.setattr(archives, "FREE_BYTES", 2**20)
    with pytest.raises(SetupError, match=r"unpacks to more than 1 MiB.*unpack it"):
        read(pack({name: " " * 2**22}))


def test_objects_have_a_lower_limit_than_logs(read, monkeypatch):
    monkeypatch.setattr(archives, "FREE_OBJECT_BYTES", 2**20)
    with pytest.raises(SetupError, match="unpacks to more than 1 MiB"):
        read(tar({"bomb.yaml": " " * 2**22}))


def test_a_file_that_claims_a_terabyte_is_refused_by_its_header(read):
    entry = tarfile.TarInfo("core")
    entry.size = 2**40
    with pytest.raises(SetupError, match="unpacks to more than 256 MiB"):
        read(gzip.compress(entry.tobuf(tarfile.GNU_FORMAT)))


def test_too_many_files_are_refused(read, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 2)
    with pytest.raises(SetupError, match="more than 2 entries"):
        read(tar(FILES))


@pytest.mark.parametrize("compression", ["", "gz", "xz"])
def test_an_archive_that_is_cut_short_gives_what_it_has_and_says_so(read, compression):
    dump = read(tar(FILES | {"rest.json": os.urandom(2**18).hex()}, compression)[:-100_000])
    assert dump.objects == [POD]
    assert ["cannot be read to its end" in problem.message for problem in dump.problems] == [True]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"\x28\xb5\x2f\xfd", "zstd -dc"),
        (b"PK\x03\x04", "cannot be read to its end"),
        (zipped({"bundle.tar.gz": "x"}), "bundle.tar.gz: an archive is read only if it is given with -f"),
        ({"pod.yaml": "Name:   web\nNamespace:  shop\n"}, "kubectl describe"),
    ],
    ids=["zstd", "damaged", "nested", "describe"],
)
def test_what_holds_no_objects_is_refused_with_what_to_do(read, content, says):
    with pytest.raises(SetupError, match=says):
        read(content)


def test_describe_text_beside_objects_gets_one_line(read):
    text = "".join(f"$ kubectl describe pod\nName:   web{number}\nNamespace:  shop\n" for number in range(5))
    assert len(read(f"{text}{yaml.safe_dump(POD)}".encode()).problems) == 1


def test_a_broken_file_of_objects_in_a_folder_is_reported(read):
    assert len(read(FILES | {"web.yaml": "kind: Pod\nmetadata: a: b\n"}).problems) == 1


def test_a_masked_value_does_not_cost_its_object(read):
    (found,) = read(
        b"kind: Pod\nmetadata: {name: web}\nstatus:\n  podIP: ***HIDDEN***\n  ips:\n  - ***:80\nspec: {a*: 1, a*: 2}"
    ).objects
    assert found["status"] == {"podIP": "***HIDDEN***", "ips": ["***:80"]}


def test_items_without_a_kind_are_told_by_their_fields(read):
    items = [
        {"metadata": {"name": "a"}, "spec": {"containers": []}, "status": {"phase": "Running"}},
        {"metadata": {"name": "b"}, "spec": {"template": {}, "strategy": {}}},
        {"metadata": {"name": "c"}, "involvedObject": {}},
    ]
    for document in (items, {"kind": "List", "items": items}, {"metadata": {}, "items": items}):
        assert [obj["kind"] for obj in read(json.dumps(document).encode()).objects] == ["Pod", "Deployment", "Event"]


def test_the_fields_of_a_real_clusters_objects_tell_their_kinds(read, shared_data):
    objects = read_dump([str(shared_data / "kubelet/all.yaml"), str(shared_data / "kubelet/cluster-info")]).objects
    bare = [{key: value for key, value in obj.items() if key not in ("apiVersion", "kind")} for obj in objects]
    kinds = {obj["metadata"]["uid"]: obj["kind"] for obj in objects}
    found = {obj["metadata"]["uid"]: obj["kind"] for obj in read(json.dumps(bare).encode()).objects}
    assert found.items() <= kinds.items()
    assert {"Deployment", "Event", "Job", "Node", "Pod", "ReplicaSet"} <= {*found.values()}
