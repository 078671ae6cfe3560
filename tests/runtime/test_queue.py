import asyncio

from upwell.runtime.metrics import QueueMetrics
from upwell.runtime.queue import Priority, Queue
from upwell.runtime.subject import backoff_delay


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
