"""Drawing and shrinking, with no cluster: a trial is a function of its script."""

import asyncio

import pytest

from upwell.testing.explore.actions import ACTIONS
from upwell.testing.explore.faults import FAULTS
from upwell.testing.explore.fields import is_at, leaves_of, other_values
from upwell.testing.explore.rules import Breach
from upwell.testing.explore.script import Step
from upwell.testing.explore.search import Search
from upwell.testing.explore.trial import Played


async def search(fails=lambda script: False, *, seed=0, steps=400, width=2):
    """Return the search, and the scripts that it played."""
    scripts = []

    async def play(script):
        named = [step and Step(step.action, "Widget/w", "", step.fault) for step in script]
        played = Played(steps=named, disturbances=len([step for step in named if step]))
        scripts.append(played.script)
        played.breach = Breach("drift", "") if fails(played.script) else None
        return played

    found = Search(play, play, seed=seed, steps=steps, width=width)
    await found.run()
    return found, scripts


async def test_a_seed_gives_the_same_scripts_which_hold_every_action_and_fault():
    found, scripts = await search()
    assert found.failure is None
    assert 400 <= found.disturbances < 460
    assert {step.action for script in scripts for step in script} == set(ACTIONS)
    assert {step.fault for script in scripts for step in script} == set(FAULTS)
    assert (await search())[1] == scripts
    assert (await search(seed=1))[1] != scripts


async def test_a_failure_keeps_only_the_steps_and_faults_that_it_needs():
    def fails(script):
        crashes = [n for n, step in enumerate(script) if step.fault == "crash"]
        return bool(crashes) and any(step.action == "delete" for step in script[crashes[0] + 1 :])

    found, scripts = await search(fails)
    assert len(found.failure.script) > 10
    first, second = found.shortest.script
    assert (first.fault, str(second)) == ("crash", "delete Widget/w")
    assert len(scripts) < 60


async def test_an_error_in_a_trial_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        await search(lambda script: 1 / 0)


async def test_a_search_that_is_cancelled_ends_its_trials():
    began, ended = asyncio.Event(), asyncio.Event()

    async def hang(script):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    task = asyncio.create_task(Search(hang, hang, seed=0, steps=5, width=1).run())
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended.is_set()


@pytest.mark.parametrize(
    "step",
    [
        Step("restart"),
        Step("fail", "Server/db", "", "lost-rule", "Server"),
        Step("edit-child", "ConfigMap/it's", "/data/a b", "down"),
    ],
)
def test_a_step_reads_back_as_it_was_written(step):
    assert Step.parse(str(step)) == step


def test_an_edit_reaches_labels_and_empty_fields_and_leaves_urls_alone():
    manifest = {
        "kind": "X",
        "metadata": {"name": "x", "labels": {"a/b": "c"}},
        "spec": {"rules": [], "to": ["http://a"]},
    }
    edits = {pointer: other_values(value, encoded=False) for pointer, value in leaves_of(manifest).items()}
    assert edits == {"/spec/rules": [[{}], ["explore"]], "/spec/to/0": [], "/metadata/labels/a~1b": ["cx"]}


@pytest.mark.parametrize(
    ("path", "pointers"),
    [
        ("spec.replicas", ["/spec/replicas"]),
        ("spec.ports[*].port", ["/spec/ports/0/port", "/spec/ports/1/port"]),
        ("spec.ports[name=web]", ["/spec/ports/1/name", "/spec/ports/1/port"]),
        ("metadata.labels['example.com/tier']", ["/metadata/labels/example.com~1tier"]),
    ],
)
def test_a_path_of_leave_covers_its_own_fields_and_no_others(path, pointers):
    ports = [{"name": "admin", "port": 81}, {"name": "web", "port": 80}]
    obj = {
        "metadata": {"labels": {"example.com/tier": "a"}},
        "spec": {"replicas": 1, "replicasMax": 2, "ports": ports},
    }
    assert [pointer for pointer in leaves_of(obj) if is_at(path, pointer, obj)] == pointers
