"""A destroy has the source that was deployed, and does without one that is gone."""

import shutil

import pytest

from tests.operators.stack.rig import EXPORTS_ONE, SLOW, Repository, skip_without_dynamic_providers
from upwell.manifests.rbac import rbac_rules
from upwell.operators.stack import operator

# The state holds the provider by the name of its module, so deleting the resource needs the file.
MAIN = "from thing import Thing\nThing('t')\n"
THING = """
from pulumi.dynamic import CreateResult, Resource, ResourceProvider
class Provider(ResourceProvider):
    def create(self, props): return CreateResult("id", {})
class Thing(Resource):
    def __init__(self, name): super().__init__(Provider(), name, {})
"""
PROJECT = "name: app\nruntime: python\n"


async def programs(cluster):
    listed = await cluster.client.list("stack.upwell.dev/v1alpha1/Program", namespace=cluster.namespace)
    return [program["metadata"]["name"] for program in listed]


@pytest.mark.soak
async def test_a_program_in_two_files_is_destroyed_after_a_bad_edit_and_its_deletion(cluster, rig):
    skip_without_dynamic_providers()
    await rig.start(kubeconfig=(await cluster.account(rbac_rules(operator))).kubeconfig)
    await rig.program(MAIN, files={"thing.py": THING})
    stack = await rig.after_a_run(await rig.stack(destroyOnFinalize=True, maxUpdateFailures=1))
    program = await rig.program("raise ValueError('no thing.py here')\n")
    assert (await rig.stalled(stack, "ProgramError")).status.deployed_source == stack.status.deployed_source

    await cluster.delete(program)
    await cluster.client.delete("stack.upwell.dev/v1alpha1/Stack", "app", propagation="Foreground")
    await cluster.until_gone(stack, timeout=SLOW)
    assert (rig.stored_resources(), await programs(cluster)) == ([], [])


@pytest.mark.soak
async def test_a_destroy_that_needs_its_repository_gets_it_back_at_the_deployed_commit(cluster, rig):
    skip_without_dynamic_providers()
    await rig.start()
    repository = Repository(rig.folder / "repo")
    repository.commit({"Pulumi.yaml": PROJECT, "__main__.py": MAIN, "thing.py": THING})
    spec = {"destroyOnFinalize": True, "workspaceReclaimPolicy": "Delete", "resyncFrequencySeconds": 3600}
    stack = await rig.stack(projectRepo=str(repository.path), branch="main", maxUpdateFailures=99, **spec)
    await rig.after_a_run(stack)
    repository.commit({"thing.py": "raise ValueError('never deployed')\n"})
    away = repository.path.rename(rig.folder / "away")
    await cluster.delete(stack)
    await rig.until(stack, lambda now: "No module named 'thing'" in now.status.last_update.message)

    away.rename(repository.path)
    await cluster.until_gone(stack, timeout=SLOW)
    assert rig.stored_resources() == []


async def test_a_destroy_without_its_source_still_finds_the_backend_that_the_project_named(cluster, rig):
    await rig.start()
    (folder := rig.folder / "project").mkdir()
    (folder / "Pulumi.yaml").write_text(PROJECT + "backend: {url: 'file://~'}\n")
    (folder / "__main__.py").write_text(EXPORTS_ONE)
    template = {"spec": {"local": {"dir": str(folder)}}}
    spec = {"backend": None, "programRef": None, "workspaceTemplate": template, "workspaceReclaimPolicy": "Delete"}
    stack = await rig.stalled(await rig.stack(**spec), "ProjectInvalid")
    assert "the state at file://~ would be lost" in stack.status.message

    (folder / "Pulumi.yaml").write_text(PROJECT + f"backend: {{url: '{rig.state.as_uri()}'}}\n")
    await rig.request(stack)
    await rig.after_a_run(await rig.stack(destroyOnFinalize=True, **spec))
    assert rig.stored_resources() != []
    shutil.rmtree(folder)
    await cluster.delete(stack)
    await cluster.until_gone(stack, timeout=SLOW)
    assert rig.stored_resources() == []
