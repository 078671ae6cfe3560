"""Simulated nodes. Unlike a cluster's processes, they are kept Ready only while the operator runs."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from upwell.local import Node, NodeSimulator
from upwell.operators._shared import Object
from upwell.operators.cluster.kinds import GROUP_LABEL
from upwell.operators.cluster.local.plane import Plane
from upwell.operators.cluster.local.state import Group
from upwell.operators.cluster.local.taints import set_taints
from upwell.operators.cluster.local.workers import Workers


class SimulatedWorkers(Workers):
    def __init__(self, plane: Plane) -> None:
        super().__init__(plane)
        self._simulator: NodeSimulator | None = None
        self._stack = AsyncExitStack()

    async def apply(self, groups: list[Group], version: str) -> None:
        plane = self._plane
        await plane.run_controllers(version if groups else None)
        if groups != plane.state.groups:
            live = await self._live()
            for group in groups:
                for name in group.nodes:
                    await set_taints(plane.client, name, live.get(name), group.taints)
            await self._simulate(groups)
            plane.state.groups = groups
            plane.save()
            await self.observe()
        if not groups:
            await self.close()
        self._raise_faults()

    async def close(self) -> None:
        self._simulator = None
        await self._stack.aclose()

    async def _live(self) -> dict[str, Object]:
        if self._simulator is None and self._plane.state.groups:  # An earlier operator began it.
            await self._simulate(self._plane.state.groups)
        return await super()._live()

    async def _simulate(self, groups: Sequence[Group]) -> None:
        nodes = [
            Node(name, labels={**group.labels, GROUP_LABEL: group.name}, version=group.version)
            for group in groups
            for name in group.nodes
        ]
        if self._simulator:
            await self._simulator.set_nodes(nodes)
        else:
            self._simulator = await self._stack.enter_async_context(NodeSimulator(self._plane.client, nodes))
