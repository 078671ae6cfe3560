import asyncio

from upwell import ObjectRef
from upwell.runtime.schedule.queue import Priority, Queue
from upwell.runtime.schedule.subject import Subject, backoff_delay
from upwell.runtime.telemetry.metrics import QueueMetrics


async def drain(queue):
    return [await queue.get() for _ in range(len(queue))]


async def test_an_item_waits_once_and_an_edit_moves_it_ahead_of_the_backlog():
    queue = Queue(QueueMetrics("test"))
    for item in "abca":
        queue.add(item, Priority.ROUTINE)
    queue.add("c", Priority.EDIT)
    queue.add("c", Priority.ROUTINE)
    assert await drain(queue) == ["c", "a", "b"]


async def test_a_running_item_comes_out_again_only_when_it_is_done():
    queue = Queue(QueueMetrics("test"))
    queue.add("a", Priority.ROUTINE)
    await queue.get()
    queue.add("a", Priority.EDIT)
    queue.add("b", Priority.ROUTINE)
    assert await queue.get() == "b"

    again = asyncio.ensure_future(queue.get())
    queue.done("a")
    assert (await again, len(queue)) == ("a", 0)


def test_backoff_doubles_up_to_its_limit():
    assert 1 <= backoff_delay(1, 1, 300) <= 1.1
    assert 8 <= backoff_delay(4, 1, 300) <= 8.8
    assert backoff_delay(100_000, 1, 300) == 300


async def test_an_object_that_is_made_again_and_again_wakes_its_reader_at_once_each_time():
    subject = Subject(ObjectRef(api_version="v1", kind="Widget", name="w"), "uid", Queue(QueueMetrics("test")))
    for number in range(20):
        subject.begin_attempt()
        subject.related_changed(None, ("shop", "settings"), f"uid-{number}", number)
        assert subject.due
