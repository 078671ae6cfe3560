import json
import re
import textwrap

import pytest
import yaml

from upwell.diagnose.sources.dump import read_dump
from upwell.documents import MAX_BYTES
from upwell.errors import SetupError

STATUS = {"phase": "Pending", "message": "café\n---\nWarning: kept\n$ kubectl get pods\n"}
PODS = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "status": STATUS} for name in "abc"]
LIST = {"apiVersion": "v1", "items": PODS, "kind": "List"}
YAML, JSON = yaml.safe_dump(json.loads(json.dumps(LIST)), allow_unicode=True), json.dumps(LIST, indent=4)
EACH = [yaml.safe_dump(pod) for pod in PODS]
TYPED = {"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": p["metadata"], "status": STATUS} for p in PODS]}
LOGS = '==== START logs for container x ====\n{"kind": "Pod", "metadata": {"name": "z"}}\n==== END logs for x ====\n'
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))

FORMS = {
    "yaml": YAML,
    "json": JSON,
    "documents": "---\n".join(EACH),
    "appended": "".join(EACH),
    "json lines": "\n".join(map(json.dumps, PODS)),
    "watch events": "\n".join(json.dumps({"type": "ADDED", "object": pod}) for pod in PODS),
    "twice": YAML + YAML,
    "cluster-info": json.dumps(TYPED, indent=4) + "\n" + LOGS,
    "flow style": "---\n" + yaml.safe_dump(LIST, default_flow_style=True),
    "warning inside": YAML.replace("kind: List", "Warning: v1 is deprecated\nkind: List"),
}
HABITS = {
    "clean": str.encode,
    "powershell": lambda text: f"PS C:\\> kubectl get pods\n{text}".replace("\n", "\r\n").encode("utf-16"),
    "no mark": lambda text: text.encode("utf-16-le"),
    "prompts": lambda text: f"me@box:~$ kubectl get pods -o yaml\n{text}\nme@box:~$ ".encode("utf-8-sig"),
    "fenced": lambda text: f"Here it is:\n```yaml\n{text}\n```\nAny ideas?\n".encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "quoted": lambda text: textwrap.indent(text, "> ").encode(),
    "ci log": lambda text: textwrap.indent(text, "2026-01-05T10:00:00.1234567Z ", lambda line: True).encode(),
    "tabs of 2": lambda text: with_tabs(text, 2),
    "tabs of 4": lambda text: with_tabs(text, 4),
    "coloured": lambda text: text.replace("kind", "\x1b[1;34mkind\x1b[0m").encode(),
}


def with_tabs(text, width):
    return re.sub(rf"(?m)^(?: {{{width}}})+", lambda run: "\t" * (len(run[0]) // width), text).encode()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "dump").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_dump([str(tmp_path / "dump")])

    return read


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_clean_files_objects(read, form, habit):
    dump = read(HABITS[habit](FORMS[form]))
    assert (dump.objects, dump.problems) == (PODS, [])


@pytest.mark.parametrize("form", FORMS)
def test_a_legacy_code_page_loses_only_the_letters_beyond_ascii(read, form):
    dump = read(FORMS[form].encode("cp1252"))
    assert (str(dump.objects).replace("\ufffd", "é"), dump.problems) == (str(read(FORMS[form]).objects), [])


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
def test_a_list_that_is_cut_short_keeps_its_whole_items_and_says_so(read, text):
    dump = read(text[: text.rindex("phase")])
    assert dump.objects == PODS[:2]
    assert len(dump.problems) == 1


def test_a_broken_document_is_named_by_its_line_and_the_rest_is_read(read):
    dump = read("kind: Pod\nmetadata: a: b\n---\n" + YAML)
    assert dump.objects == PODS
    assert [problem.line for problem in dump.problems] == [2]


def test_a_directory_is_read_to_any_depth_without_its_logs(tmp_path):
    (tmp_path / "default").mkdir()
    (tmp_path / "default" / "pods.json").write_text(json.dumps(TYPED))
    (tmp_path / "default" / "logs.txt").write_text(EACH[0].replace("name: a", "name: z"))
    assert read_dump([str(tmp_path)]).objects == PODS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no Kubernetes objects"),
        ("Name:   web\nNamespace:  shop\nLabels:  <none>\n", "kubectl get KIND web -n shop -o yaml"),
        ("NAME   READY   STATUS\nweb    0/1     Pending\n", "a table"),
        pytest.param(BOMB, "aliases expand", id="bomb"),
        pytest.param("kind: Pod\nspec: " + "{a: " * 10_000, "levels deep", id="deep YAML"),
        pytest.param("[" * 10_000 + "]" * 10_000, "levels deep", id="deep JSON"),
    ],
)
def test_what_is_no_dump_is_refused_with_the_cause(read, text, expected):
    with pytest.raises(SetupError, match=expected):
        read(text)


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    path = tmp_path / "dump"
    with pytest.raises(SetupError, match="cannot read"):
        read_dump([str(path)])
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(SetupError, match="512 MiB"):
        read_dump([str(path)])
