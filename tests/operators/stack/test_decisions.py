"""The pure decisions: when to run, what to keep, and what to generate."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.operators.stack.rig import from_secret, literal
from upwell import Cause, Stalled, parse_duration
from upwell.operators.stack import Stack, StackOptions
from upwell.operators.stack.agent.agent_pb2 import OperationRequest
from upwell.operators.stack.agent.operation import arguments_for
from upwell.operators.stack.kinds.common import ProjectInfo
from upwell.operators.stack.kinds.stack import CurrentUpdate
from upwell.operators.stack.programs import problems_in
from upwell.operators.stack.references import Key, Values
from upwell.operators.stack.stacks import schedule
from upwell.operators.stack.stacks.history import expiries
from upwell.operators.stack.stacks.manifests import update_for, workspace_for
from upwell.operators.stack.updates.outputs import secret_keys
from upwell.operators.stack.workspaces.driver import Setup
from upwell.operators.stack.workspaces.pod import stateful_set

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
PROJECT = ProjectInfo(name="app", runtime="python")


def stack_with(**spec):
    spec = {"stack": "dev", "backend": "file:///state", "programRef": {"name": "app"}, **spec}
    return Stack.from_dict({"metadata": {"name": "app", "namespace": "team"}, "spec": spec})


def after(*reasons, last=None, inputs="a"):
    """Return `lastUpdate` after runs that failed for these reasons. None is a success."""
    current = CurrentUpdate(name="app-1", type="up", generation=1, commit=inputs, inputs_hash=inputs)
    for reason in reasons:
        error = reason and Cause(reason=reason, message="", terminal=True)
        last = schedule.record(last, current, error=error, message="", time=NOON)
    return last


def delay(last, **spec):
    due = schedule.next_run(stack_with(**spec).spec, last, period=60)
    return due and (due - NOON).total_seconds()


def test_a_lock_is_retried_for_ever_with_delays_that_triple_up_to_the_cap():
    assert [delay(after(*["StackLocked"] * count)) for count in (1, 2, 3, 4, 5, 2000)] == [10, 30, 90, 270, 300, 300]


def test_only_counted_failures_stall_and_a_terminal_one_does_at_once():
    mixed = after("ProgramError", "StackLocked", "Aborted", "SomethingNew")
    assert (mixed.failures, mixed.counted_failures, delay(mixed)) == (4, 2, 270)
    assert delay(after("IdleTimeout", last=mixed)) is None
    assert delay(after("IdleTimeout", last=mixed), maxUpdateFailures=4) == 300
    assert delay(after("MissingConfig")) is None


def test_new_inputs_and_a_success_each_start_the_count_again():
    failing = after("ProgramError", "ProgramError", last=after(None), inputs="b")
    assert (failing.last_attempted_commit, failing.last_successful_commit) == ("b", "a")
    assert after("ProgramError", last=failing, inputs="c").counted_failures == 1
    assert after(None, "ProgramError", last=failing, inputs="b").failures == 1


def test_a_success_runs_again_only_on_request():
    assert (delay(after(None)), delay(after(None), continueResyncOnCommitMatch=True)) == (None, 60)


def test_the_updates_in_use_and_the_last_good_up_are_never_collected():
    updates = [update_for(stack_with(), "preview" if n == 2 else "up", unix_ms=0x1000 + n) for n in range(15)]
    for n, update in enumerate(updates[:-1]):
        update.status.end_time = NOON
        update.status.set_condition("Failed", n > 2, "StackLocked")
    found = {updates.index(update): when for update, when in expiries(updates, {updates[13].metadata.name})}
    assert found == dict.fromkeys((0, 2, 3)) | dict.fromkeys(range(4, 13), NOON + timedelta(hours=24))


@pytest.mark.parametrize(("text", "length"), [("0", 0), ("30m", 1800), ("1h30m5s", 5405), ("1.5s250ms", 1.75)])
def test_durations_are_read_as_go_reads_them(text, length):
    assert parse_duration(text) == length


@given(st.sets(st.text(alphabet="a_.2 é", max_size=4) | st.sampled_from(["x" * 300, "x" * 301]), max_size=8))
def test_every_output_gets_a_legal_key_of_its_own(names):
    keys = secret_keys(names)
    assert keys.keys() == names
    assert len(set(keys.values())) == len(names)
    assert all(re.fullmatch(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}", key) for key in keys.values())
    assert all(keys[name] == name for name in names if re.fullmatch(r"[a_2][a_.2]*", name))


@pytest.mark.parametrize("path", ["/etc/x", "a/../../x", "a//b", "./a", "", "a\0", "x" * 256, "__main__.py/a"])
def test_a_program_with_a_path_that_cannot_be_a_file_in_it_is_refused(path):
    assert len(list(problems_in({"__main__.py": "", "lib/-x $y.py": "", path: ""}))) == 1


def test_a_program_needs_its_main():
    assert "no __main__.py" in next(problems_in({"main.py": ""}))


def test_values_are_joined_to_their_flags_and_each_command_gets_only_its_own():
    request = OperationRequest(
        id="1", stack="-s", message="--yes", parallel=1, target=["-a", "b"], replace=["c"], remove=True, refresh=True
    )
    common = ["--json", "--yes", "--skip-preview", "--stack=-s", "--message=--yes", "--parallel=1"]
    assert arguments_for("refresh", request) == ["refresh", *common, "--target=-a", "--target=b"]
    assert arguments_for("up", request)[-2:] == ["--replace=c", "--refresh"]
    assert arguments_for("destroy", request)[-2:] == ["--refresh", "--remove"]
    assert "--yes" not in arguments_for("preview", request)


def test_a_destroy_is_never_restricted_to_targets():
    stack = stack_with(targets=["a"], updateTemplate={"spec": {"target": ["b"], "parallel": 2}})
    up, destroy = (update_for(stack, type, unix_ms=1).spec for type in ("up", "destroy"))
    assert (up.target, destroy.target, destroy.parallel) == (["b"], [], 2)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"workspaceTemplate": {"spec": {"imgae": "x"}}}, "spec.workspaceTemplate.spec.imgae is not a field"),
        ({"workspaceTemplate": {"spec": {"env": [{"name": "A", "valu": ""}]}}}, ".env[1].valu is not a field"),
        ({"workspaceTemplate": {"spec": {"image": 1}}}, "$.image"),
        ({"updateTemplate": {"spec": {"type": "destroy"}}}, "type is decided by the Stack"),
        ({"updateTemplate": {"spec": {"idleTimeout": "1 day"}}}, "$.idleTimeout"),
        ({"envRefs": {"PULUMI_BACKEND_URL": literal("x")}}, "use spec.backend"),
        ({"envRefs": {"A=B": literal("x")}}, "$.env[1].name"),
        ({"config": {"a": 1}, "secretsRef": {"a": literal("x")}}, "keep one"),
    ],
)
def test_a_spec_that_cannot_make_its_children_stalls(spec, words):
    def make_children(stack):
        return workspace_for(stack, PROJECT), update_for(stack, "up", unix_ms=1)

    with pytest.raises(Stalled, match=re.escape(words)):
        make_children(stack_with(**spec))


def test_a_pod_refers_to_secrets_and_takes_a_template_by_name():
    container = {
        "name": "pulumi",
        "env": [{"name": "B", "value": "b"}],
        "volumeMounts": [{"name": "s", "mountPath": "/s"}],
    }
    pod = {
        "containers": [container, {"name": "proxy"}],
        "volumes": [{"name": "s"}],
        "securityContext": {"runAsUser": 7},
    }
    stack = stack_with(
        envRefs={"A": from_secret("app", "a"), "B": from_secret("app", "b")},
        workspaceTemplate={"spec": {"podTemplate": {"spec": pod}}},
    )
    workspace = workspace_for(stack, PROJECT)
    setup = Setup(workspace, Values({Key("Secret", "app", "a"): "hunter2"}, workspace.spec.env, "1"), "digest")
    with pytest.raises(Stalled, match="--workspace-image"):
        stateful_set(setup, StackOptions())

    made = stateful_set(setup, StackOptions(workspace_image="agent:1"))
    spec = made["spec"]["template"]["spec"]
    agent, proxy = spec["containers"]
    assert "hunter2" not in str(made)
    assert agent["env"][-2:] == [
        {"name": "A", "valueFrom": {"secretKeyRef": {"name": "app", "key": "a"}}},
        {"name": "B", "value": "b"},
    ]
    assert "--secret-env=A" in agent["command"]
    assert [mount["mountPath"] for mount in agent["volumeMounts"]] == ["/workspace", "/share", "/upwell/tls", "/s"]
    assert (agent["image"], proxy, len(spec["volumes"])) == ("agent:1", {"name": "proxy"}, 4)
    assert (spec["securityContext"]["runAsUser"], spec["securityContext"]["runAsNonRoot"]) == (7, True)
