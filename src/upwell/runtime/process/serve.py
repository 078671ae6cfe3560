"""Running operators: start-up, taking the lead, and a clean shutdown."""

import asyncio
import contextvars
import itertools
import logging
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from upwell._extras import naming_missing_extras
from upwell.diagnose.sources.live import LiveSource
from upwell.errors import SetupError
from upwell.kube import ApiError, Client, KindNotServed
from upwell.kube.client import transport_of
from upwell.model import Model, Resource, kind_info
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.reconciler import Reconciler, may_coexist
from upwell.runtime.declare.rights import group_kind, kind_name
from upwell.runtime.declare.selection import watched_namespaces
from upwell.runtime.declare.webhooks import Webhooks
from upwell.runtime.handler.host import Host, running_services
from upwell.runtime.handler.judge import SHORTEST_POLL
from upwell.runtime.operator import Operator, hooks_of, reconcilers_of, services_of
from upwell.runtime.process import crds
from upwell.runtime.process.components import Component, running_all
from upwell.runtime.process.election import Elector, LeaderElection, lease_name
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.patcher import Patcher
from upwell.runtime.publish.status_writer import StatusWriter
from upwell.runtime.reconcile.controller import Controller
from upwell.runtime.reconcile.daemons import Daemons
from upwell.runtime.reconcile.shared import Shared
from upwell.runtime.schedule.fights import Fights
from upwell.runtime.schedule.loops import Loops
from upwell.runtime.schedule.triggers import EditTrigger, StatusTrigger
from upwell.runtime.state.subject import Subjects
from upwell.runtime.telemetry import logs, metrics
from upwell.runtime.telemetry.loop_monitor import warning_of_blocked_loop

if TYPE_CHECKING:
    from upwell.runtime.webhooks.running import RunningWebhooks

log = logging.getLogger("upwell")


@asynccontextmanager
async def serve(
    *operators: Operator,
    client: Client,
    namespace: str | Iterable[str] | None = None,
    selector: str | None = None,
    install_crds: bool = False,
    options: Iterable[Model] = (),
    leader_election: LeaderElection | None = None,
    listen: str | None = None,
    webhooks: Webhooks | None = None,
    grace: float = 5,
) -> AsyncIterator[None]:
    """Run `operators` for the length of the block, which starts once they watch their kinds, leading or not.

    If the runtime or a background task fails, the block is cancelled and that error is raised.

    Args:
        *operators: No two may reconcile one kind, unless it is someone else's and their selections differ.
        client: The connection that they share.
        namespace: The one, or the several, whose objects they reconcile. By default all.
        selector: A label selector for those objects.
        install_crds: Create or update the CRDs of their kinds first.
        options: Instances of their option models.
        leader_election: Reconcile only while this replica holds the Lease.
        listen: The HOST:PORT of `/healthz`, `/readyz` and `/metrics`.
        webhooks: Where the API server finds their webhooks. Needed if they have one, and otherwise ignored.
        grace: The seconds that running attempts get at the end, before they are cancelled.

    Raises:
        SetupError: They cannot start, as for want of a CRD or a permission, or the lead is lost.

    Example:
        ```python
        async with Client(load_config()) as client, serve(operator, client=client, install_crds=True):
            await run_the_rest()
        ```
    """
    check_operators(operators)
    namespaces = watched_namespaces(namespace)
    check_reachable(operators, webhooks)
    if install_crds:
        await crds.install_crds(client, dict.fromkeys(kind for operator in operators for kind in operator.kinds))
    try:
        async with asyncio.TaskGroup() as tasks:
            process = _Process(operators, client, tasks, namespaces, selector, list(options), grace)
            async with process.running(leader_election, listen, webhooks):
                yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
    else:
        return
    raise error


