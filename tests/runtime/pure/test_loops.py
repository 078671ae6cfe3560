"""What counts as a loop, and how much it is slowed, on virtual time."""

import hashlib

import pytest

from tests.runtime.pure.virtual import CONFIG_MAPS, Owners, virtual_queue
from upwell.runtime.cache.store import Store
from upwell.runtime.schedule.fights import Fights
from upwell.runtime.schedule.loops import Activity, Loops
from upwell.runtime.schedule.own_writes import Repair, Write
from upwell.runtime.schedule.schedule import Schedule
from upwell.runtime.schedule.triggers import Inputs

STORE, OTHERS = Store(CONFIG_MAPS, Owners()), Store(CONFIG_MAPS, Owners())
PARENT, CHILD = ("shop", "parent"), ("shop", "child")


def run(sent, *, seconds=60, also_changes=None, answer_takes=0.02):
    """Return each attempt's failure, for a parent that applies `sent(number)` and whose child answers every write."""
    queue, loops, failures = virtual_queue(), Loops(), []
    clock, schedule = queue.clock, Schedule(PARENT, Inputs(1, 0), queue)

    def answer():
        schedule.related_changed(STORE, CHILD, 1)
        if also_changes:
            schedule.related_changed(OTHERS, ("shop", also_changes.format(len(failures))), 1)

    schedule.wake()
    while clock.time() < seconds:
        if schedule.due:
            schedule.begin_work()
            causes, manifest = schedule.begin_attempt(), sent(len(failures))
            writes = [Write((STORE, CHILD), manifest, is_apply=True)] if manifest else []
            brake = loops.judge((STORE, PARENT), Activity(causes, writes, clock.time()), clock.time())
            if brake:
                schedule.brake(brake, (1, 300))
            schedule.end_work()
            failures.append(brake and brake.failure)
            if writes:
                clock.call_at(clock.time() + answer_takes, answer)
        clock.advance(0.01)
    return failures


@pytest.mark.parametrize(
    ("value", "most"),
    [
        (lambda number: "same", 13),
        (lambda number: number % 2, 14),
        (lambda number: f"2026-01-01T00:00:{number:02}Z", 13),
        (lambda number: hashlib.sha256(bytes(number)).hexdigest(), 13),
        (lambda number: number, 38),
    ],
    ids=["repeating", "flipping", "a time", "random", "counting"],
)
def test_a_loop_fails_and_gets_few_attempts_in_a_minute(value, most):
    failures = run(lambda number: {"data": {"key": value(number)}})
    assert len(failures) <= most
    assert failures[-1].reason == "ReconcileLoop"


def test_the_pods_of_a_child_that_keeps_rolling_are_part_of_its_loop():
    failures = run(lambda number: {"restartedAt": f"2026-01-01T00:00:{number:02}Z"}, also_changes="child-pod-{}")
    assert len(failures) <= 13
    assert failures[-1].message.endswith("changes restartedAt of ConfigMap/child")


def test_the_failure_clears_when_the_writes_stop():
    failures = run(lambda number: number < 9 and {"data": "same"})
    assert [bool(each) for each in failures[8:]] == [True, False]


@pytest.mark.parametrize(
    "scenario",
    [
        {"sent": lambda number: number < 25 and {"step": number + 1}},
        {"sent": lambda number: {"step": number + 1}, "answer_takes": 3, "seconds": 300},
        {"sent": lambda number: {"data": number % 2}, "also_changes": "input", "seconds": 5},
    ],
    ids=["25 quick steps", "slow steps", "driven from outside"],
)
def test_what_is_no_loop(scenario):
    failures = run(**scenario)
    assert len(failures) > 25
    assert not any(failures)


@pytest.mark.parametrize(("period", "repairs"), [(0.1, 4), (15, 8), (600, None)])
def test_repairs_of_one_field_are_a_fight_if_they_come_at_once_or_on_and_on(period, repairs):
    fights, write = Fights(), Write((STORE, CHILD), {}, repairs=Repair("spec.replicas", "autoscaler"))
    brakes = [fights.judge((STORE, PARENT), Activity((), [write], 0), number * period) for number in range(20)]
    assert next((number for number, brake in enumerate(brakes, 1) if brake), None) == repairs

    if repairs:
        assert fights.judge((STORE, PARENT), Activity((), [], 0), 20 * period)
        assert not fights.judge((STORE, PARENT), Activity((), [], 0), 22 * period + 2)
