"""The nodes of one cluster, and how they fall short of its worker groups."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from upwell import ApiError
from upwell.operators._shared import Object, dig
from upwell.operators.cluster.local.plane import API_SERVER, ETCD, Plane
from upwell.operators.cluster.local.state import Group
from upwell.operators.cluster.observation import NODES_NOT_READY, OUTDATED, SCALING_DOWN, Gap, first_gap, replica_gap

_LOOK_AGAIN = 1


class Workers(ABC):
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._ready: set[str] = set()
        self._present: set[str] = set()
        self._trouble: str | None = None

    async def observe(self) -> None:
        """Read the nodes, and keep them going."""
        state, self._trouble = self._plane.state, self._plane.probe.trouble
        if not (state.groups or state.nodes) or self._trouble:
            return
        try:
            nodes = await self._live()
        except ApiError as error:
            self._trouble = error.message  # Not raised: only a later phase can mend the control plane.
        else:
            self._present, self._ready = set(nodes), {name for name, node in nodes.items() if self._takes_pods(node)}

    @abstractmethod
    async def apply(self, groups: list[Group], version: str) -> None:
        """Have these groups and no others, and with them the controllers, at `version`."""

    def gap(self, wanted: Sequence[Group]) -> Gap | None:
        gap = first_gap(list(self._gaps(wanted)))
        return gap and replace(gap, look_again=_LOOK_AGAIN)

    async def close(self) -> None:  # noqa: B027 (optional)
        """End what does not outlive the operator."""

    async def _live(self) -> dict[str, Object]:
        return {node["metadata"]["name"]: node for node in await self._plane.client.list("v1/Node")}

    def _takes_pods(self, node: Object) -> bool:
        # The controller manager lifts this taint, so its absence also shows that one to be at work.
        tainted = any(taint["key"] == "node.kubernetes.io/not-ready" for taint in dig(node, "spec", "taints") or ())
        conditions = dig(node, "status", "conditions") or ()
        return not tainted and any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    def _raise_faults(self) -> None:
        for name, daemon in self._plane.daemons.items():
            if daemon.fault and name not in (ETCD, API_SERVER):
                raise daemon.fault.with_traceback(None)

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
