"""The tree, the summary and the JSON, from judgements made up here."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.operators.release.payloads import GATE, cluster_operator, config_map, document, manifest, workload
from tests.operators.release.rig import VERSION, json_nodes, said
from upwell import ApiError, Cause, Health, KindNotServed, Outcome, Redactor, Stalled, health
from upwell.operators.release.kinds import ClusterOperatorStatus, OperandVersion, Timeouts
from upwell.operators.release.reporting.conditions import Findings, project_version
from upwell.operators.release.reporting.issues_json import MAX_BYTES, issues_json
from upwell.operators.release.reporting.judgement import (
    Clock,
    Hold,
    hold_of,
    judge_object,
    judge_operator,
    refused_write,
)
from upwell.status.bounds import bound
from upwell.status.outcome import stamp

START = datetime(2026, 1, 1, tzinfo=UTC)
EARLY, LATE = (Clock(since=START, now=START + timedelta(seconds=age), timeouts=Timeouts()) for age in (1799, 2400))
HEALTHY = {"Available": True, "Degraded": False}


def operator_issue(name, conditions, *, version="2", mode="Updating", clock=EARLY, message="why"):
    live = ClusterOperatorStatus(versions=[OperandVersion(name="operator", version=version)])
    for type, holds in conditions.items():
        live.set_condition(type, holds, "Because", message)
    return judge_operator(manifest(f"50_{name}_1", cluster_operator(name, "2")), live, mode, clock)


def write_issue(name, message="refused", error=None):
    error = error or ApiError(422, "Invalid", message)
    return refused_write(manifest(f"50_{name}_1", config_map(name)), error, number=2, total=9)


def workload_issue(name, failure=None, clock=EARLY):
    health = Health("failing" if failure else "progressing", "Rolling", "1 of 2", failure)
    return judge_object(manifest(f"50_{name}_1", workload("Deployment", name, "web", "a")), health, clock)


def summary(issues, *, finished=True, before=None):
    findings = Findings(issues=issues, redacted=[bound(issue.node) for issue in issues if not issue.is_wait])
    cluster = VERSION.from_dict(VERSION.to_dict())
    cluster.spec.feature_gates = [GATE]
    cluster.status = before or cluster.status
    failure = findings.failure and bound(findings.failure)
    project_version(
        cluster, Outcome(failure=failure, finished=finished, _notes={Findings: findings} if finished else {})
    )
    return cluster.status


@pytest.mark.parametrize(
    ("conditions", "version", "mode", "expected"),
    [
        (HEALTHY | {"Progressing": True}, "2", "Updating", None),
        ({}, "2", "Initializing", ("Updating", "None", True)),
        ({"Available": None, "Degraded": True}, "2", "Initializing", ("NotAvailable", "Fail", True)),
        ({"Degraded": False}, "2", "Updating", ("NotAvailable", "Fail", True)),
        ({"Available": True}, "1", "Initializing", ("Degraded", "Report", False)),
        ({"Available": True, "Degraded": True}, "1", "Updating", ("Degraded", "FailAfterInterval", True)),
        ({"Available": True, "Degraded": None}, "2", "Reconciling", ("Degraded", "Fail", True)),
        (HEALTHY, "1", "Initializing", ("Updating", "None", False)),
        (HEALTHY, "1", "Updating", ("Updating", "None", True)),
    ],
)
def test_the_first_rule_that_holds_judges_an_operator(conditions, version, mode, expected):
    issue = operator_issue("dns", conditions, version=version, mode=mode)
    assert (issue and (issue.reason.removeprefix("ClusterOperator"), issue.effect, issue.blocks)) == expected
    assert not issue or (issue.done != issue.blocks and not issue.terminal)


def test_a_manifest_without_versions_is_terminal_and_its_parent_only_if_all_are():
    def without_versions(name):
        bare = manifest(f"50_{name}_1", cluster_operator(name, "", versions=[]))
        return judge_operator(bare, ClusterOperatorStatus(), "Updating", EARLY)

    both = [without_versions("b"), without_versions("a")]
    group = Findings(issues=both).failure
    assert (group.reason, group.terminal) == ("ClusterOperatorsNoVersions", True)
    assert group.message == "Cluster operators a, b do not declare expected versions"
    assert not Findings(issues=[*both, write_issue("c")]).failure.terminal


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (KindNotServed("no"), "ResourceTypeMissing"),
        *((ApiError(code, "Any", "no"), "ClusterDown") for code in (0, 502, 503, 504)),
        (ApiError(400, "Any", "no"), "Failed"),
        (ApiError(401, "Any", "no"), "ClusterUnauthorized"),
        (ApiError(403, "Any", "no"), "ResourceForbidden"),
        (ApiError(404, "Any", "no"), "ResourceNotFound"),
        (ApiError(409, "Any", "no"), "ResourceConflict"),
        (ApiError(422, "Any", "no"), "ResourceInvalid"),
        (ApiError(429, "Any", "no"), "ClusterOverloaded"),
        (ApiError(500, "Any", "no"), "ClusterError"),
        (Stalled("NamespaceRequired", "no"), "Failed"),
    ],
)
def test_a_refused_write_is_named_by_its_answer_and_is_never_terminal(error, reason):
    node = write_issue("site", error=error).node
    assert (node.reason, node.message) == (
        f"UpdatePayload{reason}",
        'Could not update configmap "default/site" (2 of 9): no',
    )
    assert not any(each.terminal for each in node.walk())


def test_a_rollout_blocks_nothing_until_it_is_slow():
    rolling, slow = workload_issue("a"), workload_issue("a", clock=LATE)
    assert (rolling.reason, rolling.is_wait, rolling.blocks, rolling.done) == (
        "WorkloadProgressing",
        True,
        False,
        False,
    )
    assert (slow.reason, slow.blocks, slow.node.root_cause.message) == ("WorkloadNotAvailable", True, "1 of 2")


def test_a_workloads_stored_node_is_not_nested_under_itself():
    first = workload_issue("a", Cause(reason="Crashed", message="exit 1", terminal=True)).node
    assert (workload_issue("a", first).node, first.terminal) == (first, True)


def test_failing_leaves_out_what_it_is_patient_with_even_when_the_bounds_have_cut_the_rest():
    degraded = operator_issue("a", HEALTHY | {"Degraded": True})
    slow = operator_issue("b", {}, clock=LATE)
    write = write_issue("c")
    assert said(summary([degraded]), "Failing")[0] == "False"
    assert said(summary([degraded, slow]), "Failing")[:2] == ("Unknown", "SlowClusterOperator")
    assert said(summary([degraded, slow, write]), "Failing") == ("True", write.reason, write.node.message)
    many = [degraded, *(write_issue(f"c{n}") for n in range(30))]
    assert said(summary(many), "Failing")[2].endswith("\n* and 10 more")


def test_an_early_write_does_not_say_that_a_failure_is_gone():
    status = summary([], finished=False, before=summary([write_issue("a")]))
    assert said(status, "Failing")[0] == said(status, "ReconciliationIssues")[0] == "Unknown"


def test_the_json_has_the_documented_shape_and_a_refused_release_comes_first():
    refusal = Cause(reason="UpdatePayloadRetrievalFailed", message="gone", terminal=False, step="RetrievePayload")
    found = [operator_issue("dns", {}), write_issue("site")]
    text = issues_json(Findings(refusals=[refusal], issues=found).failure, found)
    waiting = "Cluster operator dns is updating versions"
    refused = 'Could not update configmap "default/site" (2 of 9): refused'
    dns = {"group": "release.upwell.dev", "kind": "ClusterOperator", "name": "dns"}
    site = {"group": "", "kind": "ConfigMap", "namespace": "default", "name": "site"}
    expected = {
        "reason": "MultipleErrors",
        "effect": "Fail",
        "message": f"Multiple errors are preventing progress:\n* gone\n* {waiting}\n* {refused}",
        "children": [
            {"reason": "UpdatePayloadRetrievalFailed", "effect": "Fail", "message": "gone"},
            {
                "reason": "ClusterOperatorUpdating",
                "effect": "None",
                "message": waiting,
                "transitionStart": "2026-01-01T00:00:00Z",
                "manifest": dns | {"originalFilename": "0000_50_dns_1.yaml"},
            },
            {
                "reason": "UpdatePayloadResourceInvalid",
                "effect": "Fail",
                "message": refused,
                "manifest": site | {"originalFilename": "0000_50_site_1.yaml"},
                "children": [{"reason": "Invalid", "message": "refused"}],
            },
        ],
    }
    assert text == json.dumps(expected, sort_keys=True, separators=(",", ":"))


def test_a_report_is_kept_beside_a_blocking_error():
    report = operator_issue("a", HEALTHY | {"Degraded": True}, mode="Initializing")
    root = json.loads(said(summary([report, write_issue("b")]), "ReconciliationIssues")[2])
    assert [node["effect"] for node in (root, *root["children"])] == ["Fail", "Report", "Fail"]


def test_to_fit_the_json_shortens_parents_and_drops_waits_before_it_drops_a_failure():
    writes = [write_issue(f"z{n}", "x" * 500) for n in range(20)]
    found = [*(workload_issue(f"a{n}") for n in range(200)), *writes]
    root = json.loads(issues_json(bound(Findings(issues=found).failure), found))
    assert [node["children"][0]["message"] for node in root["children"][-20:]] == ["x" * 500] * 20
    waits = [node["manifest"]["name"] for node in root["children"][:-20]]
    assert waits == [f"a{n}" for n in range(200 - root["omitted"])] != []
    assert len(root["message"].encode()) <= 128


def test_the_json_holds_the_errors_that_status_has_no_room_for():
    root = json.loads(said(summary([write_issue(f"c{n}") for n in range(60)]), "ReconciliationIssues")[2])
    assert ([node["manifest"]["name"] for node in root["children"]], "omitted" in root) == (
        [f"c{n}" for n in range(60)],
        False,
    )


def conditions(**statuses):
    return {"conditions": [{"type": type, "status": str(status)} for type, status in statuses.items()]}


@pytest.mark.parametrize(
    ("kind", "status", "mode", "hold"),
    [
        ("batch/v1/Job", {}, "Initializing", Hold.CHAIN),
        ("example.com/v1/Site", {"contract": "upwell.dev/v1"}, "Updating", Hold.CHAIN),
        ("example.com/v1/Site", {"observedGeneration": -1}, "Updating", Hold.CHAIN),
        ("example.com/v1/Site", conditions(Ready=False), "Updating", Hold.NOTHING),
        ("v1/PersistentVolumeClaim", {"phase": "Pending"}, "Updating", Hold.NOTHING),
        ("apps/v1/DaemonSet", {}, "Updating", Hold.READY),
        ("apps/v1/Deployment", conditions(Available=False, Progressing=True), "Updating", Hold.COMPLETION),
        ("apps/v1/Deployment", conditions(Progressing=False), "Updating", Hold.CHAIN),
        ("apps/v1/Deployment", conditions(ReplicaFailure=True), "Reconciling", Hold.CHAIN),
        ("apps/v1/Deployment", conditions(ReplicaFailure=True), "Initializing", Hold.COMPLETION),
    ],
)
def test_what_an_unhealthy_object_holds_back(kind, status, mode, hold):
    live = document(*kind.rsplit("/", 1), "a", status=status)
    assert hold_of(manifest("50_a_1", live), live, mode) is hold


def test_an_option_that_is_reported_as_not_disabled_is_healthy():
    enabled = {"type": "DisabledCopiedCSVs", "status": "False", "reason": "CopiedCSVsEnabled"}
    live = document("operators.coreos.com/v1", "OLMConfig", "cluster", status={"conditions": [enabled]})
    assert health(live).verdict == "ready"
    assert judge_object(manifest("50_a_1", live), health(live), LATE) is None


def test_an_object_that_is_not_waited_for_still_shows_its_failure():
    site, broken = manifest("50_a_1", config_map("a")), Cause(reason="Broken", message="no", terminal=False)
    assert judge_object(site, Health("progressing"), LATE, Hold.NOTHING) is None
    issue = judge_object(site, Health("failing", failure=broken), EARLY, Hold.NOTHING)
    assert (issue.effect, issue.blocks, issue.done, issue.node.root_cause.reason) == ("Report", False, True, "Broken")


def test_full_json_still_parses_when_a_short_secret_is_in_every_name():
    redactor = Redactor()
    redactor.add("router")
    condition = summary([workload_issue(f"router{n}") for n in range(300)]).condition("ReconciliationIssues")
    stored = stamp(condition, generation=1, since="", redactor=redactor).message
    assert "router" not in stored
    assert json.loads(stored)["omitted"] == json.loads(condition.message)["omitted"]


def deep(message, levels):
    leaf = Cause(reason="Leaf", message=message, terminal=False)
    return leaf if not levels else replace(leaf, causes=(deep(message, levels - 1), replace(leaf, reason="Other")))


MAKERS = [
    write_issue,
    lambda name, text: workload_issue(name),
    lambda name, text: workload_issue(name, deep(text, 7)),
    lambda name, text: operator_issue(name, {}),
    lambda name, text: operator_issue(name, {"Available": False}, message=text),
    lambda name, text: operator_issue(name, HEALTHY | {"Degraded": True}, message=text),
]
TEXTS = st.builds(
    str.__mul__, st.sampled_from(["a", '"', "\\", "\x01", "é", "😀", "<"]), st.sampled_from([1, 90, 3000])
)
RUNS = st.lists(st.tuples(st.sampled_from(MAKERS), TEXTS, st.sampled_from([1, 1, 2, 25])), min_size=1, max_size=5)


@settings(max_examples=40)
@given(RUNS)
def test_every_error_is_shown_or_counted_and_the_json_parses_and_fits(runs):
    makers = [(make, text) for make, text, count in runs for _ in range(count)]
    found = [make(f"n{n:03}", f"n{n:03} {text}") for n, (make, text) in enumerate(makers)]
    failure = Findings(issues=found).failure
    failure = failure and bound(failure)

    def counted(node):
        return 1 if node.step else node.omitted + sum(map(counted, node.causes))

    def counted_in_json(node):
        return 1 if "manifest" in node else node.get("omitted", 0) + sum(map(counted_in_json, node["children"]))

    assert (counted(failure) if failure else 0) == sum(not issue.is_wait for issue in found)
    condition = summary(found).condition("ReconciliationIssues")
    stored = stamp(condition, generation=1, since="", redactor=Redactor()).message
    assert len(stored.encode()) <= MAX_BYTES
    root = json.loads(stored)
    assert counted_in_json(root) == len(found)
    for node in json_nodes(root):
        assert node["reason"]
        if "manifest" in node and node["effect"] != "None":
            assert node["children"][0]["message"].startswith(node["manifest"]["name"])
