import asyncio
from contextlib import ExitStack, contextmanager

import pytest

from upwell.kube.batching import BUSY_FROM, Batching

NEVER = 3600


@pytest.fixture
def batching(monkeypatch):
    monkeypatch.setattr("upwell.kube.batching.LONGEST_HOLD", NEVER)
    batching = Batching()
    batching.enabled = True
    return batching


@contextmanager
def in_flight(batching, requests):
    with ExitStack() as stack:
        for _ in range(requests):
            stack.enter_context(batching)
        yield


async def started(*waits):
    tasks = [asyncio.create_task(wait) for wait in waits]
    await asyncio.sleep(0)
    return tasks


async def test_answers_and_watches_are_held_until_few_requests_are_left(batching):
    for _ in range(2):
        with in_flight(batching, BUSY_FROM - 1):
            with in_flight(batching, 1):
                held = await started(batching.hold(NEVER), batching.hold(NEVER), batching.join())
                assert not any(task.done() for task in held)
            await asyncio.gather(*held)


async def test_nothing_is_held_while_few_requests_are_in_flight_or_outside_an_operator(batching):
    with in_flight(batching, BUSY_FROM - 1):
        assert all(task.done() for task in await started(batching.hold(NEVER), batching.join()))
    with in_flight(plain := Batching(), BUSY_FROM):
        assert all(task.done() for task in await started(plain.hold(NEVER), plain.join()))


async def test_requests_that_hang_hold_the_batch_of_a_quick_answer_only_briefly(batching):
    with in_flight(batching, BUSY_FROM):
        assert all(task.done() for task in await started(batching.join()))
        await asyncio.gather(batching.hold(0.001), batching.hold(NEVER), batching.join())
