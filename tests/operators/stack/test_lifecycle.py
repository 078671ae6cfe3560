"""Previews, drift, destroys, and sources in git."""

import pytest

from tests.operators.stack.rig import EXPORTS_ONE, SLOW, Repository, tiny_wheel, words

PROJECT = {"Pulumi.yaml": "name: app\nruntime: python\n"}


async def test_every_resource_that_fails_is_a_cause_and_only_a_destroy_frees_the_stack(cluster, rig):
    await rig.start()
    (rig.cloud / "bucket.fail").write_text("quota exceeded")
    (rig.cloud / "queue.fail").write_text("name taken")
    program = await rig.program(rig.resources("queue", "bucket", "topic"))
    template = {"spec": {"continueOnError": True}}
    stack = await rig.stack(destroyOnFinalize=True, maxUpdateFailures=1, updateTemplate=template)
    status = (await rig.stalled(stack, "ResourceFailed")).status
    urn = "urn:pulumi:dev::app::pulumi-python:dynamic:Resource"
    assert [(cause.reason, cause.message) for cause in status.failure.root_causes] == [
        ("ResourceFailed", f"create {urn}::bucket: Exception: quota exceeded"),
        ("ResourceFailed", f"create {urn}::queue: Exception: name taken"),
    ]
    assert status.last_update.message == "create bucket: Exception: quota exceeded (and 1 more)"

    # No Update has succeeded, but the topic exists.
    (rig.cloud / "topic.fail").write_text("it has subscribers")
    await cluster.delete(program)
    await cluster.delete(stack)
    stack = await rig.until(stack, lambda now: now.status.last_update.type == "destroy", root_cause="ResourceFailed")
    assert stack.metadata.finalizers == ["stack.upwell.dev/finalizer"]
    assert stack.status.last_update.message == "delete topic: Exception: it has subscribers"

    (rig.cloud / "topic.fail").unlink()
    await rig.request(stack)
    await cluster.until_gone(stack, timeout=SLOW)
    assert (rig.stored_resources(), (rig.cloud / "topic").exists()) == ([], False)


@pytest.mark.soak
async def test_a_preview_creates_nothing_and_a_refresh_repairs_drift(cluster, rig):
    await rig.start()
    bucket = rig.cloud / "bucket"
    await rig.program("raise ValueError('not yet')\n")
    stack = await rig.stack(preview=True, retryMaxBackoffDurationSeconds=300)
    stack = await rig.until(stack, root_cause="ProgramError")
    assert words(stack, "Reconciling") == ("True", "PreviewFailed", "1 update failure(s)")

    await rig.program(rig.resources("bucket"))
    stack = await rig.until(stack, ready=True)
    assert (stack.status.last_update.type, stack.status.outputs, bucket.exists()) == ("preview", None, False)
    assert stack.status.message == "preview succeeded: create 2; would create bucket"
    assert stack.status.last_update.changes == ["create urn:pulumi:dev::app::pulumi-python:dynamic:Resource::bucket"]

    resync = {"continueResyncOnCommitMatch": True, "resyncFrequencySeconds": 5}
    stack = await rig.until(await rig.stack(refresh=True, destroyOnFinalize=True, **resync), ready=True)
    bucket.unlink()
    await cluster.eventually(bucket.exists, timeout=SLOW)

    await cluster.client.delete("stack.upwell.dev/v1alpha1/Stack", "app", propagation="Foreground")
    await cluster.until_gone(stack, timeout=SLOW)
    assert not bucket.exists()


@pytest.mark.soak
async def test_drift_that_is_not_expected_stops_every_retry_until_it_is_undone(rig):
    await rig.start()
    await rig.program(rig.resources("bucket") + "import tiny\n", files={"pyproject.toml": needs_tiny(rig.folder)})
    stack = await rig.after_a_run(await rig.stack(refresh=True, expectNoRefreshChanges=True, maxUpdateFailures=2))
    (rig.cloud / "bucket").unlink()
    await rig.request(stack)
    stalled = await rig.stalled(stack, "UnexpectedChanges")
    assert stalled.status.message.startswith("changed outside Pulumi: bucket;")
    assert not (rig.cloud / "bucket").exists()

    (rig.cloud / "bucket").touch()
    await rig.request(stack, "once more")
    await rig.until(stack, ready=True)


