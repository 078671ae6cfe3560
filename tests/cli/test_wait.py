import io
import json

import click
import pytest
import yaml
from rich.console import Console

from tests.diagnose.live import definition, deployment, doodad, manifest, over_quota, report, template
from upwell.cli.arguments.inspection import seconds_of
from upwell.cli.commands import wait
from upwell.cli.render.progress import ProgressDisplay
from upwell.diagnose.diagnosis import lone_diagnosis
from upwell.diagnose.wait.loop import Progress
from upwell.diagnose.wait.manifests import read_manifests
from upwell.errors import SetupError
from upwell.status.cause import ObjectRef


async def test_a_failure_that_outlasts_the_grace_exits_1_with_its_cause(cluster):
    await over_quota(cluster)

    done = await cluster.upwell("wait", "deploy/web", "--grace", "2s", "-o", "json")

    found = json.loads(done.stdout)
    assert (done.returncode, found["outcome"]) == (1, "failed")
    assert found["elapsed"] >= 2
    assert "exceeded quota: no-pods" in found["rootCauses"][0]["message"]
    (line,) = done.stderr.splitlines()
    assert "Deployment/web failing: ReplicaSet/web-" in line


async def test_a_job_that_gives_up_ends_the_wait_whatever_the_grace(cluster):
    spec = {"backoffLimit": 0, "template": template("migrate", "migrate:crash", restartPolicy="Never")}
    await cluster.apply(manifest("batch/v1/Job", "migrate", spec=spec))

    done = await cluster.upwell("wait", "job", "migrate", "--grace", "never")

    assert done.returncode == 1
    assert all(words in done.stdout for words in ("BackoffLimitExceeded", "exit code 1", "retrying cannot help"))


async def test_an_object_that_nobody_deletes_is_not_called_unready(cluster):
    await cluster.apply(manifest("v1/ConfigMap", "settings"))

    done = await cluster.upwell("wait", "cm/settings", "--for", "deleted", "--timeout", "0")

    assert (done.returncode, done.stdout.splitlines()[0]) == (
        3,
        f"ConfigMap/settings in {cluster.namespace} still exists.",
    )


def test_an_unknown_goal_is_told_of_conditions_too():
    with pytest.raises(click.BadParameter, match="ready, deleted or condition=TYPE"):
        wait.command.make_context("wait", ["deploy/web", "--for", "Available"])


async def test_a_failure_of_an_older_generation_is_no_failure(cluster):
    await cluster.apply(definition("Doodad"))
    site = await doodad(cluster, "site")
    failure = {"reason": "BadSpec", "message": "no such theme", "terminal": True}
    await report(cluster, site, False, "BadSpec", contract="upwell.dev/v1", observedGeneration=1, failure=failure)
    await cluster.patch(site, {"spec": {"theme": "dark"}})

    done = await cluster.upwell("wait", "doodad/site", "--timeout", "1s")

    assert done.returncode == 3
    assert all(words in done.stdout for words in ("GenerationNotObserved", "stale", "Timed out"))


async def test_it_waits_for_all_that_a_manifest_names_and_stops_for_what_is_suspended(cluster):
    objects = [deployment("web", "web:1"), manifest("v1/ConfigMap", "settings")]
    web, _ = [await cluster.apply(obj) for obj in objects]

    done = await cluster.upwell("wait", "-f", "-", "--settle", "1s", stdin=yaml.safe_dump_all(objects))
    assert (done.returncode, done.stdout) == (0, "All 2 objects are ready.\n")

    await cluster.patch(web, {"spec": {"paused": True}})
    done = await cluster.upwell("wait", "deploy/web")
    assert done.returncode == 3
    assert "kubectl rollout resume deployment/web" in done.stdout

    done = await cluster.upwell("wait", "deploy", "--all", "--for", "condition=Available", "--settle", "0")
    assert (done.returncode, done.stdout) == (0, "Deployment/web has the condition Available.\n")

    objects[0]["spec"]["paused"] = True
    done = await cluster.upwell("wait", "-f", "-", stdin=yaml.safe_dump_all(objects))
    assert done.returncode == 0
    assert "as its manifest asks: spec.paused is true" in done.stderr


async def test_no_access_at_the_start_is_exit_2(cluster):
    done = await cluster.upwell("wait", "deploy/web", kubeconfig=(await cluster.account([])).kubeconfig)

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_directory_of_manifests_is_read_as_kubectl_reads_it(tmp_path):
    listed = {"apiVersion": "v1", "kind": "List", "items": [manifest("v1/Service", "b")]}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump_all([manifest("v1/Pod", "a"), None, listed]))
    (tmp_path / "README.md").write_text("not a manifest")

    assert [str(ObjectRef.of(obj)) for obj in read_manifests([str(tmp_path)])] == ["Pod/a", "Service/b"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "has no Kubernetes objects"),
        ("just words", "not a Kubernetes object"),
        ("kind: Pod\nmetadata: {name: a}", "needs apiVersion"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}", "the server chooses its name"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: 7}", "put it in quotes"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\nkind: [", "line "),
    ],
)
def test_a_manifest_is_refused_rather_than_half_awaited(text, says, tmp_path):
    (tmp_path / "a.yaml").write_text(text)

    with pytest.raises(SetupError, match=says):
        read_manifests([str(tmp_path / "a.yaml")])


def test_durations_are_written_as_for_kubectl():
    assert [seconds_of(text) for text in ("0", "90", "1.5m", "1h30m", "250ms")] == [0, 90, 90, 5400, 0.25]
    for text in ("", "-5s", "5 minutes", "nan", "1e9"):
        with pytest.raises(click.BadParameter):
            seconds_of(text)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_plain_lines_in_a_log_and_live_on_a_terminal(terminal):
    ref = ObjectRef(api_version="v1", kind="Pod", name="web")
    console = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal, _environ={})

    with ProgressDisplay(timeout=300, console=console) as display:
        display(Progress(diagnosis=lone_diagnosis(ref, "failing", "Bad", "\x1b[2J[/x]\nb"), elapsed=65, due=125))

    output = console.file.getvalue()
    assert "\x1b[2J" not in output
    assert ("giving up in" in output) if terminal else output == "[ 1m5s] Pod/web failing: Bad: \\x1b[2J[/x] b\n"
