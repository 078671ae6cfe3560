import json
import shlex
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from tests.diagnose.objects import claim_without_class, custom, falsely_ready, make, pod, ref, rollout
from upwell.cli.commands.why import command
from upwell.cli.main import kubectl_complete
from upwell.errors import SetupError

TERMINAL = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None}
PIPE = {"FORCE_COLOR": None, "TTY_COMPATIBLE": None}


def run(dump, *args, env=PIPE, charset="utf-8"):
    data = dump if isinstance(dump, bytes) else json.dumps(dump).encode()
    return CliRunner(charset=charset).invoke(command, ["-f", "-", *args], input=data, env=env, catch_exceptions=False)


def answer(dump, *args):
    return json.loads(run(dump, *args, "-o", "json").stdout)


def names(document):
    return [each["object"]["name"] for each in (document, *document["others"])]


def shared(shared_data, number):
    documents = yaml.safe_load_all(next((shared_data / "dumps").glob(f"{number}-*")).read_text())
    return [obj for document in documents for obj in document.get("items", [document])]


@pytest.fixture(params=["ours", "shared"])
def unbound_claim(request):
    """A dump in which a StatefulSet waits for a claim, and the target in it."""
    if request.param == "ours":
        return claim_without_class(), "sts/db"
    return shared(request.getfixturevalue("shared_data"), "04"), "sts/metrics"


@pytest.mark.parametrize("number", range(9))
def test_each_recorded_case_gives_its_one_root_cause(shared_data, number):
    case = json.loads((shared_data / "dumps" / "cases.json").read_text())[number]
    data = (shared_data / "dumps" / case["file"]).read_bytes()
    args = [case["target"], *(["-n", case["namespace"]] if case["namespace"] else [])]

    found, text = answer(data, *args), run(data, *args)

    assert found["verdict"] in (case["verdict"], case.get("alsoVerdict"))
    assert found["terminal"] == case["terminal"]
    assert text.exit_code == {"ready": 0, "failing": 1}.get(found["verdict"], 3)
    assert not any(name in text.stdout + json.dumps(found) for name in ("Bucket", "reports", "mailer"))
    if not (expected := case["rootCause"]):
        assert found["rootCauses"] == []
        return
    (cause,) = found["rootCauses"]
    assert all(cause["object"].get(key) == expected[key] for key in ("apiVersion", "kind", "namespace"))
    assert (cause["object"]["name"], cause["count"]) == (expected["names"][0], len(expected["names"]))
    assert cause["reason"] == expected.get("reason", cause["reason"])
    assert expected["messageHolds"] in cause["message"]
    assert ("kubectl delete pod/kv-2 -n cache" in text.stdout) == case["file"].startswith("05")


def test_the_text_is_the_cause_then_the_path_then_the_next_command():
    assert run(rollout("crashing", "crashing", "ready", message="no database"), "deploy", "web").stdout == (
        "Deployment/web in shop is failing: Pod/web-1-0 keeps crashing (and 1 more like it).\n"
        "\n"
        '  │ CrashLoopBackOff: Error, exit code 7: container "app" keeps crashing: no database\n'
        "\n"
        "● Deployment/web  PodsNotReady: waiting for 3 pods to be up to date and ready "
        "(3 created, 3 updated, 1 available)\n"
        "└─ ● ReplicaSet/web-1  PodsNotReady: waiting for 3 pods to be up to date and ready (3 created, 1 available)\n"
        "   ├─ ✗ Pod/web-1-0  CrashLoopBackOff (and 1 more)\n"
        "   └─ 1 more ready\n"
        "\n"
        "Next:\n"
        "  kubectl logs web-1-0 -c app --previous -n shop\n"
        "\n"
        "The dump lacks objects that may say more. Save them, and add -f more.yaml:\n"
        "  kubectl get events -n shop -o yaml > more.yaml\n"
    )


def test_every_saved_form_gives_the_same_answer(unbound_claim, tmp_path):
    objects, target = unbound_claim
    text = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": objects})
    forms = [text, yaml.safe_dump_all(objects[::-1]), text.replace("\n", "\r\n"), f"$ kubectl get all -o yaml\n{text}"]
    for kind in {obj["kind"] for obj in objects}:
        of_kind = [obj for obj in objects if obj["kind"] == kind]
        items = [{key: value for key, value in obj.items() if key not in ("kind", "apiVersion")} for obj in of_kind]
        typed = {"apiVersion": of_kind[0]["apiVersion"], "kind": f"{kind}List", "items": items}
        (tmp_path / f"{kind}.json").write_text(json.dumps(typed))
    expected = answer(objects, target)

    assert expected["rootCauses"][0]["reason"] == "ProvisioningFailed"
    for data in (*(form.encode() for form in forms), text.encode("utf-8-sig"), text.encode("utf-16")):
        assert answer(data, target) == expected
    assert json.loads(CliRunner().invoke(command, ["-f", str(tmp_path), target, "-o", "json"]).stdout) == expected


