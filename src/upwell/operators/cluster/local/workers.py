"""The simulated nodes of one cluster. Unlike its processes, they are kept Ready only while the operator runs."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack

from upwell import ApiError
from upwell.local import Node, NodeSimulator
from upwell.operators._shared import Object
from upwell.operators.cluster.kinds import GROUP_LABEL
from upwell.operators.cluster.local.plane import CONTROLLERS, Plane
from upwell.operators.cluster.local.state import Group
from upwell.operators.cluster.local.taints import set_taints
from upwell.operators.cluster.observation import NODES_NOT_READY, OUTDATED, SCALING_DOWN, Gap, first_gap, replica_gap

_LOOK_AGAIN = 1


class Workers:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._simulator: NodeSimulator | None = None
        self._stack = AsyncExitStack()
        self._ready: set[str] = set()
        self._present: set[str] = set()
        self._trouble: str | None = None

    async def observe(self) -> None:
        """Read the nodes, and take up their simulation if an earlier operator began it."""
        groups, self._trouble = self._plane.state.groups, self._plane.probe.trouble
        if not groups or self._trouble:
            return
        try:
            if self._simulator is None:
                await self._simulate(groups)
            nodes = await self._plane.client.list("v1/Node", labels=GROUP_LABEL)
        except ApiError as error:
            self._trouble = error.message  # Not raised: only a later phase can mend the control plane.
        else:
            self._present = {node["metadata"]["name"] for node in nodes}
            self._ready = {node["metadata"]["name"] for node in nodes if _takes_pods(node)}

    async def apply(self, groups: list[Group], version: str) -> None:
        """Have these groups and no others, and with them the controllers that a cluster with nodes needs."""
        plane = self._plane
        await plane.run_controllers(version if groups else None)
        if groups != plane.state.groups:
            live = {node["metadata"]["name"]: node for node in await plane.client.list("v1/Node")}
            for group in groups:
                for name in group.nodes:
                    await set_taints(plane.client, name, live.get(name), group.taints)
            await self._simulate(groups)
            plane.state.groups = groups
            plane.save()
            await self.observe()
        if not groups:
            await self.close()
        for name in CONTROLLERS:
            if fault := plane.daemons[name].fault:
                raise fault.with_traceback(None)

    def gap(self, wanted: Sequence[Group]) -> Gap | None:
        gap = first_gap(list(self._gaps(wanted)))
        return gap and Gap(gap.reason, gap.message, look_again=_LOOK_AGAIN)

    async def close(self) -> None:
        self._simulator = None
        await self._stack.aclose()

    def _gaps(self, wanted: Sequence[Group]) -> Iterator[Gap]:
        applied = {group.name: group for group in self._plane.state.groups}
        for group in wanted:
            what, nodes = f"worker group {group.name}", set(group.nodes)
            if applied.pop(group.name, None) != group:
                yield Gap(OUTDATED, f"this spec is not applied to {what} yet")
            elif self._trouble and not (self._plane.probe.healthy and self._present):
                yield Gap(NODES_NOT_READY, f"cannot read the nodes: {self._trouble}")
            else:
                present, ready = len(nodes & self._present), len(nodes & self._ready)
                yield from filter(None, [replica_gap(what, wanted=len(nodes), present=present, ready=ready)])
        yield from (Gap(SCALING_DOWN, f"worker group {name} is no longer in the spec") for name in applied)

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


def _takes_pods(node: Object) -> bool:
    # The controller manager lifts this taint, so its absence also shows that one to be at work.
    tainted = any(taint["key"] == "node.kubernetes.io/not-ready" for taint in node["spec"].get("taints", ()))
    conditions = node["status"].get("conditions", ())
    return not tainted and any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