class _Process:
    """The operators that share one client and one cache."""

    def __init__(
        self,
        operators: Sequence[Operator],
        client: Client,
        tasks: asyncio.TaskGroup,
        namespaces: Sequence[str],
        selector: str | None,
        options: Sequence[Model],
        grace: float,
    ) -> None:
        self._client = client
        self._transport = transport_of(client)
        self._tasks = tasks
        self._namespaces = namespaces
        self._selector = selector
        self._grace = grace
        self._watches: list[asyncio.Task[None]] = []
        self._subjects = Subjects()
        self._loops = Loops()
        self._cache = Cache(client, self._subjects, namespaces, selector, self._spawn_watch)
        self._hosts = {
            operator: Host(
                operator.name,
                reconcilers_of(operator),
                options_type=operator.options_type,
                options=options,
                cache=self._cache,
                subjects=self._subjects,
                tasks=tasks,
            )
            for operator in operators
        }
        self._webhooks: RunningWebhooks | None = None
        if hooks := hooks_of(operators):
            with naming_missing_extras("certificates"):
                from upwell.runtime.webhooks import running

            hosts = {operator.name: host for operator, host in self._hosts.items()}
            self._webhooks = running.RunningWebhooks(hooks, hosts, self._cache, tasks)
        self._controllers: list[Controller] = []
        self._elector: Elector | None = None
        self._started = False

    @asynccontextmanager
    async def running(
        self, election: LeaderElection | None, listen: str | None, webhooks: Webhooks | None
    ) -> AsyncIterator[None]:
        """Enter once every replica's components have started: with an election, not waiting for the leader's."""
        components = self._components(listen, webhooks)
        leaders = [component for component in components if component.leader_only]
        async with (
            running_all(component for component in components if not component.leader_only),
            self._campaigning(election, leaders) if election else running_all(leaders),
        ):
            yield

    def _components(self, listen: str | None, webhooks: Webhooks | None) -> list[Component]:
        components = [Component(self._instrumented)]
        if listen:
            from upwell.runtime.process.endpoints import listening  # Only those who listen pay for an HTTP server.

            components.append(Component(partial(listening, listen, self._cache.all_feeds, lambda: self._started)))
        if self._webhooks and webhooks:  # Before the watches, whose lists may need our own conversions.
            answering = partial(
                self._webhooks.answering, webhooks, name=self._shard, watched=self._namespaces, selector=self._selector
            )
            components += [Component(answering), Component(self._webhooks.migrating, leader_only=True)]
        components.append(Component(self._watching))
        for operator, host in self._hosts.items():
            components.append(Component(partial(running_services, host, services_of(operator)), leader_only=True))
        return [*components, Component(self._reconciling, leader_only=True)]

    @property
    def _shard(self) -> str:
        return lease_name([operator.name for operator in self._hosts], ",".join(self._namespaces), self._selector)

    @asynccontextmanager
    async def _instrumented(self) -> AsyncIterator[None]:
        self._transport.on_answer = partial(metrics.count_request, urlsplit(self._client.server).netloc)
        logs.hide_secrets_in_all_records()
        try:
            with warning_of_blocked_loop():
                yield
        finally:
            self._transport.fence = self._transport.on_answer = None

    @asynccontextmanager
    async def _watching(self) -> AsyncIterator[None]:
        try:
            await self._load_caches()
            self._started = True
            yield
        finally:
            for watch in self._watches:
                watch.cancel()

    @asynccontextmanager
    async def _campaigning(self, election: LeaderElection, components: list[Component]) -> AsyncIterator[None]:
        elector = self._elector = Elector(self._client, self._shard, election)
        stop = asyncio.Event()

        async def lead() -> None:
            async with elector.leading(self._tasks), running_all(components):
                await stop.wait()

        task = self._tasks.create_task(lead())
        try:
            yield
        finally:
            if elector.is_leading:
                stop.set()
            elif not task.cancelling():
                task.cancel()
            await asyncio.wait([task])

    @asynccontextmanager
    async def _reconciling(self) -> AsyncIterator[None]:
        try:
            for controller in self._controllers:
                controller.start()
                resource, count = controller.shared.feed.resource, len(controller.subjects)
                where = f" in {', '.join(self._namespaces) or 'all namespaces'}" if resource.namespaced else ""
                if labels := controller.shared.reconciler.selection.selector:
                    where += f" with {labels}"
                log.info("reconciling %s%s: %d found", resource.kind, where, count)
            yield
        finally:
            grace = 0 if self._elector and not self._elector.is_leading else self._grace
            await asyncio.gather(*(controller.stop(grace) for controller in self._controllers))

    async def _load_caches(self) -> None:
        pairs = [(each, host) for operator, host in self._hosts.items() for each in reconcilers_of(operator)]
        for reconciler, _ in pairs:
            await _resolve(reconciler, self._cache)
        # This does not yield, so no watch runs before every kind is registered, and drops another kind's children.
        source = LiveSource(self._client, max_age=SHORTEST_POLL / 2)
        for reconciler, host in pairs:
            self._controllers.append(self._controller(reconciler, host, source))
        if self._selector:  # A shard must know its parents before it can tell which children to keep.
            await self._until_listed()
        await asyncio.gather(*(_watch_declared_kinds(reconciler, self._cache) for reconciler, _ in pairs))
        await self._until_listed()

    async def _until_listed(self) -> None:
        for part in (part for controller in self._controllers for part in controller.parts):
            if self._webhooks:
                await self._webhooks.until_converted(part.feed)
            try:
                await part.feed.ready()
            except ApiError as error:
                what = f"the selector {self._selector!r} is refused: " if self._selector and error.code == 400 else ""
                raise SetupError(what + error.message) from None

    def _controller(self, reconciler: Reconciler, host: Host, source: LiveSource) -> Controller:
        feeds = self._cache.reconciled_feeds(kind_name(reconciler.kind), reconciler.selection.selector)
        kind, recorder = feeds[0].resource.kind, Recorder(self._client, reconciler.operator)
        is_first = all(
            other.shared.feed.resource.group_kind != feeds[0].resource.group_kind for other in self._controllers
        )
        name = "" if is_first else f"{reconciler.operator}/{reconciler.name}".rstrip("/")
        measures, fights = metrics.ControllerMetrics(kind, reconciler.concurrency, name), Fights()

        def part(feed: Feed) -> Shared:
            patcher = Patcher(self._cache, feed, manager=reconciler.operator)
            return Shared(
                reconciler=reconciler,
                cache=self._cache,
                subjects=self._subjects,
                source=source,
                recorder=recorder,
                host=host,
                feed=feed,
                patcher=patcher,
                writer=StatusWriter(patcher, recorder, reconciler.own_type, backoff=reconciler.backoff),
                metrics=measures,
                loops=self._loops,
                fights=fights,
                daemons=Daemons(feed.store) if reconciler.daemons else None,
            )

        edits = EditTrigger(reconciler.finalizer)
        return Controller([part(feed) for feed in feeds], edits if reconciler.own_type else StatusTrigger(edits))

    def _spawn_watch(self, watch: Coroutine[Any, Any, None]) -> None:
        # An empty context: a watch is everyone's, though one object's attempt may be the first to need it.
        self._watches.append(self._tasks.create_task(watch, context=contextvars.Context()))