def test_a_partial_dump_ends_at_the_pod_and_says_how_to_save_the_rest(unbound_claim):
    objects, target = unbound_claim
    partial = [obj for obj in objects if obj["kind"] in ("StatefulSet", "Pod")]

    found = answer(partial, target)

    assert [(each["object"]["kind"], each["reason"]) for each in found["rootCauses"]] == [("Pod", "Unschedulable")]
    assert "kubectl get events,persistentvolumeclaims -n " in run(partial, target).stdout


def test_events_about_a_namesake_are_not_used(unbound_claim):
    objects, target = unbound_claim
    for obj in objects:
        if obj["kind"] == "Event":
            obj["involvedObject"]["uid"] = "another"

    assert answer(objects, target)["rootCauses"][0]["object"]["kind"] == "Pod"
    assert "ProvisioningFailed" not in run(objects, target).stdout


@pytest.mark.parametrize("data", ["ours", "shared"])
def test_a_hidden_failure_is_a_warning_unless_strict(data, request):
    objects = falsely_ready() if data == "ours" else shared(request.getfixturevalue("shared_data"), "08")
    for obj in objects[:2]:
        obj["status"]["conditions"] = [{"type": type, "status": "True"} for type in ("Ready", "Synced")]
    target = f"{objects[0]['kind']}/{objects[0]['metadata']['name']}"

    assert [each["object"]["kind"] for each in answer(objects, target)["hidden"]] == ["Instance"]
    assert "says that it is ready, but Instance/" in run(objects, target).stdout
    assert (run(objects, target).exit_code, run(objects, target, "--strict").exit_code) == (0, 1)


def test_a_survey_reports_each_fault_once_on_the_highest_object_the_worst_first():
    site = custom("Site", "site", "ready", spec={"themeName": "dark"})
    theme = make("example.com/v1/Theme", "dark", spec={})
    objects = [site, theme, *rollout("starting", name="slow"), *claim_without_class(), make("v1/ConfigMap", "settings")]

    assert names(answer(objects)) == ["db", "slow", "site"]
    assert run(objects).stdout.count("ProvisioningFailed:") == 1
    assert "3 objects: 1 failing, 1 progressing, 1 ready." in run(objects).stdout
    assert names(answer(objects, "-l", "app=slow")) == names(answer(objects, "deployments")) == ["slow"]


def test_a_survey_is_not_blinded_by_a_ready_referrer_a_node_or_a_cycle():
    broken = rollout("crashing")
    node = make("v1/Node", "n1", namespace=None, status={"conditions": [{"type": "Ready", "status": "True"}]})
    peers = [custom("Peer", a, "failing", spec={"peerName": b}) for a, b in ("ab", "ba")]
    scaler = custom("Scaler", "scaler", "ready", spec={"targetRef": ref(broken[0])})

    found = answer([*broken, node, pod("static", "crashing", owner=node), *peers, scaler])

    assert names(found) == ["web", "static", "a", "scaler", "n1"]


@pytest.mark.parametrize("kind", ["Deployment", "deployments", "DEPLOY", "deployment.apps", "deployments.v1.apps"])
def test_kinds_are_spelled_as_for_kubectl(kind):
    assert names(answer(rollout("ready"), f"{kind}/web")) == ["web"]


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["site/a"], r"matches 2 objects: .*-n one.*-n two"),
        (["site/b"], "has no site/b; it has Site.example.com/a"),
        (["site/a", "-n", "three"], "no site/a in namespace three"),
        (["widget/a"], "no kind 'widget'; it has Site"),
        (["-n", "three"], "nothing in namespace three; it has one, two"),
        (["-l", "app=none"], "no object matches"),
        (["site/"], "write it like deployment/web"),
        (["-n", "one", "-A"], "give -n or -A"),
    ],
)
def test_a_target_that_is_not_clear_is_refused_with_what_there_is(args, says):
    with pytest.raises(SetupError, match=says):
        run([custom("Site", "a", "ready", namespace=namespace) for namespace in ("one", "two")], *args)


def test_a_broken_document_is_reported_and_the_rest_is_used():
    data = (yaml.safe_dump_all(rollout("crashing")) + "---\nkind: Pod\nmetadata: {name: [\n").encode()

    result = run(data, "deploy/web", "-o", "json")

    assert result.exit_code == 1
    assert result.stderr.startswith("warning: standard input, line ")
    assert [each["reason"] for each in json.loads(result.stdout)["unseen"]] == ["Unreadable"]


