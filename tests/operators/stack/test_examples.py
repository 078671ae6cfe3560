"""The demo, and the manifests in examples/stack."""

import os
import sys
from pathlib import Path

import pytest

from tests.operators.stack.rig import LOCKED, words
from upwell import load_documents
from upwell.operators.stack import Stack, Update
from upwell.testing.commands import run_command

EXAMPLES = Path(__file__).parents[3] / "examples" / "stack"


@pytest.mark.slow
async def test_the_demo_meets_a_real_lock_and_recovers():
    done = await run_command([sys.executable, "-m", "upwell", "demo", "stack"], env=os.environ, stdin="", timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    assert LOCKED in done.stdout
    assert "robin@laptop" in done.stdout


async def test_the_examples_deploy_and_preview(cluster, rig):
    await rig.start()
    text = (EXAMPLES / "program.yaml").read_text().replace("file:///tmp/pulumi-state", rig.state.as_uri())
    applied = [await cluster.apply(document) for document in load_documents(text.encode(), source="program.yaml")]
    [preview] = load_documents((EXAMPLES / "preview.yaml").read_bytes(), source="preview.yaml")
    stack = await rig.until(Stack.from_dict(applied[-1]), ready=True)
    assert stack.status.outputs == {"greeting": "Hello, world", "token": "[secret]"}

    preview["spec"]["ttlAfterCompleted"] = "2s"
    update = await rig.until(Update.from_dict(await cluster.apply(preview)), ready=True)
    assert words(update, "Failed") == ("False", "UpdateSucceeded", "")
    assert words(update, "Complete") == ("True", "Updated", "")
    await cluster.until_gone(update)

    checked = await cluster.kubectl("apply", "--dry-run=server", "-f", EXAMPLES / "git.yaml")
    assert checked.returncode == 0, checked.stderr
    assert (await cluster.get(stack)).status == stack.status


async def test_an_update_waits_for_its_workspace_and_cannot_be_edited(cluster, rig):
    await rig.start()
    update = await rig.until(await rig.by_hand("early"), reason="WorkspaceNotFound")
    assert [words(update, type)[:2] for type in ("Progressing", "Failed", "Complete")] == [
        ("False", "WorkspaceNotFound"),
        ("False", "Progressing"),
        ("False", "Progressing"),
    ]
    edited = await cluster.kubectl("patch", "update/early", "--type=merge", '--patch={"spec":{"type":"destroy"}}')
    assert "immutable" in edited.stderr
    await cluster.delete(update)
    await cluster.until_gone(update)