def check_operators(operators: Sequence[Operator]) -> None:
    """Raise `SetupError` if `operators` cannot run in one process."""
    for operator in operators:
        if not reconcilers_of(operator) and not hooks_of([operator]):
            raise SetupError(f"{operator!r} has no handler; add one with @operator.reconcile")
    for first, second in itertools.combinations(dict.fromkeys(operators), 2):
        for one, other in itertools.product(reconcilers_of(first), reconcilers_of(second)):
            if group_kind(one.kind) == group_kind(other.kind) and not may_coexist(one, other):
                kind = kind_name(other.kind)
                raise SetupError(f"{first!r} and {second!r} both reconcile {kind}; run them in separate processes")
    _check_versions(operators)


def _check_versions(operators: Sequence[Operator]) -> None:
    converted = {kind for each in hooks_of(operators).versions for kind in (each.stored, *each.others)}
    first: dict[str, type[Resource]] = {}
    for kind in (kind for operator in operators for kind in operator.kinds):
        other = first.setdefault(kind_info(kind).crd_name, kind)
        if kind_info(other).version != kind_info(kind).version and not {kind, other} <= converted:
            raise SetupError(
                f"{other.__name__} and {kind.__name__} both define {kind_info(kind).crd_name}; add @operator.convert "
                "in both directions, or mark one external=True"
            )


def check_reachable(operators: Sequence[Operator], webhooks: Webhooks | None) -> None:
    """Raise `SetupError` if `operators` have webhooks, and the API server has no way to them."""
    if webhooks is None and hooks_of(operators):
        raise SetupError(
            "the API server must be able to call the webhooks; use `upwell dev` or `upwell manifests`, or say where "
            "it reaches this process with --webhook-host (in Python, webhooks=)"
        )


async def _resolve(reconciler: Reconciler, cache: Cache) -> None:
    kind = kind_name(reconciler.kind)
    try:
        await cache.resolve(kind)
    except KindNotServed:
        fix = "run with --install-crds" if reconciler.own_type else "install the CRD that defines it"
        raise SetupError(f"the cluster does not serve {kind}; {fix}") from None
    except ApiError as error:
        raise SetupError(str(error)) from None


async def _watch_declared_kinds(reconciler: Reconciler, cache: Cache) -> None:
    """Start the watches now, so that a missing permission is in the log before an object needs it."""
    for kind in dict.fromkeys(reconciler.rights.always_watched):
        if kind != kind_name(reconciler.kind) and not await cache.is_served(kind):
            log.info("the cluster does not serve %s; an object that needs it will say so", kind)
