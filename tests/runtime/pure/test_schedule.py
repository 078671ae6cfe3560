"""Backoff, debounce and own writes, on virtual time."""

from contextlib import contextmanager

import pytest

from tests.runtime.pure.virtual import take, virtual_queue
from upwell.runtime.schedule.backoff import backoff_delay
from upwell.runtime.schedule.schedule import Schedule
from upwell.runtime.schedule.triggers import Inputs

KEY, STORE = ("shop", "w"), object()


@pytest.fixture
def queue():
    return virtual_queue()


@pytest.fixture
def schedule(queue):
    return Schedule(KEY, Inputs(1, 0), queue)


@contextmanager
def attempt(schedule):
    schedule.begin_work()
    schedule.begin_attempt()
    yield
    schedule.end_work()


def child_changes(schedule, name, version=1):
    schedule.related_changed(STORE, ("shop", name), version)


def test_backoff_doubles_up_to_its_limit():
    assert 1 <= backoff_delay(1, 1, 300) <= 1.1
    assert 8 <= backoff_delay(4, 1, 300) <= 8.8
    assert backoff_delay(100_000, 1, 300) == 300


def attempts_in_a_minute(schedule, queue, handler):
    attempts = 0
    schedule.wake()
    for _ in range(6000):
        if schedule.due:
            attempts += 1
            with attempt(schedule):
                handler(attempts)
        queue.clock.advance(0.01)
    return attempts


@pytest.mark.parametrize(("asked", "attempts"), [(-5, 6), (0, 6), (0.001, 64), (2, 30)])
def test_no_time_that_a_failing_handler_asks_for_makes_it_spin(schedule, queue, asked, attempts):
    def fail(_):
        schedule.failed((1, 300), asked=[asked], retry=False)

    assert attempts - 2 <= attempts_in_a_minute(schedule, queue, fail) <= attempts


def test_a_failing_handler_that_edits_its_own_spec_keeps_its_backoff(schedule, queue):
    def edit_and_stall(number):
        schedule.object_changed(STORE, number, Inputs(number + 1, 0))
        schedule.wrote(STORE, number)
        schedule.failed((1, 300), retry=False)

    assert attempts_in_a_minute(schedule, queue, edit_and_stall) == 6


@pytest.mark.parametrize(("change", "resets"), [("edit", True), ("child", False)])
def test_a_change_overtakes_a_backoff_and_only_an_edit_resets_it(schedule, queue, change, resets):
    for _ in range(4):
        schedule.failed((1, 300))
    schedule.object_changed(STORE, 2, Inputs(2, 0)) if change == "edit" else child_changes(schedule, "child")
    assert schedule.due

    with attempt(schedule):
        schedule.failed((1, 300))
    queue.clock.advance(2)
    assert schedule.due == resets


def test_the_soonest_timer_wins_and_an_attempt_drops_it(schedule, queue):
    for delay in (30, 10, 20):
        schedule.wake_after(delay)
    queue.clock.advance(9.9)
    assert not schedule.due
    queue.clock.advance(0.2)
    assert schedule.due

    schedule.begin_attempt()
    schedule.wake_after(10)
    schedule.begin_attempt()
    queue.clock.advance(100)
    assert not schedule.due


def test_a_status_write_is_retried_with_no_attempt_due(schedule, queue):
    schedule.rewrite_after(5)
    queue.clock.advance(5)
    assert (take(queue), schedule.due) == (KEY, False)


def test_a_closed_schedule_is_never_due(schedule, queue):
    schedule.wake_after(1)
    schedule.close()
    child_changes(schedule, "child")
    queue.clock.advance(100)
    assert len(queue) == 0


def test_an_own_write_does_not_wake_even_if_the_watch_reports_it_before_its_reply(schedule):
    with attempt(schedule):
        child_changes(schedule, "child", version=7)
        schedule.wrote(STORE, 7)
    assert not schedule.due

    with attempt(schedule):
        schedule.wrote(STORE, 8)
        child_changes(schedule, "child", version=9)
        assert not schedule.due
    assert schedule.due


@pytest.mark.parametrize(("inputs", "wakes"), [(Inputs(1, 0), False), (Inputs(1, 5), False), (Inputs(2, 0), True)])
def test_an_own_write_to_the_object_wakes_it_only_if_it_makes_a_generation(schedule, inputs, wakes):
    with attempt(schedule):
        schedule.object_changed(STORE, 7, inputs)
        schedule.wrote(STORE, 7)
    assert schedule.due == wakes


def test_a_thousand_children_that_change_in_ten_seconds_cost_few_attempts_and_the_last_is_not_lost(schedule, queue):
    attempts = 0
    for number in range(1000):
        queue.clock.advance(0.01)
        if schedule.due:
            with attempt(schedule):
                attempts += 1
        child_changes(schedule, f"child-{number}")
    assert attempts < 15
    queue.clock.advance(5.01)
    assert schedule.due


def test_an_object_that_is_made_again_and_again_wakes_its_reader_at_once_each_time(schedule):
    for number in range(20):
        schedule.begin_attempt()
        schedule.related_changed(STORE, ("shop", "settings"), number)
        assert schedule.due


def test_a_long_attempt_does_not_end_a_burst_and_a_quiet_second_does(schedule, queue):
    def is_due_after_a_long_attempt_in_which_a_child_changes():
        with attempt(schedule):
            child_changes(schedule, "late")
            queue.clock.advance(3)
        return schedule.due

    for number in range(10):
        schedule.begin_attempt()
        child_changes(schedule, f"child-{number}")
    assert not is_due_after_a_long_attempt_in_which_a_child_changes()
    queue.clock.advance(3)
    assert is_due_after_a_long_attempt_in_which_a_child_changes()


def test_a_daemon_does_not_make_a_failing_handler_spin(schedule, queue):
    def fail(_):
        schedule.failed((1, 300))
        schedule.wake_for_daemon(0)

    assert 60 <= attempts_in_a_minute(schedule, queue, fail) <= 64
