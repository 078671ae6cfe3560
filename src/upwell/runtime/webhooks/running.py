"""Starting and stopping the webhooks of a process."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from upwell.errors import SetupError
from upwell.kube import ApiError, Client
from upwell.kube.client import twin_of
from upwell.runtime.cache.feed import Feed
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.webhooks import Hooks, Webhooks
from upwell.runtime.handler.host import Host
from upwell.runtime.webhooks import conversion, direct
from upwell.runtime.webhooks.admission import Admitter
from upwell.runtime.webhooks.configurations import conversion_path
from upwell.runtime.webhooks.keeper import Keeper
from upwell.runtime.webhooks.migration import migrate
from upwell.runtime.webhooks.server import MAX_CONVERSION_BYTES, Server

DRAIN_SECONDS = 10.0
"""How long a replica goes on answering after it is told to stop: a Service sends it requests for a while yet."""

_CONVERSION_SECONDS = 300

log = logging.getLogger("upwell")


class RunningWebhooks:
    """The components that `serve` adds for operators with webhooks."""

    def __init__(self, hooks: Hooks, hosts: Mapping[str, Host], cache: Cache, tasks: asyncio.TaskGroup) -> None:
        self._hooks = hooks
        self._client = cache.client
        self._tasks = tasks
        self._server = Server()
        for hook in hooks.admission:
            self._server.route(hook.path, Admitter(hook, hosts[hook.operator], cache).answer)
        for each in hooks.versions:
            self._server.route(conversion_path(each), partial(conversion.answer, each), max_bytes=MAX_CONVERSION_BYTES)

    @asynccontextmanager
    async def answering(
        self, where: Webhooks, *, name: str, watched: Sequence[str], selector: str | None
    ) -> AsyncIterator[None]:
        """For every replica. The keywords describe the shard, for a process that registers itself."""
        # A connection of its own, because only the leader may write through the operators' one.
        async with Client(where.registrar) if where.registrar else twin_of(self._client) as client:
            if where.host:
                registration = direct.registered(
                    client,
                    self._server,
                    self._hooks,
                    host=where.host,
                    address=where.address,
                    name=f"{name}.direct",
                    watched=watched,
                    selector=selector,
                )
            else:
                registration = self._behind_service(client, where)
            async with AsyncExitStack() as stack:
                try:
                    await stack.enter_async_context(registration)
                except ApiError as error:
                    raise SetupError(f"cannot register the webhooks: {error}") from None
                yield

    @asynccontextmanager
    async def migrating(self) -> AsyncIterator[None]:
        """For the leader."""
        async with self._in_background(migrate(self._client, versions) for versions in self._hooks.versions):
            yield

    async def until_converted(self, feed: Feed) -> None:
        """Wait while a list fails for want of our own conversions, which a Service sends only to a ready replica."""
        if f"{feed.resource.plural}.{feed.resource.group}" not in {each.crd_name for each in self._hooks.versions}:
            return
        deadline = time.monotonic() + _CONVERSION_SECONDS
        while time.monotonic() < deadline:
            try:
                await feed.ready()
                return
            except ApiError as error:
                if 400 <= error.code < 429:
                    return
                await asyncio.sleep(0.1)

    @asynccontextmanager
    async def _behind_service(self, client: Client, where: Webhooks) -> AsyncIterator[None]:
        assert where.service
        keeper = Keeper(client, self._server, self._hooks, service=where.service, secret=where.secret)
        async with self._in_background(await keeper.work()):
            await keeper.serving.wait()
            async with self._server.listening(where.address):
                log.info("answering webhooks on %s, for the Service %s", where.address, where.service)
                yield
                await self._server.drain(DRAIN_SECONDS)

    @asynccontextmanager
    async def _in_background(self, work: Iterable[Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
        tasks = [self._tasks.create_task(each) for each in work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
