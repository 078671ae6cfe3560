"""JSON Lists, whose items share their equal parts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from upwell import SetupError
from upwell.diagnose.sources.dump import files, read_dump
from upwell.diagnose.sources.dump.lists import MAX_LIST_BYTES, decode_list
from upwell.diagnose.sources.dump.parse import parse_dump
from upwell.documents.limits import LimitError

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text('a{["\\é', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["spec", "items", "é"]), inner),
    max_leaves=10,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(values, max_size=4), st.sampled_from([None, 4]))
def test_a_list_decodes_as_plain_json_does(items, indent):
    document = {"items": items * 2, "kind": "List"}
    assert decode_list(json.dumps(document, indent=indent).encode(), "f") == document


def test_equal_parts_are_held_once_and_equal_items_stay_apart():
    pod = {"metadata": {"name": "a", "labels": {"app": "web"}}}
    first, second = decode_list(json.dumps({"items": [pod, pod]}).encode(), "f")["items"]
    assert first["metadata"]["labels"] is second["metadata"]["labels"]
    assert first["metadata"] is not second["metadata"]


@pytest.mark.parametrize("depth", [300, 200_000])
def test_an_item_that_is_too_deep_is_refused(depth):
    with pytest.raises(LimitError):
        parse_dump(b'{"items": [{"spec": {"a": %s}}]}' % (b"[" * depth + b"]" * depth), "f")


def test_a_list_may_be_larger_than_other_files_up_to_its_own_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    (path := tmp_path / "dump.json").write_text('{"items": [{"kind": "Pod", "metadata": {"name": "a"}}]}')
    assert len(read_dump([str(path)]).objects) == 1

    with path.open("ab") as file:
        file.truncate(MAX_LIST_BYTES + 1)
    with pytest.raises(SetupError, match="2048 MiB"):
        read_dump([str(path)])
