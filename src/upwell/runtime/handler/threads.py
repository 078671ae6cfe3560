"""A thread for a call that blocks."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Result(Generic[T]):
    """How a call ended. A future cannot hold every exception itself: not StopIteration, for one."""

    value: T | None = None
    error: BaseException | None = None

    def unwrap(self) -> T:
        if self.error is not None:
            raise self.error
        return cast(T, self.value)


def in_thread(call: Callable[[], T]) -> asyncio.Future[Result[T]]:
    """Start `call`, and return the future that is done when it has really ended.

    Each call has a daemon thread of its own: hung calls would use up a pool, and keep the process from exiting.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Result[T]] = loop.create_future()

    def run() -> None:
        try:
            result = Result(call())
        except BaseException as error:
            result = Result(error=error)
        with suppress(RuntimeError):  # The loop has closed: the operator did not wait for this call.
            loop.call_soon_threadsafe(future.set_result, result)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future
