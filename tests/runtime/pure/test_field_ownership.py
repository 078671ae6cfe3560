"""The paths of `leave=`, and the members of unions."""

import pytest

from upwell import Stalled
from upwell.runtime.handler.children.fields import leave
from upwell.runtime.handler.children.fields.unions import displaced


def hooks(*bundles, **annotations):
    items = [{"name": f"h{index}"} | ({"config": {"ca": ca}} if ca else {}) for index, ca in enumerate(bundles)]
    return {"metadata": {"name": "x"} | ({"annotations": annotations} if annotations else {}), "hooks": items}


@pytest.mark.parametrize(
    ("path", "kept", "sent"),
    [
        ("hooks[*].config.ca", hooks("", "", "", **{"a.b/c": "1"}), hooks("x", "y", "3", **{"a.b/c": "1"})),
        (".hooks[name=h1].config.ca", hooks("1", "", "3", **{"a.b/c": "1"}), hooks("1", "y", "3", **{"a.b/c": "1"})),
        ("metadata.annotations['a.b/c']", hooks("1", "2", "3"), hooks("1", "2", "3", **{"a.b/c": "z"})),
    ],
)
def test_a_left_field_is_not_kept_applied_and_is_sent_as_it_is_unless_its_item_is_new(path, kept, sent):
    manifest, live = hooks("1", "2", "3", **{"a.b/c": "1"}), hooks("x", "y", **{"a.b/c": "z"})
    paths = leave.parsed([path], "v1/Hooks")
    assert leave.without(manifest, paths) == kept
    assert leave.with_current_values(manifest, paths, live, manager="us") == sent


@pytest.mark.parametrize("path", ["", "spec..replicas", "spec.containers[0].image", "hooks[*]", "metadata.annotations"])
def test_a_path_that_cannot_be_left_is_refused(path):
    with pytest.raises(Stalled, match="leave= has"):
        leave.parsed([path], "v1/Hooks")


@pytest.mark.parametrize(
    ("holder", "wanted", "live", "gone"),
    [
        ("volumes", {"name": "a", "secret": {}}, {"name": "a", "emptyDir": {}}, {"emptyDir"}),
        ("volumes", {"name": "a"}, {"name": "a", "emptyDir": {}}, set()),
        ("env", {"name": "A", "value": "1"}, {"name": "A", "valueFrom": {}}, {"valueFrom"}),
        ("livenessProbe", {"periodSeconds": 1}, {"exec": {}}, set()),
        (
            "seccompProfile",
            {"type": "Unconfined"},
            {"type": "Localhost", "localhostProfile": "p"},
            {"localhostProfile"},
        ),
        ("storage", {"type": "GCS"}, {"type": "S3", "s3": {}, "s3Retention": 1}, {"s3"}),
    ],
)
def test_only_the_other_members_of_a_union_are_displaced(holder, wanted, live, gone):
    assert displaced(holder, wanted, live) == gone
