"""What goes wrong in a program or its setup can be read on the Stack, and leaves when it is fixed."""

import asyncio
import base64
import json
import logging
from pathlib import Path

import pytest

from tests.operators.stack.rig import EXPORTS_ONE, PASSPHRASE, from_secret, has_ended, literal, words
from upwell import ApiError

SECRETIVE = """
import os, pulumi
token = pulumi.Config().require_secret("token")
if pulumi.Config().get_bool("leak"):
    raise Exception("refused " + os.environ["API_KEY"] + " and " + pulumi.Config().require("token"))
pulumi.export("count", 1)
pulumi.export("password", token)
pulumi.export("db", {"host": "db.example", "password": token})
pulumi.export("api key", os.environ["API_KEY"])
"""
VALUES = {"token": "t0ken-of-config", "key": "k3y-of-environment", "passphrase": PASSPHRASE}


async def test_secrets_reach_the_program_and_the_outputs_secret_and_nothing_else(cluster, rig, caplog):
    caplog.set_level(logging.DEBUG, logger="upwell")
    await rig.start()
    await rig.program(SECRETIVE)
    env = {"API_KEY": from_secret("app", "key"), "PULUMI_CONFIG_PASSPHRASE": from_secret("app", "passphrase")}
    spec = {"env": env, "secretsRef": {"token": from_secret("app", "token")}, "maxUpdateFailures": 1}
    stack = await rig.stack(config={"leak": True}, **spec)
    assert "Secret/app does not exist" in words(await rig.stalled(stack, "SpecInvalid"), "Stalled")[2]

    await rig.secret("app", **VALUES)
    leaked = await rig.stalled(stack, "ProgramError")
    assert leaked.status.last_update.message == "Exception: refused [secret] and [secret] (__main__.py, line 5)"

    stack = await rig.until(await rig.stack(**spec), ready=True)
    assert words(stack, "Ready")[:2] == ("True", "ProcessingCompleted")
    assert [condition.type for condition in stack.status.conditions] == ["Ready"]
    masked = {"count": 1, "password": "[secret]", "db": {"host": "db.example", "password": "[secret]"}}
    assert stack.status.outputs == masked | {"api key": "[secret]"}
    update = await rig.update(stack.status.last_update.name)
    secret = await cluster.client.get("v1/Secret", update.status.outputs)
    assert {key: json.loads(base64.b64decode(value)) for key, value in secret["data"].items()} == {
        "count": 1,
        "password": VALUES["token"],
        "db": {"host": "db.example", "password": VALUES["token"]},
        "api_key": VALUES["key"],
    }
    assert json.loads(secret["metadata"]["annotations"]["stack.upwell.dev/secrets"]) == ["api_key", "db", "password"]
    assert secret["immutable"]
    assert secret["metadata"]["ownerReferences"][0]["uid"] == update.metadata.uid
    agent = await rig.agent()
    of_the_agent = [await asyncio.to_thread(Path(agent.cwd(), "agent.log").read_text), *agent.cmdline()]

    await rig.secret("app", **VALUES | {"passphrase": "wrong horse"})
    assert words(await rig.stalled(stack, "IncorrectPassphrase"), "Ready")[1] == "NotReadyStalled"
    await rig.secret("app", **VALUES)
    await rig.until(stack, ready=True)

    said = "".join([await rig.everything_said(), caplog.text, *of_the_agent])
    assert "refused [secret] and [secret]" in caplog.text
    assert [value for value in VALUES.values() if value in said] == []