HOSTILE = "\x1b[2J\x1b]0;title\x07 \x9b1m \u202eevil\r[bold red]x[/] [/oops] :smile: \x7f\n::error::y"


@pytest.mark.parametrize("env", [PIPE, TERMINAL | {"COLUMNS": "200"}], ids=["pipe", "terminal"])
def test_escapes_and_markup_in_cluster_text_are_shown_as_text(env):
    parent = custom("Site", f"a{HOSTILE}", "failing", message=f"above {HOSTILE}", namespace=HOSTILE)
    objects = [parent, custom("Page", "b", "failing", message=HOSTILE, owner=parent, namespace=HOSTILE)]

    text = run(objects, env=env).stdout

    assert r"\x1b[2J\x1b]0;title\x07 \x9b1m \u202eevil\r[bold red]x[/] [/oops] :smile: \x7f" in text
    assert not any(each in text for each in ("\x1b[2J", "\x1b]", "\x07", "\x9b", "\u202e", "\r", "\x7f"))
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert run(objects, "-o", "json", env=env).stdout.replace("\n", "").isprintable()


def test_a_suggested_command_is_quoted_for_the_shell():
    text = run([custom("Site", "a; rm -rf $HOME", "failing")]).stdout

    (suggested,) = (shlex.split(line) for line in text.splitlines() if "describe" in line)
    assert suggested == ["kubectl", "describe", "site.example.com/a; rm -rf $HOME", "-n", "shop"]
    assert "kubectl logs" not in run([pod("--kubeconfig=x", "crashing")]).stdout


def test_colour_and_wrapping_are_for_a_terminal_and_no_color_holds():
    objects = rollout("crashing", message="word " * 60)
    plain = run(objects, env=TERMINAL | {"NO_COLOR": "1", "COLUMNS": "80"}).stdout

    assert "\x1b[" in run(objects, env=TERMINAL).stdout
    assert "\x1b" not in plain + run(objects).stdout
    assert max(map(len, plain.splitlines())) <= 80
    assert plain.count("word") == 60


def test_an_output_that_is_not_unicode_gets_ascii():
    text = run(rollout("crashing", message="caf\xe9 \u2603"), charset="latin-1").stdout

    assert "`- x Pod/web-1-0" in text
    assert "caf\xe9 \\u2603" in text


def test_reading_a_dump_imports_neither_the_runtime_nor_the_http_client(tmp_path):
    (tmp_path / "dump.json").write_text(json.dumps(rollout("crashing")))
    program = "from upwell.cli.main import main\ntry: main()\nfinally: import sys; print(*sys.modules, file=sys.stderr)"

    done = subprocess.run([sys.executable, "-c", program, "why", "-f", tmp_path], capture_output=True, text=True)

    assert done.returncode == 1
    assert "upwell.diagnose.walk.walker" in done.stderr.split()
    assert not {"aiohttp", "upwell.runtime", "upwell.kube.client"} & set(done.stderr.split())


def test_an_empty_file_is_one_line_and_exit_2_from_the_kubectl_plugin_too(tmp_path):
    (tmp_path / "empty.yaml").touch()
    program = "from upwell.cli.main import kubectl_why; kubectl_why()"

    done = subprocess.run(
        [sys.executable, "-c", program, "-f", tmp_path / "empty.yaml"], capture_output=True, text=True
    )

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    ("words", "offered"),
    [(["dep"], ["deployment"]), (["po/"], ["po/web-1-0"]), (["rs", "w"], ["web-1"]), (["--str"], ["--strict"])],
)
def test_kinds_and_names_are_completed(words, offered, tmp_path, monkeypatch, capsys):
    (tmp_path / "dump.json").write_text(json.dumps([*rollout("ready"), pod("$(reboot)", "ready")]))
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-why", "-f", str(tmp_path), *words])

    kubectl_complete()

    assert capsys.readouterr().out.split() == [*offered, ":4"]


def test_several_kinds_and_several_targets_are_judged_together():
    dump = [*rollout("ready"), *claim_without_class()]
    assert names(answer(dump, "deploy,sts,ds")) == ["db", "web"]
    assert names(answer(dump, "deploy/web", "sts/db", "deployment/web")) == ["db", "web"]
    assert names(answer(dump, "all,pvc")) == names(answer(dump))
    with pytest.raises(SetupError, match="no sts/typo"):
        run(dump, "deploy/web", "sts/typo")


