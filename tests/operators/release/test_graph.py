"""Random payloads and failures, against the rules written out pair by pair."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.operators.release.payloads import config_map, definition, document
from upwell.operators.release.applying.graph import build_graph
from upwell.operators.release.applying.runner import run_graph
from upwell.operators.release.payloads.manifest import read_manifest

BODIES = {
    "plain": config_map("a", "default"),
    "job": document("batch/v1", "Job", "a", "default"),
    "namespace": document("v1", "Namespace", "made"),
    "in the namespace": config_map("a", "made"),
    "definition": definition("example.com", "Thing"),
    "of the kind": document("example.com/v1", "Thing", "a", "default"),
}
PROVIDERS = {"in the namespace": "namespace", "of the kind": "definition"}
# Each file's level and component. Two do not match the pattern, and one of those splits level 50.
FILES = {
    "0000_10_a_1.yaml": ("10", "a"),
    "0000_10_a_2.yaml": ("10", "a"),
    "0000_10_b-c_1.yaml": ("10", "b-c"),
    "0000_50_a_1.yaml": ("50", "a"),
    "0000_50_b.yaml": ("odd", ""),
    "0000_50_c_1.yaml": ("50", "c"),
    "0000_50_d_1.yaml": ("50", "d"),
    "0000_90_a_1.yaml": ("90", "a"),
    "other.yaml": ("other", ""),
}
MODES = st.sampled_from(["Initializing", "Updating", "Reconciling"])


@st.composite
def payloads(draw):
    roles = st.sampled_from([*BODIES, "plain", "plain", "plain"])
    tasks = draw(st.lists(st.tuples(st.sampled_from(list(FILES)), roles), min_size=1, max_size=20))
    tasks.sort(key=lambda task: task[0])
    first = {role: index for index, (_, role) in reversed(list(enumerate(tasks)))}
    # A payload holds an object once.
    return [
        (f, "plain" if role in PROVIDERS.values() and first[role] != i else role) for i, (f, role) in enumerate(tasks)
    ]


def depends(tasks, mode, task, earlier):
    (file, role), (earlier_file, earlier_role) = tasks[task], tasks[earlier]
    levels_between = {FILES[file][0] for file, _ in tasks[earlier : task + 1]}
    return (
        FILES[file] == FILES[earlier_file]
        or (mode == "Updating" and len(levels_between) > 1)
        or "job" in (role, earlier_role)
        or PROVIDERS.get(role) == earlier_role
    )


def graph_of(tasks, mode):
    return build_graph([read_manifest(BODIES[role], file=file) for file, role in tasks], mode)


async def dawdle(rng):
    for _ in range(rng.randrange(4)):
        await asyncio.sleep(0)


@given(payloads(), MODES, st.sets(st.integers(0, 19), max_size=4), st.integers())
def test_exactly_the_unblocked_tasks_run_and_none_before_what_it_depends_on(tasks, mode, failing, seed):
    needs = [{other for other in range(task) if depends(tasks, mode, task, other)} for task in range(len(tasks))]
    rng, started, passed = random.Random(seed), [], set()

    async def perform(task):
        assert needs[task] <= passed
        started.append(task)
        await dawdle(rng)
        passed.update({task} - failing)
        return task in passed

    asyncio.run(run_graph(graph_of(tasks, mode), perform))
    assert sorted(started) == [task for task in range(len(tasks)) if needs[task] <= passed]


@given(payloads(), MODES, st.integers(0, 40), st.integers())
def test_cancelling_in_mid_task_ends_the_pass_and_leaves_nothing_running(tasks, mode, turns, seed):
    rng = random.Random(seed)

    async def perform(task):
        try:
            await dawdle(rng)
            if task == len(tasks) - 1 or rng.random() < 0.2:
                await asyncio.Event().wait()
            return True
        finally:
            await dawdle(rng)

    async def cancel_midway():
        running = asyncio.create_task(run_graph(graph_of(tasks, mode), perform))
        for _ in range(turns):
            await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running], timeout=30)
        assert running.cancelled()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(cancel_midway())


@pytest.mark.parametrize(("mode", "width"), [("Initializing", 40), ("Updating", 16), ("Reconciling", 2)])
async def test_each_mode_runs_its_number_of_chains_at_once(mode, width):
    running, counts = set(), []

    async def perform(task):
        running.add(task)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(task)
        return True

    await run_graph(graph_of([(f"0000_50_c{n}_1.yaml", "plain") for n in range(40)], mode), perform)
    assert (max(counts), len(counts)) == (width, 40)


def test_wide_levels_and_many_jobs_need_only_a_few_edges_for_each_task():
    tasks = [(f"0000_{n // 500}0_c{n:04}_1.yaml", "job" if n % 50 == 0 else "plain") for n in range(1000)]
    assert sum(map(len, graph_of(tasks, "Updating").needs)) <= 4 * len(tasks)
