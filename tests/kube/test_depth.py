import json

import msgspec

from upwell.kube.depth import MAX_DEPTH, PLACEHOLDER, at_any_depth, without_deep_parts


def test_only_what_is_too_deep_is_replaced_and_brackets_in_strings_do_not_count():
    deep = b'{"a":' * 100_000 + b'"]}"' + b"}" * 100_000
    text = '\\"' + "[" * 2000
    data = b'{"text": %b, "deep": %b, "after": [1]}' % (json.dumps(text).encode(), deep)

    obj = at_any_depth(msgspec.json.decode)(data)
    assert (obj["text"], obj["after"]) == (text, [1])
    assert without_deep_parts(data).count(PLACEHOLDER) == 1


def test_the_deepest_that_is_allowed_is_kept():
    data = b"[" * MAX_DEPTH + b"]" * MAX_DEPTH
    assert without_deep_parts(data) == data
