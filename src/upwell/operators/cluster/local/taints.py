"""A group's taints on its Nodes, beside those that others set."""

from collections.abc import Sequence

from upwell import Client, to_wire
from upwell.operators._shared import Object, dig
from upwell.operators.cluster.kinds import Taint

_OURS = "cluster.upwell.dev/taints"
"""Names the taints that came from the spec. The list is atomic, so server-side apply cannot tell."""


async def set_taints(client: Client, name: str, live: Object | None, taints: Sequence[Taint]) -> None:
    """Give a Node these taints, and lift those that it was given before. A missing one is created with them."""
    wanted = [{field: text for field, text in to_wire(taint).items() if text} for taint in taints]
    names = [_name(taint) for taint in wanted]
    earlier = (dig(live, "metadata", "annotations", _OURS) or "").split()
    present = dig(live, "spec", "taints") or []
    if earlier == names and all(taint in present for taint in wanted):
        return
    metadata = {"name": name, "annotations": {_OURS: " ".join(names) or None}}
    spec = {"taints": [taint for taint in present if _name(taint) not in (*earlier, *names)] + wanted}
    if live is None:
        await client.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})
    else:
        guard = {"resourceVersion": live["metadata"]["resourceVersion"]}
        await client.patch("v1/Node", name, {"metadata": metadata | guard, "spec": spec})


def _name(taint: Object) -> str:
    return f"{taint['key']}:{taint['effect']}"
