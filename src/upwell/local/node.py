"""Nodes without a kubelet: they run nothing, and report on their pods as if they did."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

import msgspec

from upwell.kube import ApiError, Client
from upwell.kube.watch import Changed, Deleted, Listed, Listing, follow
from upwell.local import pods
from upwell.local.pods import Behaviour, Json
from upwell.local.programs import DEFAULT_VERSION

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 10
_RETRY_SECONDS = 1
_WORKERS = 4
_CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "5k"}
_SIMULATOR_LABEL = "upwell.dev/simulator"
_LEASE_NAMESPACE = "kube-node-lease"


@dataclass(frozen=True)
class Node:
    """A node to simulate. `version` is what it reports as its kubelet's."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    version: str = field(default=DEFAULT_VERSION, kw_only=True)


class NodeSimulator:
    """Keeps `nodes` Ready and writes the status of their pods, for the length of an `async with` block.

    An image behaves as its name says until one of the methods below says otherwise. Those take effect on present and
    future pods, and may be called from any thread. `name` labels the Nodes, so that a later run knows them as its own.
    """

    def __init__(self, client: Client, nodes: Iterable[Node] = (), *, name: str = "default") -> None:
        self._client = client
        self._label = {_SIMULATOR_LABEL: name}
        self._nodes = {node.name: node for node in nodes}
        self._registering = asyncio.Lock()
        self._behaviours: dict[str, Behaviour] = {}
        self._left_alone: set[tuple[str | None, str | None]] = set()
        self._pods: dict[str, Json] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._queued: set[str] = set()

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        await self.set_nodes(self._nodes.values())
        self._task = asyncio.create_task(self._run(), name="node simulator")
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        for timer in self._timers.values():
            timer.cancel()
        if not self._task.cancelled():
            self._task.result()

    async def set_nodes(self, nodes: Iterable[Node]) -> None:
        """Create or update `nodes`, and delete this simulator's others. Call it on the loop that it runs on."""
        wanted = {node.name: node for node in nodes}
        async with self._registering:
            self._nodes = wanted
            for node in wanted.values():
                await self._register(node)
            for existing in await self._client.list("v1/Node", labels=self._label, metadata_only=True):
                if existing["metadata"]["name"] not in wanted:
                    await self._client.delete("v1/Node", existing["metadata"]["name"])
        self._revisit_all()

    def fail_pull(self, image: str) -> None:
        """Make containers of `image` wait in ImagePullBackOff."""
        self._set(image, Behaviour.FAIL_PULL)

    def crash(self, image: str) -> None:
        """Make containers of `image` exit with code 1: in a loop, or once if their pod never restarts."""
        self._set(image, Behaviour.CRASH)

    def run_out_of_memory(self, image: str) -> None:
        """Like `crash`, with the reason OOMKilled and exit code 137."""
        self._set(image, Behaviour.RUN_OUT_OF_MEMORY)

    def never_ready(self, image: str) -> None:
        """Make containers of `image` run, but neither become ready nor finish."""
        self._set(image, Behaviour.NEVER_READY)

    def hold(self, image: str) -> None:
        """Keep containers of `image` in ContainerCreating."""
        self._set(image, Behaviour.HOLD)

    def heal(self, image: str) -> None:
        """Make containers of `image` work, whatever its name says."""
        self._set(image, Behaviour.HEALTHY)

    def leave_alone(self, *, namespace: str | None = None, image: str | None = None) -> None:
        """Write no status on pods that match all that is given, so that a test can. Their deletion still completes."""
        self._left_alone.add((namespace, image))

    def reset(self) -> None:
        """Undo every call of the methods above."""
        self._behaviours, self._left_alone = {}, set()
        self._loop.call_soon_threadsafe(self._revisit_all)

    def _set(self, image: str, behaviour: Behaviour) -> None:
        self._behaviours[image] = behaviour
        self._loop.call_soon_threadsafe(self._revisit_all)

    def _behaviour_of(self, image: str) -> Behaviour:
        return self._behaviours.get(image) or pods.behaviour_by_name(image)

    def _is_left_alone(self, pod: Json) -> bool:
        namespaces, images = (None, pod["metadata"]["namespace"]), (None, *pods.images_of(pod))
        return any((namespace, image) in self._left_alone for namespace in namespaces for image in images)

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_nodes_ready())
                tasks.create_task(self._watch_pods())
                for _ in range(_WORKERS):
                    tasks.create_task(self._work())
        except Exception:
            logger.exception("the node simulator stopped")  # At once: the block may not end for hours.
            raise

    async def _keep_nodes_ready(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            async with self._registering:
                for node in self._nodes.values():
                    try:
                        await self._register(node)
                    except ApiError as error:
                        logger.debug("node %s missed a heartbeat: %s", node.name, error)

    async def _register(self, node: Node) -> None:
        """Bring a Node and its Lease up to date. Only the Lease is written while all is well."""
        live = await self._client.apply(_node_manifest(node, self._label), manager="kubelet")
        ready = [each["status"] for each in live["status"].get("conditions", ()) if each["type"] == "Ready"]
        status = _node_status(node)
        if ready != ["True"] or live["status"]["nodeInfo"]["kubeletVersion"] != status["nodeInfo"]["kubeletVersion"]:
            await self._client.patch("v1/Node", node.name, {"status": status}, subresource="status")
        await self._client.apply(_lease(live), manager="kubelet")

    async def _watch_pods(self) -> None:
        resource = await self._client.resolve("v1/Pod")
        async for event in follow(self._client, resource, fields="spec.nodeName!="):
            if isinstance(event, Listing):
                self._pods.clear()
            elif isinstance(event, Listed | Changed | Deleted):
                pod = {"apiVersion": "v1", "kind": "Pod"} | msgspec.json.decode(event.raw)
                uid = pod["metadata"]["uid"]
                if isinstance(event, Deleted):
                    self._pods.pop(uid, None)
                else:
                    self._pods[uid] = pod
                self._visit(uid)

    def _revisit_all(self) -> None:
        for uid in self._pods:
            self._visit(uid)

    def _visit(self, uid: str) -> None:
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        if uid not in self._queued:
            self._queued.add(uid)
            self._queue.put_nowait(uid)

    def _visit_later(self, uid: str, seconds: float) -> None:
        if timer := self._timers.get(uid):
            timer.cancel()
        self._timers[uid] = self._loop.call_later(seconds, self._visit, uid)

    async def _work(self) -> None:
        while True:
            uid = await self._queue.get()
            self._queued.remove(uid)
            pod = self._pods.get(uid)
            if pod is None or pod["spec"]["nodeName"] not in self._nodes:
                continue
            try:
                await (self._finish_deletion(pod) if "deletionTimestamp" in pod["metadata"] else self._report(pod))
            except ApiError as error:
                # A conflict, an outage and a vanishing namespace are everyday events; an invalid status is not.
                level = logging.WARNING if error.code in (400, 422) else logging.DEBUG
                logger.log(level, "cannot write pod %s: %s", pod["metadata"]["name"], error)
                self._visit_later(uid, _RETRY_SECONDS)

    async def _report(self, pod: Json) -> None:
        if pods.has_ended(pod) or self._is_left_alone(pod):
            return
        now = datetime.now(UTC)
        status = pods.next_status(pod, self._behaviour_of, now)
        if status != pod["status"]:
            await self._client.replace(pod | {"status": status}, subresource="status")
            for event in pods.warnings(pod, status, now):
                await self._client.create(event)
        if change := pods.next_change(status, self._behaviour_of):
            self._visit_later(pod["metadata"]["uid"], (change - now).total_seconds())

    async def _finish_deletion(self, pod: Json) -> None:
        metadata = pod["metadata"]
        if metadata.get("finalizers") and not (pods.has_ended(pod) or self._is_left_alone(pod)):
            # A Job holds on to its pod until it has seen how that ended.
            await self._client.replace(pod | {"status": pod["status"] | {"phase": "Failed"}}, subresource="status")
        if metadata.get("deletionGracePeriodSeconds"):
            await self._client.delete(
                "v1/Pod", metadata["name"], namespace=metadata["namespace"], uid=metadata["uid"], grace=0
            )


def _node_manifest(node: Node, mark: Mapping[str, str]) -> Json:
    usual = {"kubernetes.io/hostname": node.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    labels = {**usual, **node.labels, **mark}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name, "labels": labels}}


def _node_status(node: Node) -> Json:
    # No addresses, so that `kubectl logs` and `exec` leave the API server with nothing to dial.
    now = pods.timestamp(datetime.now(UTC))
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "this node is simulated"}
    return {
        "capacity": _CAPACITY,
        "allocatable": _CAPACITY,
        "conditions": [ready | {"lastHeartbeatTime": now, "lastTransitionTime": now}],
        "nodeInfo": {
            "kubeletVersion": f"v{node.version.removeprefix('v')}",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
    }


def _lease(node: Json) -> Json:
    name = node["metadata"]["name"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "namespace": _LEASE_NAMESPACE, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": 4 * _HEARTBEAT_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        },
    }
