"""A failed container's log, on its root cause."""

import base64
import json

import pytest
from click.testing import CliRunner

from tests.diagnose.objects import NOW, make, pod, rollout
from upwell.cli.commands.why import command
from upwell.diagnose.options import with_logs
from upwell.diagnose.sources.dump.logs import LogKey, SavedLogs
from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.walk.scope import OPERATOR, USER
from upwell.diagnose.walk.walker import diagnose
from upwell.status.bounds import MAX_MESSAGE_BYTES

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJzaG9wIn0.c2lnbmF0dXJl"


async def root_cause(target, *others, previous=None, current=None, scope=USER):
    logs = SavedLogs()
    for is_previous, text in ((True, previous), (False, current)):
        logs.add({LogKey("shop", "web", "app", is_previous): (text or "").encode()})
    diagnosis = await diagnose(target, Snapshot([target, *others], logs), scope=with_logs(scope, True))
    (cause,) = diagnosis.to_dict()["rootCauses"]
    return cause


@pytest.fixture
def why(tmp_path):
    (tmp_path / "objects.json").write_text(json.dumps(rollout("crashing", "crashing")))
    for name in ("web-1-0", "web-1-1"):
        (folder := tmp_path / "pods/logs/shop" / name).mkdir(parents=True)
        (folder / "app-previous.log").write_text(f"INFO up\nFATAL {name}: \x1b]0;x\x07[bold]no disk\nINFO down\n")
    return lambda *args: CliRunner().invoke(command, ["-f", str(tmp_path), *args], catch_exceptions=False).stdout


def test_one_log_stands_for_equal_pods_and_is_shown_as_text(why):
    text = why("deploy/web")
    assert '  From the log of "app", previous run:\n  │ FATAL web-1-0: \\x1b]0;x\\x07[bold]no disk\n\n' in text
    assert "web-1-1" not in text
    assert "kubectl logs" not in text


def test_no_logs_leaves_the_log_unread(why):
    assert "no disk" not in why("--no-logs") + why("--no-logs", "-o", "json")
    assert "kubectl logs web-1-0" in why("--no-logs")


async def test_the_run_that_died_is_read():
    cause = await root_cause(pod("web", "crashing"), previous="ERROR died", current="ERROR other")
    assert cause["log"] == {"container": "app", "previous": True, "lines": ["ERROR died"]}
    assert cause["message"].endswith("keeps crashing; its log says: ERROR died")


@pytest.mark.parametrize(
    "lost",
    [
        "unable to retrieve container logs for containerd://1",
        'failed to try resolving symlinks in path "/var/log/pods/shop_web_1/app/3.log": no such file or directory',
        'failed to open log file "/var/log/pods/shop_web_1/app/3.log": no such file or directory',
    ],
)
async def test_the_current_log_serves_where_the_previous_one_is_lost(lost):
    assert (await root_cause(pod("web", "crashing"), previous=lost, current="died"))["log"]["lines"] == ["died"]


async def test_a_hanging_init_container_is_read_and_a_starting_one_is_not():
    starting = pod("web", "unready")
    starting["status"]["containerStatuses"][0]["state"]["running"] = {"startedAt": NOW}
    assert "log" not in await root_cause(starting, current="loading")
    starting["status"]["initContainerStatuses"] = starting["status"].pop("containerStatuses")
    assert (await root_cause(starting, current="waiting for db"))["log"]["lines"] == ["waiting for db"]
    assert "log" not in await root_cause(starting, current="waiting for db", scope=OPERATOR)


async def test_a_termination_message_that_is_the_logs_end_gives_way_to_its_telling_lines():
    cause = await root_cause(pod("web", "crashing", message="INFO loading\n" * 70 + "KeyError: 'URL'"))
    assert cause["message"].endswith("keeps crashing; its log says: KeyError: 'URL'")


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("postgres://shop:hunter2@db/shop", "postgres://[secret]@db/shop"),
        ("DB_PASSWORD=hunter2 PORT=80", "DB_PASSWORD=[secret] PORT=80"),
        ("{'api_key': 'a b', 'user': 'shop'}", "{'api_key': [secret], 'user': 'shop'}"),
        ('body="{\\"token\\":\\"abc\\"}"', 'body="{\\"token\\":[secret]}"'),
        ("password: hunter2", "password: [secret]"),
        ('{"password"=>"hunter2"}', '{"password"=>[secret]}'),
        ("{User:shop Password:hunter Port:80}", "{User:shop Password:[secret] Port:80}"),
        ("shop:hunter2@tcp(db:3306)/shop", "shop:[secret]@tcp(db:3306)/shop"),
        (f"rejected {JWT}", "rejected [secret]"),
        ("AccountName=shop;AccountKey=c2hvcA==;", "AccountName=shop;AccountKey=[secret];"),
        ("tried from-the-env", "tried [secret]"),
        ("tried from-a-secret", "tried [secret]"),
        ('invalid token: expired; secret "db" not found', 'invalid token: expired; secret "db" not found'),
    ],
)
async def test_credentials_are_hidden(logged, shown):
    container = {"name": "app", "env": [{"name": "DB_PASSWORD", "value": "from-the-env"}]}
    crashing = pod("web", "crashing", spec={"containers": [container | {"envFrom": [{"secretRef": {"name": "db"}}]}]})
    secret = make("v1/Secret", "db", data={"key": base64.b64encode(b"from-a-secret").decode()})
    assert (await root_cause(crashing, secret, previous=f"ERROR {logged}"))["log"]["lines"] == [f"ERROR {shown}"]


