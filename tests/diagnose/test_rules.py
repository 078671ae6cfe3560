"""Users' own health rules and ignore list."""

import json
import sys

import pytest
import yaml
from click.testing import CliRunner

from tests.diagnose.objects import causes, custom, judge, make, pod, rollout
from upwell import SetupError
from upwell.cli.commands.why import command
from upwell.diagnose.options import configured
from upwell.diagnose.rules import find_rules_file, load_rules
from upwell.diagnose.walk.scope import USER

pytest.importorskip("cel_expr_python")

CHECK = {
    "apiVersion": "example.com/v1",
    "kind": "Tenant",
    "inProgress": "status.?busy.orValue(false)",
    "failed": "status.colour == 'red'",
    "current": "status.colour.lowerAscii() == 'green'",
}


def tenant(**status):
    return make("example.com/v2/Tenant", "a", **({"status": status} if status else {}))


async def under(rules, *objects):
    return await judge(*objects, scope=configured(USER, rules=rules, logs=False))


@pytest.mark.parametrize(
    ("status", "verdict", "says"),
    [
        ({"colour": "Green"}, "ready", None),
        ({"colour": "red"}, "failing", "the rule's `failed` is true: status.colour == 'red'"),
        ({"colour": "red", "busy": True}, "progressing", "`inProgress` is true"),
        ({"colour": "amber"}, "progressing", "`current` is false"),
        ({"size": 1}, "progressing", 'Key not found in map : "colour"'),
        ({}, "progressing", '"status"'),
        ({"colour": 7}, "unknown", "cannot be evaluated"),
        ({"busy": "yes"}, "unknown", "not a bool"),
        ({"colour": "\ud800"}, "unknown", "cannot be evaluated"),
    ],
)
async def test_the_first_expression_that_is_true_gives_the_verdict(status, verdict, says):
    diagnosis = await under({"healthCheckExprs": [CHECK]}, tenant(**status))
    assert (diagnosis.verdict, diagnosis.terminal) == (verdict, verdict == "failing")
    assert all(says in cause.message for cause in diagnosis.root_causes)


@pytest.mark.parametrize("kind", ["TENANT", "tenants"])
async def test_a_kind_is_matched_however_it_is_spelled(kind):
    assert (await under({"healthCheckExprs": [CHECK | {"kind": kind}]}, tenant(colour="red"))).verdict == "failing"


async def test_an_unobserved_generation_comes_before_the_rule():
    stale = tenant(colour="green", observedGeneration=1)
    stale["metadata"]["generation"] = 2
    assert causes(await under({"healthCheckExprs": [CHECK]}, stale)) == ["Tenant/a GenerationNotObserved"]


async def test_the_walk_goes_on_below_an_object_that_a_rule_judges():
    parent = tenant(colour="amber")
    found = await under({"healthCheckExprs": [CHECK]}, parent, pod("web", "crashing", owner=parent))
    assert causes(found) == ["Pod/web CrashLoopBackOff"]


async def test_a_rule_without_a_kind_is_for_the_rest_of_its_group():
    rules = {"healthCheckExprs": [CHECK, {"apiVersion": "example.com/v1", "current": True}]}
    assert (await under(rules, custom("Site", "a", "failing"))).verdict == "ready"
    assert (await under(rules, tenant(colour="red"))).verdict == "failing"


@pytest.mark.parametrize(
    ("entry", "verdict"),
    [
        ("deploy/web", "ready"),
        ("Deployment", "ready"),
        ({"kind": "deployments.apps", "name": "w*", "namespace": "shop"}, "ready"),
        ({"selector": "app in (web)"}, "ready"),
        ({"selector": {"app": "web"}}, "ready"),
        ("deploy/we", "failing"),
        ({"kind": "deployment.example.com"}, "failing"),
        ({"kind": "Deployment", "namespace": "other"}, "failing"),
    ],
)
async def test_an_ignored_object_counts_as_ready(entry, verdict):
    assert (await under({"ignore": [entry]}, *rollout("crashing"))).verdict == verdict


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ({"healthChecks": []}, "unknown field `healthChecks`; a rules file has the keys"),
        ({"healthCheckExprs": [CHECK | {"failed": "a b("}]}, r"healthCheckExprs\[0\]: `failed` is not valid CEL: 1:3"),
        ({"healthCheckExprs": [CHECK | {"inprogress": "true"}]}, r"`inprogress` - at `healthCheckExprs\[0\]`"),
        ({"healthCheckExprs": [CHECK | {"current": ""}]}, "`current` is empty"),
        ({"healthCheckExprs": [CHECK | {"apiVersion": "example.com"}]}, "needs a group and a version"),
        ({"healthCheckExprs": [CHECK | {"kind": "Tenant.example.com"}]}, "as its objects do"),
        ({"healthCheckExprs": [CHECK, CHECK]}, r"\[1\]: there is a rule for Tenant already"),
        ({"ignore": [{}]}, r"ignore\[0\]: it would ignore everything"),
        ({"ignore": ["apps/v1/Deployment"]}, "as kubectl takes it"),
        ({"ignore": [{"selector": "a b"}]}, "not a label selector"),
        ("no-such.yaml", "cannot read the rules no-such.yaml"),
    ],
)
def test_a_mistake_is_named_with_its_place(rules, says):
    with pytest.raises(SetupError, match=says):
        load_rules(rules)


def test_only_expressions_need_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "upwell.diagnose.rules.expressions", raising=False)
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    assert load_rules({"ignore": ["pod"]}).ignores(pod("web", "ready"))
    with pytest.raises(SetupError, match=r"pip install 'upwell\[rules\]'"):
        load_rules({"healthCheckExprs": [CHECK]})


@pytest.mark.parametrize(
    "document",
    [{"healthCheckExprs": [CHECK]}, [CHECK], {"kind": "Kustomization", "spec": {"healthCheckExprs": [CHECK]}}],
    ids=["ours", "a bare list", "flux"],
)
def test_the_nearest_file_is_used_unless_another_is_named(document, tmp_path, monkeypatch):
    (tmp_path / ".upwell.yaml").write_text(yaml.safe_dump(document))
    (tmp_path / "deploy").mkdir()
    monkeypatch.chdir(tmp_path / "deploy")

    def run(*args):
        return CliRunner().invoke(command, ["-f", "-", *args], input=json.dumps(tenant(colour="red")))

    assert (run().exit_code, run().stderr) == (1, f"Using the rules in {tmp_path}/.upwell.yaml\n")
    assert (run("--rules", "../.upwell.yaml").exit_code, run("--rules", "").exit_code) == (1, 0)


def test_the_search_stops_at_a_repository(tmp_path):
    (tmp_path / ".upwell.yaml").touch()
    (tmp_path / "project/.git").mkdir(parents=True)
    assert find_rules_file(tmp_path / "project") is None


def test_a_survey_does_not_report_the_pods_of_an_ignored_workload(tmp_path):
    (tmp_path / "rules.yaml").write_text("ignore: [deploy/web]")
    arguments = ["-f", "-", "--rules", str(tmp_path / "rules.yaml")]
    service = make("v1/Service", "web", spec={"selector": {"app": "web"}})
    dump = json.dumps([*rollout("crashing"), service, *rollout("ready", name="api")])
    assert CliRunner().invoke(command, arguments, input=dump).exit_code == 0
