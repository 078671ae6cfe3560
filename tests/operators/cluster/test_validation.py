import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.operators.cluster.support import example, typed
from upwell import Stalled
from upwell.operators.cluster import Cluster
from upwell.operators.cluster.validation import violations
from upwell.operators.cluster.versions import Version, require_releases, wanted_release

REF = {"kind": "DevCluster", "name": "demo"}


def reasons(wanted, running=None, *, heading_for=None, workers=None, **spec):
    cluster = typed(wanted, **spec)
    cluster.status.kubernetes_version, cluster.status.worker_versions = running, workers
    return [cause.reason for cause in violations(cluster, heading_for=heading_for)]


@pytest.mark.parametrize(
    ("written", "release"),
    [("1.34", "1.34.3"), ("v1.34", "1.34.3"), ("v1.33.2", "1.33.2"), ("1.34.0", "1.34.0"), ("1.30.0", "1.30.0")],
)
def test_a_version_names_a_release(written, release):
    assert wanted_release(typed(written).spec) == release


@pytest.mark.parametrize(
    "text", ["1", "1.", "1.34.", "1.034", "1.34.3.1", "1.34\n", "\uff11.34", "latest", "1.34.3-rc.1"]
)
def test_what_is_no_version_is_an_invalid_field(text):
    assert reasons(text, "1.33.4") == ["InvalidField"]


def test_a_vendor_s_suffix_does_not_hide_the_version_that_runs():
    assert Version.reported("v1.34.3+k3s1") == Version.reported("v1.34.3-eks-1") == Version(1, 34, 3)


@pytest.mark.parametrize("cluster", [typed("1.30"), typed("1.32", groups=[{"name": "a", "kubernetesVersion": "1.30"}])])
def test_a_minor_version_with_no_known_release_asks_for_a_patch_number(cluster):
    with pytest.raises(Stalled, match=r"no release of 1\.30 is known; name one, such as 1\.30\.0"):
        require_releases(cluster.spec)


@pytest.mark.parametrize(
    ("running", "heading_for", "wanted", "expected"),
    [
        (None, None, "1.31", []),
        ("1.33.4", None, "1.34", []),
        ("1.33.4", None, "1.33.2", []),
        ("1.9.0", None, "1.10.0", []),
        ("1.33.4", None, "1.35.0", ["KubernetesVersionSkew"]),
        ("1.33.4", None, "2.33.0", ["KubernetesVersionSkew"]),
        ("1.33.4", None, "1.32.3", ["KubernetesVersionDowngrade"]),
        ("1.33.4", "v1.34.3", "1.35.0", ["KubernetesVersionSkew"]),
        ("1.33.4", "v1.34.3", "1.33.4", ["KubernetesVersionDowngrade"]),
        (None, "v1.32.3", "1.34", ["KubernetesVersionSkew"]),
    ],
)
def test_the_control_plane_moves_up_one_minor_from_what_runs(running, heading_for, wanted, expected):
    assert reasons(wanted, running, heading_for=heading_for) == expected


@pytest.mark.parametrize(
    ("running", "wanted", "allowed"),
    [
        (None, "1.33.9", True),
        (None, "1.31", True),
        (None, "1.30.3", False),
        (None, "1.34.3", False),
        ("1.32.3", None, True),
        ("1.31.4", None, False),
        ("1.33.4", "1.32", False),
    ],
)
def test_workers_stay_within_two_minors_below_and_move_up_one_at_a_time(running, wanted, allowed):
    group = {"name": "a", "kubernetesVersion": wanted}
    found = reasons("1.33.4", groups=[group], workers=running and {"a": running})
    assert found == ([] if allowed else ["WorkerVersionSkew"])


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"name": "x" * 64}, "metadata.name"),
        ({"controlPlaneConfiguration": {"count": 2}}, "controlPlaneConfiguration.count"),
        ({"controlPlaneConfiguration": {"count": 3}}, "controlPlaneConfiguration.count"),
        ({"controlPlaneConfiguration": {"endpoint": {"host": "0.0.0.0"}}}, "endpoint.host"),
        ({"flags": {"audit-log-path": "/etc/passwd"}}, "apiServerExtraArgs"),
        ({"flags": {"--event-ttl": "1h"}}, "apiServerExtraArgs"),
        ({"flags": {"event-ttl": "1h\0"}}, "apiServerExtraArgs"),
        ({"datacenterRef": REF}, "spec.datacenterRef"),
        ({"groups": [{"name": "a"}, {"name": "a"}]}, "[1].name"),
        ({"groups": [{"name": "Pool"}]}, "[0].name"),
        ({"groups": [{"name": "x" * 60}]}, "[0].name"),
        ({"groups": [{"name": "a", "count": 101}]}, "spec.workerNodeGroupConfigurations"),
        ({"groups": [{"name": "a", "labels": {"tier": "web,admin=true"}}]}, "[0].labels"),
        ({"groups": [{"name": "a", "labels": {"a b": ""}}]}, "[0].labels"),
        ({"groups": [{"name": "a", "labels": {"cluster.upwell.dev/group": "b"}}]}, "[0].labels"),
    ],
)
def test_a_field_that_cannot_work_is_named(spec, path):
    (cause,) = violations(typed(**spec))
    assert (cause.reason, cause.message.partition(": ")[0].endswith(path)) == ("InvalidField", True)


def test_capi_needs_its_references_and_real_ranges():
    network = {"pods": {"cidrBlocks": ["10.0.0.1", "fd00::/64"]}}
    cluster = typed(
        provider="capi", clusterNetwork=network, datacenterRef=REF | {"apiGroup": "apps"}, groups=[{"name": "a"}]
    )
    assert [cause.message.partition(":")[0] for cause in violations(cluster)] == [
        "spec.clusterNetwork.pods.cidrBlocks",
        "spec.datacenterRef.apiGroup",
        "spec.controlPlaneConfiguration.machineGroupRef",
        "spec.workerNodeGroupConfigurations[0].machineGroupRef",
    ]


@pytest.mark.parametrize("name", ["local.yaml", "capi.yaml"])
def test_the_examples_break_no_rule(name):
    assert violations(Cluster.from_dict(example(name)[0])) == []


@given(st.lists(st.tuples(st.integers(30, 36), st.booleans())))
def test_no_series_of_edits_makes_a_control_plane_skip_or_drop_a_minor(edits):
    running = heading_for = 33
    for minor, finishes in edits:
        if not reasons(f"1.{minor}.0", f"1.{running}.0", heading_for=f"1.{heading_for}.0"):
            assert heading_for <= minor <= running + 1
            heading_for = minor
        running = heading_for if finishes else running
