import pytest

from upwell import matches_selector
from upwell.errors import SetupError
from upwell.objects.selectors import parse_selector, selector_of

LABELS = {"app.kubernetes.io/name": "web", "tier": "front", "empty": ""}


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("", True),
        ("app.kubernetes.io/name=web, tier == front", True),
        ("tier!=front", False),
        ("missing!=x,missing notin (x)", True),
        ("tier in (back, front),empty=", True),
        ("tier notin (front)", False),
        ("tier,!missing", True),
        ("!tier", False),
    ],
)
def test_selectors_mean_what_they_mean_to_kubectl(selector, matches):
    assert all(each.holds(LABELS) for each in parse_selector(selector)) == matches


@pytest.mark.parametrize("selector", ["=web", "a=b,", "a in b", "a=b c", "a in (b"])
def test_a_malformed_selector_is_refused(selector):
    with pytest.raises(SetupError, match="not a label selector"):
        parse_selector(selector)


def test_a_workload_s_selector_is_written_out_unless_a_value_would_change_its_meaning():
    expressions = [{"key": "b", "operator": "In", "values": ["1", "2"]}, {"key": "c", "operator": "DoesNotExist"}]
    selector = {"matchLabels": {"a": "1", "hash": "x"}, "matchExpressions": expressions}

    assert selector_of({"spec": {"selector": selector}}, ignoring="hash") == "a=1,b in (1,2),!c"
    assert selector_of({"spec": {"selector": {"a": "1,b=2"}}}) == ""


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({}, True),
        ({"app": "web"}, True),
        ({"app": "web", "tier": "db"}, False),
        ({"matchLabels": {"app": "db"}}, False),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": ["db", "web"]}]}, True),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": []}]}, False),
        ({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}]}, True),
        ({"matchLabels": {}, "matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, False),
    ],
)
def test_a_selector_as_a_dict_matches_as_the_api_servers_does(selector, expected):
    assert matches_selector(selector, {"app": "web"}) is expected


def test_an_unknown_operator_is_named():
    with pytest.raises(SetupError, match="'Near' is not an operator"):
        matches_selector({"matchExpressions": [{"key": "app", "operator": "Near"}]}, {})
