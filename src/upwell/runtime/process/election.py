"""Leader election on a Lease, so that of several replicas only one reconciles."""

import asyncio
import hashlib
import logging
import math
import secrets
import socket
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from upwell.errors import SetupError
from upwell.kube import ApiError, Client
from upwell.kube.client import transport_of, twin_of
from upwell.runtime.cache.feed import explain
from upwell.runtime.handler.threads import in_thread
from upwell.runtime.telemetry import metrics

LEASE = "coordination.k8s.io/v1/Lease"

log = logging.getLogger("upwell")


@dataclass(frozen=True, kw_only=True)
class LeaderElection:
    """Where the Lease is, and its times in seconds. The defaults are those of Kubernetes's own controllers."""

    namespace: str | None = None
    """By default the client's own."""
    lease_duration: float = 15
    """How long the others wait after the last renewal that they saw."""
    renew_deadline: float = 10
    """How long a leader goes on writing after its last renewal. What is left of the lease is the margin."""
    retry_period: float = 2

    def __post_init__(self) -> None:
        if not 0 < self.retry_period < self.renew_deadline < self.lease_duration:
            raise SetupError("leader election needs 0 < retry_period < renew_deadline < lease_duration")


class LeadershipLost(SetupError):
    """The Lease was not renewed in time. Another replica may lead by now, so this one must end."""


def lease_name(operators: list[str], namespace: str | None, selector: str | None) -> str:
    """Return the name of the Lease of one shard. Replicas with the same arguments compete for it."""
    name = ".".join(sorted(operators))[:200].rstrip(".-")
    if not (namespace or selector):
        return name
    shard = f"{namespace or ''}/{selector or ''}"
    return f"{name}-{hashlib.sha256(shard.encode()).hexdigest()[:10]}"


class Elector:
    """Wins and renews the Lease in a thread with a loop and connections of its own, which no handler can block."""

    def __init__(self, client: Client, name: str, election: LeaderElection) -> None:
        self._client = client
        self._name = name
        self._namespace = election.namespace or client.namespace
        self._election = election
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._good_until = 0.0
        self._won: Future[None] = Future()
        self._resign = threading.Event()
        self._seen: object = None
        self._seen_at = 0.0

    @property
    def is_leading(self) -> bool:
        """Read from the clock, so it is right even in a process that has just been continued after a pause."""
        return time.monotonic() < self._good_until

    @asynccontextmanager
    async def leading(self, tasks: asyncio.TaskGroup) -> AsyncIterator[None]:
        """Enter once this replica leads, and release the Lease on leaving. Losing it fails `tasks`."""
        campaign = in_thread(lambda: asyncio.run(self._campaign()))

        async def raise_its_error() -> None:
            (await asyncio.shield(campaign)).unwrap()

        tasks.create_task(raise_its_error())
        transport_of(self._client).fence = self._fence
        try:
            await asyncio.shield(asyncio.wrap_future(self._won))
            yield
        finally:
            self._resign.set()
            await asyncio.wait([campaign], timeout=self._election.renew_deadline)

    def _fence(self) -> None:
        if not self.is_leading:
            raise ApiError(0, "NotLeader", f"this replica does not hold the Lease {self._name}, and may not write")

    async def _campaign(self) -> None:
        leader = metrics.LEADER.labels(self._name)
        async with twin_of(self._client) as client:
            log.info("waiting to lead, through the Lease %s/%s", self._namespace, self._name)
            while not await self._try(client):
                # Twice as often as a renewal, so that a released Lease is taken up quickly.
                if await self._rest(self._election.retry_period / 2):
                    return
            log.info("leading as %s", self._identity)
            leader.set(1)
            self._won.set_result(None)
            try:
                await self._renew_until_resigning(client)
            finally:
                self._good_until = 0
                leader.set(0)
            with suppress(ApiError):  # Unreleased, it only takes the next leader longer.
                await self._release(client)

    async def _renew_until_resigning(self, client: Client) -> None:
        while not await self._rest(min(self._election.retry_period, self._good_until - time.monotonic())):
            if self.is_leading:
                await self._try(client)
            if not self.is_leading:
                raise LeadershipLost(f"lost the Lease {self._namespace}/{self._name}; start this replica again")

    async def _rest(self, seconds: float) -> bool:
        return await asyncio.to_thread(self._resign.wait, max(seconds, 0))

    async def _try(self, client: Client) -> bool:
        """Take or renew the Lease if that is allowed. Return whether it is ours."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._election.renew_deadline / 2):
                won = await self._take(client)
        except TimeoutError:
            log.warning("the API server did not answer about the Lease %s", self._name)
            return False
        except ApiError as error:
            if error.code in (403, 404) and not self._won.done():
                cause = explain(error, await client.resolve(LEASE), verbs="get, create, update")
                raise SetupError(f"cannot elect a leader: {cause}") from None
            if error.code != 409:
                log.warning("cannot read or write the Lease %s: %s", self._name, error.message)
            return False
        self._good_until = began + self._election.renew_deadline if won else 0
        return won

    async def _take(self, client: Client) -> bool:
        lease = await client.get(LEASE, self._name, namespace=self._namespace)
        spec: dict[str, Any] = (lease or {}).get("spec") or {}
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        holder = spec.get("holderIdentity")
        # By our own clock, from when we saw it change: the holder's clock may be far off.
        expired = time.monotonic() - self._seen_at > (spec.get("leaseDurationSeconds") or 0)
        if holder and holder != self._identity and not expired:
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = spec | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._election.lease_duration)}
        if holder != self._identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if lease else 0
            ours |= {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        if lease:
            await client.replace(lease | {"spec": ours})
        else:
            metadata = {"name": self._name, "namespace": self._namespace}
            await client.create(
                {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": ours}
            )
        return True

    async def _release(self, client: Client) -> None:
        lease = await client.get(LEASE, self._name, namespace=self._namespace)
        if lease and lease["spec"].get("holderIdentity") == self._identity:
            await client.replace(lease | {"spec": lease["spec"] | {"holderIdentity": "", "leaseDurationSeconds": 1}})
