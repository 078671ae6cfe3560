"""The seam for whatever `serve` starts and stops."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Component:
    """A part of the process. It has started once `running()` is entered, and stops when that is left."""

    running: Callable[[], AbstractAsyncContextManager[object]]
    leader_only: bool = False
    """Whether it waits for this replica to win the election, if there is one. Those that do start after the others."""


@asynccontextmanager
async def running_all(components: Iterable[Component]) -> AsyncIterator[None]:
    """Start `components` in order, and at the end stop them in reverse."""
    async with AsyncExitStack() as stack:
        for component in components:
            await stack.enter_async_context(component.running())
        yield
