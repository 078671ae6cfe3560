import json

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from upwell import Cause, ObjectRef, clip
from upwell.status.bounds import MAX_BYTES, MAX_CAUSES, MAX_LEVELS, MAX_MESSAGE_BYTES, bound
from upwell.status.text import is_legal_reason, legal_reason, mask_volatile

texts = st.text(st.characters(), max_size=8)
long_texts = st.builds(lambda text, times: text * times, texts, st.sampled_from([1, 40, 900]))
refs = st.builds(ObjectRef, api_version=texts, kind=long_texts, name=long_texts, namespace=st.none() | long_texts)


def nodes(causes):
    return st.builds(
        Cause,
        reason=long_texts,
        message=long_texts,
        terminal=st.booleans(),
        object=st.none() | refs,
        step=st.none() | long_texts,
        causes=causes,
    )


def node(message, *causes, **fields):
    return Cause(reason="Failed", message=message, terminal=False, causes=causes, **fields)


def widened(tree, copies):
    siblings = (msgspec.structs.replace(tree, message=f"{n} {tree.message}") for n in range(copies))
    return node("wide", *siblings)


def deepened(tree, levels):
    for level in range(levels):
        tree = node(f"level {level}", tree)
    return tree


small_trees = st.recursive(
    nodes(st.just(())), lambda below: nodes(st.lists(below, max_size=3).map(tuple)), max_leaves=5
)
trees = st.builds(
    lambda tree, wide, deep, wider: widened(deepened(widened(tree, wide), deep), wider),
    small_trees,
    st.sampled_from([1, 3, 25]),
    st.sampled_from([0, 3, 12]),
    st.sampled_from([1, 4]),
)


def levels(tree):
    return 1 + max(map(levels, tree.causes), default=0)


@settings(max_examples=60)
@given(trees)
def test_any_tree_fits_the_bounds_and_keeps_its_first_root_cause(tree):
    bounded = bound(tree)

    assert len(json.dumps(msgspec.to_builtins(bounded))) <= MAX_BYTES
    assert len(msgspec.json.encode(bounded)) <= MAX_BYTES
    assert levels(bounded) <= MAX_LEVELS
    for each in bounded.walk():
        assert len(each.causes) <= MAX_CAUSES
        assert len(each.message.encode()) <= MAX_MESSAGE_BYTES
        assert is_legal_reason(each.reason)
    assert bounded.root_cause.reason == legal_reason(tree.root_cause.reason)
    assert bounded.root_cause.message[:10] == clip(tree.root_cause.message, max_bytes=2048)[:10]
    assert bound(bounded) == bounded


def test_a_tree_within_the_bounds_is_unchanged():
    tree = node("top", node("a", node("leaf")), node("b"))
    assert bound(tree) == tree


def test_equal_siblings_merge_into_the_first_and_the_order_stays():
    bounded = bound(node("top", node("b"), node("a"), node("b"), node("b", count=2)))
    assert [(cause.message, cause.count) for cause in bounded.causes] == [("b", 4), ("a", 1)]


def test_trailing_siblings_go_and_are_counted():
    bounded = bound(node("top", *(node(f"error {n}") for n in range(500)), node("error 499")))
    assert [cause.message for cause in bounded.causes] == [f"error {n}" for n in range(20)]
    assert bounded.omitted == 481


def test_messages_shrink_before_any_sibling_goes():
    bounded = bound(node("top", *(node(f"head {n} {'x' * 5000} tail {n}") for n in range(20))))
    assert (len(bounded.causes), bounded.omitted) == (20, 0)
    assert bounded.causes[7].message.startswith("head 7")
    assert bounded.causes[7].message.endswith("tail 7")


def test_middle_levels_go_and_the_leaf_still_knows_its_object():
    pod = ObjectRef(api_version="v1", kind="Pod", name="web")
    bounded = bound(deepened(node("pod", deepened(node("leaf"), 50), object=pod), 50_000))

    assert levels(bounded) == MAX_LEVELS
    assert bounded.message == "level 49999"
    assert (bounded.root_cause.message, bounded.root_cause.object) == ("leaf", pod)
    assert sum(each.omitted for each in bounded.walk()) == 50_052 - MAX_LEVELS


@given(st.text(st.characters(), max_size=60), st.integers(0, 100))
def test_clip_never_exceeds_its_size_or_splits_a_character(text, size):
    assert len(clip(text, max_bytes=size).encode()) <= size


def test_a_reason_keeps_its_words():
    assert [legal_reason(text) for text in ("not found", "404", "", "a.b-c", "Fine_1")] == [
        "NotFound",
        "Failed404",
        "Failed",
        "ABC",
        "Fine_1",
    ]


def test_times_and_request_ids_are_masked_and_facts_are_not():
    same = [
        ("failed at 2026-01-02T03:04:05.678Z", "failed at 2026-01-02T03:09:59Z"),
        ("denied (RequestId: 9f8e7d6c5b)", "denied (RequestId: aa11bb22cc)"),
        ("gave up after 1.52s", "gave up after 2m3s"),
        ("read tcp 127.0.0.1:51234->127.0.0.1:443", "read tcp 127.0.0.1:40001->127.0.0.1:443"),
    ]
    different = [("exit code 1", "exit code 137"), ("cpu 100m", "cpu 200m"), ("pod web-5s", "pod web-6s")]
    assert [pair for pair in same if mask_volatile(pair[0]) != mask_volatile(pair[1])] == []
    assert [pair for pair in different if mask_volatile(pair[0]) == mask_volatile(pair[1])] == []


def test_a_group_that_goes_is_counted_by_the_objects_in_it():
    members = (node("degraded", object=ObjectRef(api_version="v1", kind="Pod", name=f"p{n}")) for n in range(5))
    assert bound(node("top", *(node(f"error {n}") for n in range(20)), node("group", *members))).omitted == 5