def test_a_name_without_its_kind_is_answered_with_what_to_type():
    with pytest.raises(SetupError, match="needs its kind; the dump has Deployment/web"):
        run(rollout("ready"), "web")


def test_a_core_kind_can_be_told_from_a_vendors_kind_of_the_same_name():
    dump = [make("v1/Service", "web"), custom("Service", "web", "failing", metadata={"uid": "other"})]
    with pytest.raises(SetupError, match=r"KIND\.v1\./NAME"):
        run(dump, "service/web")
    verdicts = [answer(dump, f"{kind}/web")["verdict"] for kind in ("svc", "service.v1.", "service.example.com")]
    assert verdicts == ["ready", "ready", "failing"]


def test_numbers_and_flags_saved_as_text_keep_their_values():
    def quoted(value):
        if isinstance(value, dict):
            return {key: quoted(each) for key, each in value.items()}
        return [quoted(each) for each in value] if isinstance(value, list) else str(value)

    dump = [*rollout("crashing", "ready"), *rollout("ready", "ready", name="api")]
    dump.append(custom("Widget", "held", "ready", spec={"suspend": True}))
    assert answer(quoted(dump)) == answer(dump)
    assert "exit code 7" in answer(quoted(dump))["rootCauses"][0]["message"]


def test_a_reason_is_not_said_twice():
    assert "│ Error: exit code 7" in run([pod("once", "failed")]).stdout


def test_a_survey_keeps_a_fault_that_another_walk_passed_by():
    service = make("v1/Service", "web", spec={"selector": {"app": "typo"}})
    ingress = make("networking.k8s.io/v1/Ingress", "front", spec={"defaultBackend": {"service": {"name": "web"}}})
    assert "no pod matches its selector app=typo" in run([ingress, service, pod("other", "ready")]).stdout


def test_folded_objects_of_another_kind_are_not_taken_for_siblings():
    owner = custom("App", "shop", "progressing")
    dump = [owner, pod("a", "crashing", owner=owner), make("v1/Service", "b", owner=owner)]
    assert "1 more ready (Service)" in run(dump, "app/shop").stdout


def test_the_tree_says_a_reason_once_and_tells_causes_of_one_object_apart_by_their_words():
    def node(reason, message, *causes):
        return {"reason": reason, "message": message, "terminal": False, "causes": list(causes)}

    invalid = node("Invalid", "two fields", node("BadField", "spec.a is odd"), node("BadField", "spec.b is odd"))
    status = {"contract": "upwell.dev/v1", "failure": node("Invalid", "the spec is invalid", invalid)}
    site = {"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "blog"}, "status": status}
    tree = [line for line in run(site, "site/blog").stdout.splitlines() if "✗" in line]
    assert tree[1:] == ["├─ ✗ BadField: spec.a is odd", "└─ ✗ BadField: spec.b is odd"]


def test_no_command_describes_an_object_whose_create_was_refused():
    where = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "settings"}
    status = {
        "contract": "upwell.dev/v1",
        "failure": {"object": where, "reason": "Invalid", "message": "not a key", "terminal": False},
    }
    output = run(
        {"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "blog"}, "status": status}, "site/blog"
    ).stdout
    assert "ConfigMap/settings" in output
    assert "describe" not in output


def test_a_dump_that_does_not_fit_in_memory_is_one_line_and_exit_2(tmp_path):
    (tmp_path / "dump.json").write_text("[" + "[[]]," * 4_000_000 + "{}]")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (300 * 2**20,) * 2)"
    program = f"{limit}; from upwell.cli.main import main; main()"

    done = subprocess.run([sys.executable, "-c", program, "why", "-f", tmp_path], capture_output=True, text=True)

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "does not fit in memory" in done.stderr


def test_markdown_has_a_table_and_the_report_and_shows_the_clusters_text_only_as_code():
    name = "a`|<img src=x>"
    dump = [*rollout("crashing", message="x\n````\n# [link](x)"), custom("Site", name, "failing"), pod("b", "ready")]

    result = run(dump, "-o", "markdown")

    summary, report, rest = result.stdout.split("`````")
    assert (result.exit_code, rest) == (1, "\n\n")
    assert report == f"text\n{run(dump).stdout}"
    assert summary.startswith("### ✗ 1 of 3 objects are ready\n")
    assert "| failing | `Deployment/web` | `shop` | `Pod/web-1-0` | `CrashLoopBackOff` |" in summary
    assert "| failing | `` Site/a`¦<img src=x> `` | `shop` |" in summary


def test_a_dump_cannot_be_watched():
    assert "a dump does not change" in run(rollout("ready"), "--watch").stderr
