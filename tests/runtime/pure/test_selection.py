"""What `labels=` and `when=` accept, and what the API server is then asked."""

import pytest

from upwell import SetupError
from upwell.runtime.cache.queries import Selector
from upwell.runtime.declare.selection import Selection, watched_namespaces


def selection(labels=None, when=None):
    return Selection.declared("@here", labels, when)


def test_every_form_of_a_selector_is_the_same_selection():
    expressions = [
        {"key": "old", "operator": "DoesNotExist"},
        {"key": "example.com/app", "operator": "In", "values": ["web"]},
        {"key": "tier", "operator": "NotIn", "values": ["a", "b"]},
    ]
    text = selection("tier notin (b, a), example.com/app==web, !old")
    assert text == selection({"matchExpressions": expressions}) == selection(text.selector)
    assert text.expressions == expressions
    assert selection({"app": "web"}) == selection({"matchLabels": {"app": "web"}}) == selection("app=web")
    assert text.has_labels({"example.com/app": "web"})
    assert not text.has_labels(None)
    assert not selection({})


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("app=a b", "is not a label selector"),
        ({"app": "web,tier=db"}, "cannot be the value"),
        ({"a b": "web"}, "cannot name a label"),
        ({"app": True}, "is not text"),
        (["app"], "is no selector"),
        ({"matchLabels": {"app": "web"}, "tier": "db"}, "has only matchLabels"),
        ({"matchExpressions": {"key": "app"}}, "a list of dicts"),
        ({"matchExpressions": [{"key": "app", "operator": "In"}]}, "has no values"),
    ],
)
def test_a_malformed_selector_is_refused_where_it_is_declared(labels, cause):
    with pytest.raises(SetupError, match=f"@here: labels= .*{cause}"):
        selection(labels)


def test_an_async_predicate_is_refused_as_it_would_always_be_true():
    async def is_mine(obj):
        return False

    with pytest.raises(SetupError, match="plain function"):
        selection(when=is_mine)


def test_namespaces_are_counted_once_and_checked():
    assert watched_namespaces(["b", "a", "b"]) == ("a", "b")
    assert watched_namespaces("shop") == ("shop",)
    assert watched_namespaces("") == watched_namespaces(None) == ()
    with pytest.raises(SetupError, match="repeat the flag"):
        watched_namespaces("a,b")


@pytest.mark.parametrize("labels", ["app=web", {"matchLabels": {"app": "web"}}, {"replicas": 1}])
def test_a_list_says_what_its_labels_must_be(labels):
    with pytest.raises(TypeError, match="takes a dict of text"):
        Selector.of("shop", labels)
