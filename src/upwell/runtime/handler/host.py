"""`Host`: a running operator, as its services see it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar, cast

from upwell.errors import SetupError
from upwell.model import Model
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import Rights
from upwell.runtime.handler.api import Api, Object
from upwell.runtime.schedule.queue import Priority
from upwell.runtime.state.subject import Subjects
from upwell.runtime.telemetry import logs
from upwell.status.raised import ref_of

M = TypeVar("M", bound=Model)
T = TypeVar("T")
Service = Callable[["Host"], AsyncIterator[T]]


class Host:
    """What a service is given: requests, flags, tasks, and a way to wake objects."""

    def __init__(
        self,
        operator: str,
        reconcilers: Sequence[Reconciler],
        *,
        options_type: type[Model] | None,
        options: Iterable[Model],
        cache: Cache,
        subjects: Subjects,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._label = f"Operator({operator!r})"
        rights = Rights(f"a handler of {self._label}")
        for reconciler in reconcilers:
            for kind, verbs in reconciler.rights:
                rights.grant(kind, verbs)
        self.api = Api(cache, rights, manager=operator)
        """Plain requests, with every right that the operator's handlers declare."""
        self._subjects = subjects
        self._options_type = options_type
        self._options: dict[type[Model], Model] = {type(given): given for given in options}
        self._task_group = tasks
        self._tasks: set[asyncio.Task[None]] = set()
        self._services: dict[Service[Any], object] = {}

    def options(self, kind: type[M]) -> M:
        """Return the operator's flags: the instance of `Operator(options=kind)`.

        Args:
            kind: The model that was given to the operator.

        Raises:
            SetupError: It is another.
        """
        if kind is not self._options_type:
            raise SetupError(f"{self._label} has no such flags; pass options={kind.__name__} to it")
        if kind not in self._options:
            self._options[kind] = kind()
        return cast(M, self._options[kind])

    def service(self, function: Service[T]) -> T:
        """Return what a service yielded. Services start in the order in which they were registered.

        Args:
            function: An earlier service of this operator.

        Raises:
            SetupError: It is not running.
        """
        if function not in self._services:
            raise SetupError(f"{function.__name__} is no running service; put @operator.service above it")
        return cast(T, self._services[function])

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` in the background, until it ends or the services have stopped.

        If it raises, the operator stops with that error. To fail one object instead, keep the error and `wake` it.

        Args:
            work: A coroutine. It gets no context variable of its caller's.

        Example:
            ```python
            @operator.service
            async def builds(host: Host) -> AsyncIterator[Builds]:
                running = Builds(on_exit=host.wake)
                host.spawn(running.watch())
                yield running
            ```
        """
        task = self._task_group.create_task(work, context=logs.background_context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def wake(self, obj: Object) -> None:
        """Make an attempt at `obj` due, even if it is stalled. An object that is not reconciled here is ignored.

        Args:
            obj: An object, or a reference to one.

        Example:
            ```python
            @operator.service
            async def builds(host: Host) -> AsyncIterator[Builds]:
                yield Builds(on_exit=host.wake)
            ```
        """
        for subject in self._subjects.all(ref_of(obj)):
            subject.schedule.wake(Priority.RELATED_CHANGE)


@asynccontextmanager
async def running_services(host: Host, services: Iterable[Service[Any]]) -> AsyncIterator[None]:
    """Start `services` in order, and at the end stop them in reverse and cancel their tasks."""
    async with AsyncExitStack() as stack:
        stack.callback(lambda: [task.cancel() for task in host._tasks])
        for function in services:
            service = function(host)
            host._services[function] = await anext(service)
            # Resumed and not thrown into, so that what follows a bare `yield` runs however the operator ends.
            stack.push_async_callback(anext, service, None)
        yield
