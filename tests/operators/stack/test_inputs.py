"""What a run is given, and what brings another: config, referred values, and prerequisites."""

import pytest

from tests.operators.stack.rig import EXPORTS_ONE, Repository, from_secret, literal, words
from upwell.manifests.rbac import rbac_rules
from upwell.operators.stack import operator

TYPED = "name: app\nruntime: python\nconfig:\n  zones: {type: array, items: {type: string}}\n"
EXPORTS_ITS_CONFIG = """
import os, pulumi
config = pulumi.Config()
db = config.require_object("db")
pulumi.export("password is set", db.pop("password")[::-1] == "2retnuh-2retnuh")
pulumi.export("seen", [db, config.require_object("zones"), config.require("a.b"), os.environ["APP_MODE"]])
print("the program says hello to", os.environ["password"])
"""
READS_THE_NETWORK = """
import pulumi
pulumi.export("seen", pulumi.StackReference("organization/net/dev").get_output("range"))
"""


async def message_column(cluster):
    return (await cluster.kubectl("get", "stacks", "--no-headers")).stdout


async def test_config_keeps_its_structure_and_only_a_changed_value_is_a_new_input(cluster, rig):
    await rig.start(kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    committed = "config:\n  app:db: {host: committed, pool: {size: 1}}\n"
    await rig.program(EXPORTS_ITS_CONFIG, files={"Pulumi.yaml": TYPED, "Pulumi.dev.yaml": committed})
    secret = await rig.secret("app", password="hunter2-hunter2")
    await rig.config_map("app", pool='{"size": 1.5e30, "on": "true", "text": "\\u0085\U0001f600: #"}', MODE="fast")
    spec = {
        "config": {"zones": ["a", "1"], "a.b": 7},
        "configRef": {"db.pool": {"name": "app", "key": "pool", "json": True, "path": True}},
        "secretsRef": {"db.password": from_secret("app", "password") | {"path": True}},
        "workspaceTemplate": {
            "spec": {
                "envFrom": [{"configMapRef": {"name": "app"}, "prefix": "APP_"}, {"secretRef": {"name": "app"}}],
                "stacks": [{"name": "dev", "config": [{"key": "db.port", "value": "5432", "path": True}]}],
                "pulumiLogLevel": 3,
            }
        },
    }
    stack = await rig.after_a_run(await rig.stack(**spec))
    db = {"host": "committed", "port": "5432", "pool": {"size": 1.5e30, "on": "true", "text": "\x85\U0001f600: #"}}
    assert stack.status.outputs == {"password is set": True, "seen": [db, ["a", "1"], "7", "fast"]}
    assert "up succeeded: create 1" in await message_column(cluster)
    log = await rig.log()
    assert "the program says hello to [secret]" in log
    assert ".go:" in log  # A line of the verbose log.
    assert "hunter2" not in log + await rig.everything_said()

    # The Secret is lost and comes back, as in a restore, with a label.
    await cluster.delete(secret)
    await rig.stalled(stack, "SpecInvalid")
    table = await message_column(cluster)
    assert ("Secret/app does not exist" in table, "up succeeded" in table) == (True, False)
    metadata = {"name": "app", "labels": {"owner": "team"}}
    await cluster.apply(secret | {"metadata": metadata})
    assert (await rig.until(stack, ready=True)).status.last_update == stack.status.last_update

    await rig.config_map("app", pool="{", MODE="fast")
    assert "holds no JSON in 'pool'" in (await rig.stalled(stack, "SpecInvalid")).status.message
    await rig.config_map("app", pool="2", MODE="fast")
    assert (await rig.after_a_run(stack, before=stack)).status.outputs["seen"][0]["pool"] == 2
    assert len(await rig.updates()) == 2


@pytest.mark.soak
async def test_a_value_of_the_wrong_type_stalls_and_upstreams_annotation_asks_for_a_run(cluster, rig):
    await rig.start()
    await rig.program(EXPORTS_ONE, files={"Pulumi.yaml": TYPED})
    assert "'zones'" in (await rig.stalled(await rig.stack(), "MissingConfig")).status.message
    stalled = await rig.stalled(await rig.stack(config={"zones": "a"}), "ConfigInvalid")
    assert "must be of type 'array<string>'" in stalled.status.message

    env = {"PULUMI_BACKEND_URL": literal(rig.state.as_uri())}
    stack = await rig.after_a_run(await rig.stack(config={"zones": ["a"]}, backend=None, env=env))
    await cluster.patch(stack, {"metadata": {"annotations": {"pulumi.com/reconciliation-request": "now"}}})
    assert (await rig.after_a_run(stack, before=stack)).status.last_update.reconcile_request == "now"


@pytest.mark.soak
async def test_a_stack_waits_for_its_prerequisite_to_run_the_same_commit_and_follows_its_outputs(cluster, rig):
    def network(text):
        return f"import os, pulumi\npulumi.export('range', pulumi.Output.secret({text} + os.environ['BITS']))\n"

    await rig.start()
    repository = Repository(rig.folder / "repo")
    projects = {f"{name}/Pulumi.yaml": f"name: {name}\nruntime: python\n" for name in ("net", "app")}
    repository.commit(projects | {"net/__main__.py": network("'old/'"), "app/__main__.py": READS_THE_NETWORK})
    await rig.secret("net", bits="8")
    source = {"projectRepo": repository.path.as_uri(), "branch": "main"}
    env = {"BITS": from_secret("net", "bits")}
    net = await rig.stack("net", repoDir="net", env=env, resyncFrequencySeconds=3600, **source)
    app = await rig.stack("app", repoDir="/app", prerequisites=[{"name": "net"}], resyncFrequencySeconds=1, **source)
    first = await rig.after_a_run(app)
    assert await rig.plain_output(first, "seen") == "old/8"

    commit = repository.commit({"net/__main__.py": rig.waits("net") + network("'new/'")})
    await rig.until_held("net")
    waiting = await rig.until(app, lambda now: now.status.message == "Stack/net is running")
    assert words(waiting, "Reconciling")[1] == "PrerequisiteNotSatisfied"
    assert len(await rig.updates("app")) == 1
    rig.release("net")
    second = await rig.after_a_run(app, before=first)
    assert (second.status.last_update.last_successful_commit, await rig.plain_output(second, "seen")) == (
        commit,
        "new/8",
    )

    await rig.secret("net", bits="16")
    third = await rig.after_a_run(app, before=second)
    assert await rig.plain_output(third, "seen") == "new/16"

    before = await cluster.get(net)
    await rig.request(net)
    assert (await rig.after_a_run(net, before=before)).status.outputs_revision == before.status.outputs_revision
    assert len(await rig.updates("app")) == 3
