"""Draining a node by evictions, which respect PodDisruptionBudgets."""

import json
import re

from upwell import ApiError, Cause, Client
from upwell.operators._shared import Object, dig, some_of
from upwell.operators.cluster.observation import ROLLING, Gap

_BUDGET = re.compile(r"The disruption budget (\S+)")


async def drain(client: Client, node: str) -> Gap | None:
    """Ask each pod to leave a cordoned node. Return what is still to happen, or None once it is empty."""
    pods = list(filter(_must_leave, await client.list("v1/Pod", fields={"spec.nodeName": node})))
    failures: list[Cause] = []
    suspects: list[Cause] = []
    for pod in pods:
        if not dig(pod, "metadata", "deletionTimestamp") and (refusal := await _evict(client, pod)):
            cause, is_lasting = await _explain(client, pod, refusal)
            (failures if is_lasting else suspects).append(cause)
    message = f"draining node {node}: waiting for {some_of([_name(pod) for pod in pods], limit=3)} to leave"
    return Gap(ROLLING, message, failures=failures, suspects=suspects) if pods else None


def _must_leave(pod: Object) -> bool:
    owners = dig(pod, "metadata", "ownerReferences") or ()
    is_of_the_node = any(owner.get("controller") and owner["kind"] in ("DaemonSet", "Node") for owner in owners)
    return not is_of_the_node and dig(pod, "status", "phase") not in ("Succeeded", "Failed")


async def _evict(client: Client, pod: Object) -> ApiError | None:
    name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": uid}},  # A StatefulSet's next pod has the same name.
    }
    path = (await client.resolve("v1/Pod")).path(namespace, name, "eviction")
    try:
        await client.request("POST", path, body=json.dumps(eviction).encode())
    except ApiError as error:
        return None if error.code in (404, 409) else error
    return None


async def _explain(client: Client, pod: Object, refusal: ApiError) -> tuple[Cause, bool]:
    """Return why a pod may not be evicted, and whether it will stay so until someone acts."""
    what = f"pod {_name(pod)} cannot be evicted from node {pod['spec']['nodeName']}"
    said = next((each.get("message", "") for each in refusal.details.get("causes", ())), "")
    if not (named := _BUDGET.match(said)):
        return _blocked(f"{what}: {refusal.message}"), refusal.code not in (0, 429)
    budget = await client.get("policy/v1/PodDisruptionBudget", named[1], namespace=pod["metadata"]["namespace"])
    status = dig(budget, "status") or {}
    needed, pods = status.get("desiredHealthy", 0), status.get("expectedPods", 0)
    if is_lasting := needed >= pods > 0:
        said = f"the PodDisruptionBudget {named[1]} allows no disruption even with every pod healthy ({needed} needed"
        said += f" of {pods}); raise the budget, or add a replica"
    return _blocked(f"{what}: {said}"), is_lasting


def _blocked(message: str) -> Cause:
    return Cause(reason="DrainBlocked", message=message, terminal=False)


def _name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
