import pytest

from upwell.documents import DocumentError, load_documents

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def load(text, encoding="utf-8"):
    return load_documents(text.encode(encoding), source="f.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("text", ["a: é\r\n---\r\n---\r\nb: 1", '{"a": "é"}{"b": 1}', "  a: é\n  ---\n  b: 1"])
def test_every_saved_form_gives_the_same_documents(text, encoding):
    assert load(text, encoding) == [{"a": "é"}, {"b": 1}]


def test_scalars_stay_within_jsons_types():
    assert load("[2026-01-01T00:00:00Z, 12:30, =, 0644, 1.5, yes, '1', ~, {80: y}]") == [
        ["2026-01-01T00:00:00Z", "12:30", "=", 420, 1.5, True, "1", None, {"80": "y"}]
    ]


def test_aliases_are_copies_and_merges_yield_to_own_keys():
    (document,) = load("a: &a {x: 1, z: 2}\nb: *a\nc: {x: 3, <<: *a}")
    assert document["b"] == document["a"]
    assert document["b"] is not document["a"]
    assert document["c"] == {"x": 3, "z": 2}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' appears twice"),
        ('{"a": 1,\n"a": 2}', "line 2: the key 'a' appears twice"),
        ("a:\n\tb: 1", "line 2: .*tab"),
        ("a:\n\xa0\xa0b: 1", "line 2: .*no-break"),
        ("```yaml\na: 1\n```", "line 1: .*code fence"),
        ("a:\xa01\nb: 2", "no-break"),
        ("a: !Ref b", "line 1: the tag"),
        ("a: {{ b }}", "line 1: .*template"),
        ("a: &a [*a]", "line 1: the alias"),
        ('{"a": [1,\n', "cut short"),
        pytest.param(BOMB, "aliases expand", id="bomb"),
        pytest.param("a: " + "[" * 10_000, "levels deep", id="deep YAML"),
        pytest.param('{"a":' * 10_000 + "1" + "}" * 10_000, "levels deep", id="deep JSON"),
    ],
)
def test_what_would_be_a_guess_is_refused_with_its_line(text, expected):
    with pytest.raises(DocumentError, match=f"^f.yaml, .*{expected}"):
        load(text)


def test_a_legacy_code_page_is_refused():
    with pytest.raises(DocumentError, match=r"line 2: .*save the file as UTF-8"):
        load("a: 1\nb: é", "cp1252")


@pytest.mark.parametrize(
    "text", ['{"a": 1, "b": 1, "a": 2}', "a: 1\nb: 1\na: 2", "!!merge <<: {a: 1, b: 1}\na: 2", "!Thing {a: 2, b: 1}"]
)
def test_someone_elses_file_is_read_as_go_reads_it(text):
    assert load_documents(text.encode(), source="f.yaml", strict=False) == [{"a": 2, "b": 1}]
