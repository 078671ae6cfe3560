from tests.runtime.pure.virtual import take, virtual_queue
from upwell.runtime.schedule.queue import Priority


def test_an_item_waits_once_and_an_edit_moves_it_ahead_of_the_backlog():
    queue = virtual_queue()
    for item in "abca":
        queue.add(item, Priority.ROUTINE)
    queue.add("c", Priority.EDIT)
    queue.add("c", Priority.ROUTINE)
    assert [take(queue) for _ in range(len(queue))] == ["c", "a", "b"]


def test_a_running_item_comes_out_again_only_when_it_is_done():
    queue = virtual_queue()
    queue.add("a", Priority.ROUTINE)
    take(queue)
    queue.add("a", Priority.EDIT)
    queue.add("b", Priority.ROUTINE)
    assert take(queue) == "b"

    queue.done("a")
    assert (take(queue), len(queue)) == ("a", 0)