async def test_a_program_that_raises_is_tried_three_times_and_one_that_lacks_config_once(cluster, rig):
    await rig.start()
    await rig.program('sizes = {"small": 1}\nsizes["large"]\n')
    stack = await rig.stalled(await rig.stack(workspaceReclaimPolicy="Delete"), "ProgramError")
    message = "KeyError: 'large' (__main__.py, line 2)"
    assert (stack.status.last_update.message, stack.status.last_update.failures) == (message, 3)
    assert words(stack, "Stalled") == ("True", "UpdateFailed", message)
    assert words(stack, "Ready") == ("False", "NotReadyStalled", "reconciliation is stalled")
    assert len(await rig.updates()) == 3

    await rig.program('import pulumi\npulumi.Config().require("region")\n')
    stack = await rig.stalled(stack, "MissingConfig")
    assert words(stack, "Stalled") == ("True", "UpdateFailed", "Missing required configuration variable 'app:region'")
    assert len(await rig.updates()) == 4

    # The Workspace is reclaimed after a success only, and the Updates outlive it.
    workspace, agent = await rig.workspace(), await rig.agent()
    assert words(workspace, "Ready")[:2] == ("True", "Succeeded")
    await rig.program(EXPORTS_ONE)
    await rig.until(stack, ready=True)
    await cluster.until_gone(workspace)
    assert has_ended(agent)
    status = (await cluster.get(stack)).status
    assert (status.last_update.failures, status.outputs, len(await rig.updates())) == (0, {"availableReplicas": 1}, 5)


async def test_a_failed_install_keeps_its_agent_and_does_not_hold_up_deletion(cluster, rig):
    await rig.start()
    await rig.program(files={"requirements.txt": "--no-index\n./absent\n"})
    stack = await rig.until(await rig.stack(destroyOnFinalize=True), root_cause="InstallationFailed")
    assert (stack.status.failure.step, stack.status.failure.terminal) == ("install", False)
    assert "./absent" in words(stack, "Reconciling")[2]
    agent, pips = await rig.agent(), set()

    def pip_has_run_twice_more():
        pips.update(child.pid for child in agent.children())
        return len(pips) >= 2

    await cluster.eventually(pip_has_run_twice_more)
    assert await rig.agent() == agent

    workspace = await rig.workspace()
    await cluster.delete(stack)
    await cluster.until_gone(stack)
    await cluster.delete(workspace)  # As the garbage collector will, once it has noticed the new CRDs.
    await cluster.until_gone(workspace)
    assert has_ended(agent)


async def test_mistakes_in_a_spec_stall_with_the_fix(rig):
    await rig.start()
    stack = await rig.stalled(await rig.stack(), "SourceUnavailable")
    assert words(stack, "Stalled") == ("True", "SourceUnavailable", "Program/app does not exist; create it")

    await rig.program(files={"../up.py": ""})
    assert "'../up.py' is not a plain relative path" in words(await rig.stalled(stack, "SpecInvalid"), "Stalled")[2]

    await rig.program(files={"Pulumi.yaml": "name: app\n"})
    assert "runtime" in words(await rig.stalled(stack, "ProjectInvalid"), "Stalled")[2]

    stack = await rig.stalled(await rig.stack(backend="file://./state"), "SpecInvalid")
    assert "would be lost with the workspace" in words(stack, "Stalled")[2]
    assert stack.status.last_update is None

    with pytest.raises(ApiError, match="no '-' at the start"):
        await rig.stack(stack="-dev")
    with pytest.raises(ApiError, match="exactly one of branch and commit"):
        await rig.stack(projectRepo="/repo")


async def test_an_agent_that_cannot_start_and_a_refused_config_key_name_their_step(rig):
    await rig.start()
    await rig.program()
    (rig.folder / "grpc.py").write_text("raise ImportError('a broken installation')\n")
    stack = await rig.stack(env={"PYTHONPATH": literal(str(rig.folder))})
    failure = (await rig.until(stack, root_cause="AgentStartFailed")).status.failure
    assert (failure.step, failure.terminal) == ("start", False)
    assert failure.message.endswith("ImportError: a broken installation")

    failure = (
        await rig.until(await rig.stack(config={"a:b:c:d": 1}), root_cause="InitializationFailed")
    ).status.failure
    assert (failure.step, failure.terminal) == ("config", False)
    assert "could not parse a:b:c:d" in failure.message