def needs_tiny(folder):
    return f'[project]\nname = "p"\nversion = "0"\ndependencies = ["tiny @ {tiny_wheel(folder)}"]\n'


async def test_a_stack_in_a_terminating_namespace_says_how_to_let_it_go(cluster, rig):
    await rig.start()
    stack = await rig.stalled(await rig.stack(destroyOnFinalize=True), "SourceUnavailable")
    deployed = {"status": {"projectInfo": {"name": "app", "runtime": "python"}}}
    await cluster.patch(stack, deployed, subresource="status")
    await cluster.client.delete("v1/Namespace", cluster.namespace)
    await cluster.delete(stack)
    stack = await rig.stalled(stack, "NamespaceTerminating")
    assert "destroyOnFinalize" in words(stack, "Stalled")[2]

    await cluster.patch(stack, {"spec": {"destroyOnFinalize": False}})
    await cluster.until_gone(stack)


async def test_a_repository_that_comes_back_costs_no_update_and_odd_names_are_data(rig):
    await rig.start()
    odd = "-x; $(touch${IFS}owned) `id`"
    repository = Repository(rig.folder / f"repo {odd}")
    main = f"import pulumi\npulumi.export('seen', [pulumi.Config().get(key) for key in ({odd!r}, 'json')])\n"
    files = {**PROJECT, "__main__.py": main, "requirements.txt": "--no-index\npulumi\n"}
    commit = repository.commit({f"{odd}/{name}": text for name, text in files.items()})
    repository.git("update-ref", "refs/heads/--upload-pack=$(id);x", commit)
    config = {odd: f"--{odd}\n", "json": {"a": [1, None]}}
    source = {"projectRepo": str(repository.path), "repoDir": odd, "resyncFrequencySeconds": 1, "config": config}
    stack = await rig.until(await rig.stack(**source, branch="--upload-pack=$(id);x"), ready=True)
    last = stack.status.last_update
    assert (last.last_successful_commit, stack.status.outputs) == (commit, {"seen": [f"--{odd}\n", '{"a":[1,null]}']})

    away = repository.path.rename(rig.folder / "away")
    failing = await rig.until(stack, root_cause="SourceUnavailable")
    assert words(failing, "Reconciling")[1] == "RetryingAfterFailure"
    away.rename(repository.path)
    assert (await rig.until(stack, ready=True)).status.last_update == last
    assert len(await rig.updates()) == 1

    assert (
        "has no branch 'nope'"
        in words(await rig.stalled(await rig.stack(**source, branch="nope"), "SourceUnavailable"), "Stalled")[2]
    )
    failure = (
        await rig.until(await rig.stack(**source, commit="0" * 40), root_cause="SourceUnavailable")
    ).status.failure
    assert (failure.reason, failure.step, failure.terminal) == ("WorkspaceFailed", "fetch", False)
    assert failure.message.endswith(f"has no commit {'0' * 40}")


@pytest.mark.soak
async def test_backoff_survives_a_restart_and_a_pushed_fix_skips_it(rig):
    running = await rig.start()
    repository = Repository(rig.folder / "repo")
    repository.commit({**PROJECT, "__main__.py": "raise ValueError('broken')\n"})
    source = {"projectRepo": repository.path.as_uri(), "branch": "main", "shallow": True, "resyncFrequencySeconds": 2}
    stack = await rig.stack(**source, retryMaxBackoffDurationSeconds=None, maxUpdateFailures=9)
    await rig.until(stack, lambda now: now.status.last_update.failures == 2)
    await running.stop()
    await rig.start()
    await rig.until(stack, lambda now: now.status.last_update.failures == 3)
    first, second, third = await rig.updates()
    assert 10 <= (second.metadata.creation_timestamp - first.status.end_time).total_seconds() < 30
    assert 30 <= (third.metadata.creation_timestamp - second.status.end_time).total_seconds() < 90

    fix = repository.commit({"__main__.py": EXPORTS_ONE})
    assert (await rig.until(stack, ready=True)).status.last_update.last_successful_commit == fix
    assert ((await rig.updates())[-1].metadata.creation_timestamp - third.status.end_time).total_seconds() < 90
