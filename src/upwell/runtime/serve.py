"""Running operators: start-up, and a clean shutdown."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from upwell.diagnose.live import LiveSource
from upwell.kube import ApiError, Client, KindNotServed
from upwell.model import Model
from upwell.runtime import crds
from upwell.runtime.attempt import Shared
from upwell.runtime.cache import Cache
from upwell.runtime.controller import Controller
from upwell.runtime.events import Recorder
from upwell.runtime.host import Host
from upwell.runtime.judge import SOONEST_LOOK
from upwell.runtime.kinds import ANY_KIND, READ_VERBS, group_kind, kind_name
from upwell.runtime.operator import Operator, Reconciler, reconcilers_of
from upwell.runtime.writer import Writer
from upwell.status.errors import SetupError

log = logging.getLogger("upwell")


@asynccontextmanager
async def serve(
    *operators: Operator,
    client: Client,
    namespace: str | None = None,
    install_crds: bool = False,
    options: Iterable[Model] = (),
    grace: float = 5,
) -> AsyncIterator[None]:
    """Run `operators` for the length of the block, on one namespace or on all.

    The block starts once they are watching their kinds; `SetupError` says why they cannot. `options` are instances
    of their option models. At its end, running attempts get `grace` seconds before they are cancelled. If the
    runtime or a background task fails, the block is cancelled and that error is raised.
    """
    _check(operators)
    if install_crds:
        await crds.install_crds(client, dict.fromkeys(kind for operator in operators for kind in operator.kinds))
    try:
        async with asyncio.TaskGroup() as tasks, _running(operators, client, namespace, list(options), grace, tasks):
            yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
    else:
        return
    raise error


@asynccontextmanager
async def _running(
    operators: Sequence[Operator],
    client: Client,
    namespace: str | None,
    options: Sequence[Model],
    grace: float,
    tasks: asyncio.TaskGroup,
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        watches: list[asyncio.Task[None]] = []
        stack.callback(lambda: [watch.cancel() for watch in watches])

        def spawn_watch(watch: Coroutine[Any, Any, None]) -> None:
            # An empty context: a watch is everyone's, though one object's attempt may be the first to need it.
            watches.append(tasks.create_task(watch, context=contextvars.Context()))

        cache = Cache(client, namespace, spawn_watch)
        hosts = {operator: Host(operator, cache, options, tasks.create_task) for operator in operators}
        controllers = await _controllers(hosts, cache)
        await asyncio.gather(
            *(_watch_declared_kinds(controller.shared.reconciler, cache) for controller in controllers)
        )
        for controller in controllers:
            await _first_list(controller.shared)
        for host in hosts.values():
            await stack.enter_async_context(host._running())

        async def stop() -> None:
            await asyncio.gather(*(controller.stop(grace) for controller in controllers))

        stack.push_async_callback(stop)
        for controller in controllers:
            controller.start()
            count, resource = len(controller.subjects), controller.shared.store.resource
            log.info("reconciling %s in %s: %d found", resource.kind, namespace or "all namespaces", count)
        yield


def _check(operators: Sequence[Operator]) -> None:
    claimed: dict[object, Operator] = {}
    for operator in operators:
        if not reconcilers_of(operator):
            raise SetupError(f"{operator!r} has no handler; add one with @operator.reconcile")
        for reconciler in reconcilers_of(operator):
            other = claimed.setdefault(group_kind(reconciler.kind), operator)
            if other is not operator:
                kind = kind_name(reconciler.kind)
                raise SetupError(f"{other!r} and {operator!r} both reconcile {kind}; run them in separate processes")


async def _controllers(hosts: dict[Operator, Host], cache: Cache) -> list[Controller]:
    client, source = cache.client, LiveSource(cache.client, max_age=SOONEST_LOOK / 2)
    reconcilers = [(reconciler, host) for operator, host in hosts.items() for reconciler in reconcilers_of(operator)]
    for reconciler, _ in reconcilers:
        await _resolve(reconciler, cache)
    # No watch runs before every kind is registered: it would drop the children of the kinds still to come.
    controllers = []
    for reconciler, host in reconcilers:
        store = await cache.store(kind_name(reconciler.kind))
        recorder = Recorder(client, reconciler.operator)
        writer = Writer(client, store, recorder, manager=reconciler.operator, backoff=reconciler.backoff)
        controller = Controller(
            Shared(
                reconciler=reconciler,
                store=store,
                cache=cache,
                source=source,
                writer=writer,
                recorder=recorder,
                host=host,
            )
        )
        cache.subjects[group_kind(reconciler.kind)] = controller.subjects
        controllers.append(controller)
    return controllers


async def _resolve(reconciler: Reconciler, cache: Cache) -> None:
    kind = kind_name(reconciler.kind)
    try:
        await cache.resolve(kind)
    except KindNotServed:
        fix = "run with --install-crds" if reconciler.own_type else "install the CRD that defines it"
        raise SetupError(f"the cluster does not serve {kind}; {fix}") from None
    except ApiError as error:
        raise SetupError(error.message) from None


async def _watch_declared_kinds(reconciler: Reconciler, cache: Cache) -> None:
    """Start the watches now, so that a missing permission is in the log before an object needs it."""
    for kind, verbs in reconciler.rights:
        if kind != ANY_KIND and verbs >= READ_VERBS and not await cache.is_served(kind):
            log.info("the cluster does not serve %s; an object that needs it will say so", kind)


async def _first_list(shared: Shared) -> None:
    try:
        await shared.store.ready()
    except ApiError as error:
        raise SetupError(error.message) from None
