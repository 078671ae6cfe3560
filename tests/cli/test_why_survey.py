"""A survey is a list of causes, the likeliest first, on one screen."""

import json

import pytest
from click.testing import CliRunner

from tests.cli.test_why_dumps import answer, names, run
from tests.diagnose.objects import ago, clock, condition, custom, event, make, pod, rollout, running, workload
from upwell.cli.commands.why import command
from upwell.healthcheck import HealthRules


def service(name):
    return make("v1/Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]})


@pytest.mark.parametrize("state", ["crashing", "starting"])
@pytest.mark.parametrize("how", ["paused", "unobserved"])
def test_an_owner_at_which_the_walk_ends_hides_no_failure(how, state):
    site = custom("Site", "shop", "ready", spec={"paused": how == "paused"}, metadata={"generation": 2})
    site["status"]["observedGeneration"] = 1

    found = answer([site, *rollout(state, owner=site)])

    assert names(found) == (["web", "shop"] if state == "crashing" else ["shop"])


def test_one_dead_node_is_one_finding_with_what_it_takes_down():
    silent = {"conditions": [condition("Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting.")]}
    dump = [make("v1/Node", "n1", namespace=None, status=silent), clock()]
    for name in "abc":
        dump += [*rollout("unready", name=name), service(name)]
        dump[-2]["spec"]["nodeName"] = "n1"

    found = answer(dump)

    assert (names(found), found["rootCauses"][0]["since"], len(found["affected"])) == (["n1"], ago(300), 6)
    assert run(dump).stdout.startswith(
        "Node/n1 is failing: it has stopped reporting.\n"
        "\n"
        "  │ NodeStatusUnknown: Kubelet stopped posting.\n"
        "  It has been so for 5m.\n"
        "\n"
        "It also affects Deployment/a in shop, Deployment/b in shop, Deployment/c in shop, Service/a in shop, "
    )


def test_what_cannot_be_a_symptom_comes_first_and_what_only_warns_last():
    unhealthy = running("a-probe", up=600, ready=False, container={"readinessProbe": {"tcpSocket": {"port": 80}}})
    chronic = pod("a-chronic", "pulling")
    chronic["status"]["conditions"] = [condition("Ready", False, at=ago(30 * 86400))]
    status = {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    budget = make("policy/v1/PodDisruptionBudget", "a-budget", status=status)
    dump = [budget, service("a-nothing"), pod("start", "starting"), chronic, unhealthy, clock()]

    found = answer([*dump, pod("crash", "crashing"), pod("pull", "pulling")])

    assert names(found) == ["pull", "crash", "a-probe", "a-chronic", "start", "a-nothing", "a-budget"]


def test_it_fits_a_screen_and_a_flag_shows_the_rest():
    dump = [custom("Site", f"site-{n}", "failing", message=f"disk {chr(0x4E00 + n)} is full") for n in range(100)]

    short, full = run(dump).stdout, run(dump, "--all").stdout

    assert short.count("\n") <= 40
    assert "more. --all shows each in full." in short
    assert full.count("is failing") == len(names(answer(dump))) == 100


def test_objects_that_say_the_same_are_told_once():
    dump = [*rollout("crashing"), *(custom("Site", f"site-{n}", "progressing") for n in range(30))]

    text = run(dump).stdout

    assert text.count("it is being created") == 1
    assert "The same goes for Site/site-1, " in text


def test_a_failed_run_that_was_retried_with_success_is_history():
    def attempt(name, age, outcome):
        metadata = {"labels": {"task": "migrate", "job-name": name}, "creationTimestamp": ago(age)}
        return make("batch/v1/Job", name, metadata=metadata, status={"conditions": [condition(outcome, True)]})

    assert answer([attempt("a", 900, "Failed"), attempt("b", 600, "Complete")])["verdict"] == "ready"
    assert answer([attempt("a", 600, "Failed"), attempt("b", 900, "Complete")])["verdict"] == "failing"


def definition(path):
    spec = {"group": "example.com", "names": {"kind": "Monitor"}}
    spec["versions"] = [{"name": "v1", "additionalPrinterColumns": [{"jsonPath": path}]}]
    status = {"conditions": [condition("Established", True)]}
    return make("apiextensions.k8s.io/v1/CustomResourceDefinition", "m", namespace=None, spec=spec, status=status)


MONITOR = make("example.com/v1/Monitor", "a", spec={})


@pytest.mark.parametrize(
    ("status", "others", "args", "verdict"),
    [
        (None, [], [], "ready"),
        (None, [], ["--strict"], "progressing"),
        (None, [custom("Monitor", "b", "ready")], [], "progressing"),
        (None, [definition(".status.hits")], [], "progressing"),
        (None, [event(MONITOR, "Rejected", "its rule is not valid")], [], "failing"),
        ({"hits": 3}, [definition(".status.hits")], [], "ready"),
        ({"hits": 3}, [definition(".status.phase")], [], "unknown"),
    ],
)
def test_a_status_is_expected_only_where_something_shows_that_one_is_written(status, others, args, verdict):
    dump = [MONITOR | {"status": status}, *others]

    assert answer(dump, *args)["verdict"] == verdict
    assert ("assumed" in run(dump, *args).stdout) == (verdict == "ready")


def test_what_many_objects_depend_on_is_walked_once(monkeypatch):
    judge, judged = HealthRules.judge, []
    monkeypatch.setattr(
        HealthRules, "judge", lambda self, obj, options: judged.append(obj) or judge(self, obj, options)
    )
    network = custom("Release", "network", "failing")
    agent = workload("DaemonSet", "agent", owner=network, status={"desiredNumberScheduled": 100})
    dump = [network, agent, *(pod(f"agent-{n}", "crashing", owner=agent) for n in range(100))]
    dump += [
        custom("Release", f"app-{n}", "progressing", spec={"dependsOn": [{"name": "network"}]}) for n in range(100)
    ]

    found = answer(dump)

    assert (names(found), len(found["affected"]), found["rootCauses"][0]["count"]) == (["network"], 100, 100)
    assert len(judged) < 5 * len(dump)


def test_a_healthy_cluster_s_must_gather_has_nothing_failing_and_fits_a_screen(shared_data):
    done = CliRunner().invoke(command, ["-f", str(shared_data / "bundles/must-gather-aws.tar.xz")])

    assert done.exit_code in (0, 3)
    assert done.stdout.count("\n") <= 40
    assert "failing" not in done.stdout


def test_in_a_support_bundle_the_crash_comes_first_with_its_log_line(shared_data):
    done = CliRunner().invoke(command, ["-f", str(shared_data / "bundles/support-bundle.tar.gz"), "-o", "json"])

    (cause,) = json.loads(done.stdout)["rootCauses"]
    assert (cause["reason"], cause["object"]["namespace"]) == ("CrashLoopBackOff", "velero")
    assert 'unknown command "server-junk"' in cause["message"]