@pytest.mark.parametrize(
    ("logged", "state", "blamed"),
    [
        ("dial tcp 10.96.0.7:5432: connect: connection refused", "pulling", "db-0"),
        ("could not connect to postgres://db.shop.svc.cluster.local/shop", "pulling", "db-0"),
        ("connect ETIMEDOUT 10.96.0.7:5432", "pulling", "db-0"),
        ("can't connect to remote host (10.96.0.7): Connection refused", "pulling", "db-0"),
        ("Failed to connect to db port 5432 after 2 ms", "pulling", "db-0"),
        ("db-0.db:5432 - no response", "pulling", "db-0"),
        ("could not connect to postgres://db/shop", "ready", "web"),
        ("could not connect to postgres://db.example.com/shop", "pulling", "web"),
        ("dial tcp: lookup db: no such host", "pulling", "web"),
        ("the setting db:5432 is malformed", "pulling", "web"),
    ],
)
async def test_a_crash_for_a_service_that_cannot_answer_leads_to_that_services_pod(logged, state, blamed):
    spec = {"selector": {"app": "db"}, "clusterIP": "10.96.0.7", "ports": [{"port": 5432}]}
    others = make("v1/Service", "db", spec=spec), pod("db-0", state, metadata={"labels": {"app": "db"}})
    cause = await root_cause(pod("web", "crashing"), *others, previous=f"ERROR {logged}")
    assert cause["object"]["name"] == blamed


@pytest.mark.parametrize(
    ("host", "blamed"), [("db.data", "db-0"), ("db-0.db.data", "db-0"), ("10.96.0.7", "db-0"), ("db", "web")]
)
async def test_a_call_is_followed_into_another_namespace(host, blamed):
    service = make("v1/Service", "db", namespace="data", spec={"selector": {"app": "db"}, "clusterIP": "10.96.0.7"})
    server = pod("db-0", "pulling", namespace="data", metadata={"labels": {"app": "db"}})
    cause = await root_cause(pod("web", "crashing"), service, server, previous=f"ERROR {host}:5432: refused")
    assert cause["object"]["name"] == blamed


async def test_long_lines_fit_a_message_and_keep_both_ends():
    log = "".join(f"ERROR {letter} {'word ' * 5000}refused\n" for letter in "abcdefg")
    cause = await root_cause(pod("web", "crashing"), previous=log)
    assert len(cause["message"]) < MAX_MESSAGE_BYTES
    assert all(line.startswith("ERROR") and line.endswith("refused") for line in cause["log"]["lines"])


@pytest.mark.parametrize(
    "line", ["2026-01-05 10:0{0}:00.1{0} UTC [2{0}] FATAL:  no disk", "F010{0} 10:00:0{0}.000001  {0} a.go:2] no disk"]
)
async def test_what_an_operator_stores_is_the_same_for_each_run(line):
    first, second = [await root_cause(pod("web", "crashing"), previous=line.format(n), scope=OPERATOR) for n in (1, 2)]
    assert first == second
    assert "no disk" in first["message"]


async def test_an_operator_that_asks_for_logs_gets_the_termination_message():
    cause = await root_cause(pod("web", "crashing", message="no disk"), previous="other", scope=OPERATOR)
    assert cause["message"].endswith("its log says: no disk")


def test_a_real_support_bundle_gives_the_line_that_only_its_log_has(shared_data):
    arguments = ["-f", str(shared_data / "bundles/support-bundle.tar.gz"), "deploy/velero"]
    assert 'unknown command "server-junk"' in CliRunner().invoke(command, arguments).stdout
