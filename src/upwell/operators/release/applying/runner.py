"""One pass over a task graph."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from upwell.operators.release.applying.graph import Graph, runnable


async def run_graph(graph: Graph, perform: Callable[[int], Awaitable[bool]]) -> None:
    """Perform each task once all that it needs have passed. `perform` says whether its task did.

    A task is started by the one that unblocks it, and none ever waits for another's result. So the pass ends when
    nothing more can run, and cancelling it at any point leaves nothing behind.
    """
    passed: set[int] = set()
    slots = asyncio.Semaphore(graph.width)

    def start(nodes: Iterable[int]) -> None:
        for node in nodes:
            group.create_task(visit(node))

    async def visit(node: int) -> None:
        if node < graph.tasks:
            async with slots:
                if not await perform(node):
                    return
        passed.add(node)
        start(runnable(graph, passed, after=node))

    async with asyncio.TaskGroup() as group:
        start(runnable(graph, passed))
