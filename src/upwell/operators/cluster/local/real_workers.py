"""Real nodes: started, kept running, and replaced one at a time. The state file says which one is at it."""

from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from upwell.local import SealedNetwork
from upwell.operators._shared import Object, dig
from upwell.operators.cluster.kinds import GROUP_LABEL
from upwell.operators.cluster.local.drain import drain
from upwell.operators.cluster.local.plane import Plane
from upwell.operators.cluster.local.state import Group, RealNode, Replacement
from upwell.operators.cluster.local.taints import set_taints
from upwell.operators.cluster.local.workers import Workers
from upwell.operators.cluster.observation import ROLLING, SCALING_DOWN, Gap

_MANAGER = "upwell-cluster"


class RealWorkers(Workers):
    def __init__(self, plane: Plane, network: SealedNetwork) -> None:
        super().__init__(plane)
        self._network = network
        self._drain: Gap | None = None

    async def observe(self) -> None:
        self._drain = None
        if self._plane.probe.healthy:
            self._revive()
        await super().observe()
        for name in self._ready:
            self._plane.node_daemon(name).has_worked()

    async def apply(self, groups: list[Group], version: str) -> None:
        plane, state = self._plane, self._plane.state
        await plane.run_controllers(version)
        wanted = {name: group for group in groups for name in group.nodes}
        live = await self._live()
        for name, group in wanted.items():
            if name not in live:  # A kubelet registers only as it starts.
                await plane.node_daemon(name).stop(grace=0)
            if name not in live or groups != state.groups:
                await self._register(name, group, live.get(name))
            if name not in state.nodes:
                number = next(each for each in count(1) if all(node.number != each for node in state.nodes.values()))
                state.nodes[name] = RealNode(number=number, version=group.version, images=group.images)
        if groups != state.groups:  # A restore brings back Nodes that have gone since.
            for name in live.keys() - state.nodes.keys():
                if dig(live[name], "metadata", "labels", GROUP_LABEL):
                    await plane.client.delete("v1/Node", name)
        state.groups = groups
        plane.save()
        await self.observe()
        await self._roll(wanted, live)
        self._raise_faults()

    def _takes_pods(self, node: Object) -> bool:
        name = node["metadata"]["name"]
        process = self._plane.node_daemon(name).process if name in self._plane.state.nodes else None
        return process is not None and self._network.is_ready(node, process) and super()._takes_pods(node)

    def _gaps(self, wanted: Sequence[Group]) -> Iterator[Gap]:
        groups, state = {name: group for group in wanted for name in group.nodes}, self._plane.state
        if self._drain:
            yield self._drain
        elif state.replacement:
            yield Gap(ROLLING, f"node {state.replacement.node} is being replaced")
        for name in self._outdated(groups):
            yield Gap(ROLLING if name in groups else SCALING_DOWN, f"node {name} is yet to be drained")
        yield from super()._gaps(wanted)

    def _revive(self) -> None:
        for name, node in self._plane.state.nodes.items():
            if self._plane.node_daemon(name).should_start():
                self._plane.start_node(name, self._network.node_command(name, node.number, node.version, node.images))

    def _outdated(self, wanted: dict[str, Group]) -> list[str]:
        return [
            name
            for name, node in self._plane.state.nodes.items()
            if name not in wanted or (node.version, node.images) != (wanted[name].version, wanted[name].images)
        ]

    async def _register(self, name: str, group: Group, live: Object | None) -> None:
        await set_taints(self._plane.client, name, live, group.taints)
        metadata = {"name": name, "labels": {**group.labels, GROUP_LABEL: group.name}}
        await self._plane.client.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata}, manager=_MANAGER)

    async def _roll(self, wanted: dict[str, Group], live: dict[str, Object]) -> None:
        state, outdated = self._plane.state, self._outdated(wanted)
        if (done := state.replacement) and done.node not in outdated:  # Or the spec was taken back.
            if done.node not in self._ready:
                return
            await self._cordon(done.node, done.was_cordoned)
            state.replacement = None
            self._plane.save()
        if state.replacement is None:
            # One that is down costs nothing. Any other must leave its pods somewhere to go.
            due = (name for name in outdated if self._is_down(name) or state.nodes.keys() - {name} <= self._ready)
            if (name := next(due, None)) is None:
                return
            state.replacement = Replacement(node=name, was_cordoned=bool(dig(live.get(name), "spec", "unschedulable")))
            self._plane.save()
        await self._replace(state.replacement.node, wanted, live)

    async def _replace(self, name: str, wanted: dict[str, Group], live: dict[str, Object]) -> None:
        plane, state = self._plane, self._plane.state
        if name in live and not dig(live[name], "spec", "unschedulable"):
            await self._cordon(name, True)
        self._drain = None if self._is_down(name) else await drain(plane.client, name)
        if self._drain:
            return
        await plane.node_daemon(name).stop(grace=0)
        self._ready.discard(name)
        if group := wanted.get(name):
            state.nodes[name] = replace(state.nodes[name], version=group.version, images=group.images)
        else:
            await plane.client.delete("v1/Node", name)
            plane.forget_node(name)
            state.replacement = None
        plane.save()
        self._revive()

    def _is_down(self, name: str) -> bool:
        daemon = self._plane.node_daemon(name)
        return daemon.fault is not None or not daemon.running

    async def _cordon(self, name: str, is_cordoned: bool) -> None:
        await self._plane.client.patch("v1/Node", name, {"spec": {"unschedulable": is_cordoned}})
