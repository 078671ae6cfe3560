"""The local clusters that this operator process manages."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from upwell import Host
from upwell.operators.cluster.kinds import Cluster
from upwell.operators.cluster.local.plane import Plane, tear_down
from upwell.operators.cluster.local.real_workers import RealWorkers
from upwell.operators.cluster.local.simulated_workers import SimulatedWorkers
from upwell.operators.cluster.local.state import StateFolder, state_root
from upwell.operators.cluster.local.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    plane: Plane
    workers: Workers
    watcher: asyncio.Task[None]


class Fleet:
    def __init__(self, host: Host, root: Path, *, tether: Path | None) -> None:
        self._host = host
        self._root = root
        self._tether = tether
        self._members: dict[str, Member] = {}

    def folder(self, cluster: Cluster) -> StateFolder:
        return StateFolder(self._root / cluster.metadata.uid)

    def find(self, cluster: Cluster) -> Member | None:
        """Return the cluster's processes, adopting those of an earlier operator; None if it has no state."""
        if cluster.metadata.uid in self._members or not self.folder(cluster).has_state:
            return self._members.get(cluster.metadata.uid)
        return self._add(cluster, lambda folder: Plane(folder, folder.load(), tether=self._tether))

    def create(self, cluster: Cluster, port: int | None) -> Member:
        real = bool(cluster.spec.real_nodes)
        return self._add(cluster, lambda folder: Plane.create(folder, port, real_nodes=real, tether=self._tether))

    async def destroy(self, cluster: Cluster) -> None:
        """End the cluster's processes and remove its folder."""
        folder, member = self.folder(cluster), self._members.get(cluster.metadata.uid)
        if member:  # Its records are good even if the folder has gone.
            await member.workers.close()
            member.watcher.cancel()
            await tear_down(folder, member.plane.state)
            await self._release(cluster.metadata.uid)
        folder.lock()
        try:
            if folder.has_state and not member:
                await tear_down(folder, folder.load())
            await asyncio.to_thread(folder.remove)
        finally:
            folder.unlock()

    async def close(self) -> None:
        """Let go of every cluster, and leave its processes running."""
        for uid, member in list(self._members.items()):
            pids = [str(each.process.pid) for each in member.plane.daemons.values() if each.process and each.running]
            if pids:
                folder = member.plane.folder.path
                log.info("cluster %s keeps running (pids %s), with its data in %s", member.name, " ".join(pids), folder)
            await self._release(uid)

    def _add(self, cluster: Cluster, make: Callable[[StateFolder], Plane]) -> Member:
        folder, ref = self.folder(cluster), cluster.ref
        folder.lock()
        try:
            plane = make(folder)
        except BaseException:
            folder.unlock()
            raise
        watcher = self._host.spawn(plane.watch(lambda: self._host.wake(ref)))
        workers = RealWorkers(plane, plane.network) if plane.network else SimulatedWorkers(plane)
        member = Member(f"{ref.namespace}/{ref.name}", plane, workers, watcher)
        self._members[cluster.metadata.uid] = member
        return member

    async def _release(self, uid: str) -> None:
        member = self._members.pop(uid)
        member.watcher.cancel()
        try:
            await asyncio.wait([member.watcher])
            await member.workers.close()
        finally:
            member.plane.folder.unlock()
            await member.plane.client.close()


async def fleet(host: Host) -> AsyncIterator[Fleet]:
    tether = os.environ.get("UPWELL_TETHER")  # See `ControlPlane.tether`.
    clusters = Fleet(host, state_root(), tether=Path(tether) if tether else None)
    try:
        yield clusters
    finally:
        await clusters.close()
