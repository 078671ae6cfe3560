"""What people and controllers do to a cluster."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from upwell.kube import ApiError
from upwell.objects.fields import Object, maps_at, text_at
from upwell.objects.selectors import selector_of
from upwell.runtime.operator import Operator
from upwell.testing.explore.attempts import Attempt
from upwell.testing.explore.fields import fields_of, leaves_of, other_values
from upwell.testing.explore.record import Key, is_terminating, owners_of, uid
from upwell.testing.explore.world import World
from upwell.testing.waiting import eventually

Options = Mapping[Key, Sequence[str]]
"""The targets that an action can have now, each with its possible details."""

NO_TARGET = Key("", "", "")

_MANAGER = "explore"
_CASCADES: dict[str, Literal["Background", "Foreground", "Orphan"]] = {
    "background": "Background",
    "foreground": "Foreground",
    "orphan": "Orphan",
}
_LEFT_ALONE = ("CustomResourceDefinition", "Namespace")  # All else lives in these.
_WORKLOADS = {("apps", kind) for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")}
_BAD_IMAGE = "upwell.test/no-such-image"
_NONE = ("",)


@dataclass(frozen=True)
class Action:
    """`words` tells a step, with `{target}` and `{detail}`. `weight` is how often it is drawn."""

    words: str
    weight: int
    options: Callable[[World], Options]
    do: Callable[[World, Key, str], Awaitable[object]]


def _editable_examples(world: World) -> Options:
    options = {}
    for key in world.first_examples():
        alike = [index for index, (other, _) in enumerate(world.examples) if other[:2] == key[:2]]
        own = [index for index in alike if world.examples[index][0] == key]
        indexes = own if len(own) > 1 or key[:2] not in world.has_status else alike
        if key in world.record.objects:
            indexes = [index for index in indexes if index != world.applied[key]]
        options[key] = [str(index) for index in indexes]
    return options


async def _apply(world: World, key: Key, index: str) -> None:
    await world.apply_example(key, int(index))


def _live_examples(world: World) -> list[Key]:
    return [key for key in world.first_examples() if _is_live(world, key)]


async def _delete(world: World, key: Key, cascade: str) -> None:
    if cascade == "orphan":
        # The cascade shows only for a moment. Afterwards, only a child that has lost its owner reference tells of it.
        parent, objects = uid(world.record.objects.get(key)), world.record.objects
        children = (objects.get(child) for owner, child in world.main.attempts.children if owner == parent)
        world.orphaning[parent] = math.inf if any(parent in owners_of(each) for each in children) else time.monotonic()
    propagation = _CASCADES[cascade or "background"]
    resource = world.record.resource(key)
    await world.cluster.client.delete(resource, key.name, namespace=key.namespace, propagation=propagation)


async def _recreate(world: World, key: Key, _: str) -> None:
    async def it_is_gone() -> bool:
        return await world.record.fetch(key) is None

    await _delete(world, key, "background")
    with suppress(AssertionError):  # A finalizer may hold it, and the step is then a plain deletion.
        await eventually(it_is_gone, timeout=1)
        await world.apply_example(key, world.applied[key])


def _children(world: World) -> dict[Key, Object]:
    """Return the manifest of each live child."""
    applied = {key: each.manifest for attempt in _latest(world) for key, each in attempt.applied.items()}
    return {key: manifest for key, manifest in applied.items() if _is_live(world, key)}


def _written(world: World) -> dict[Key, Object]:
    """Like `_children`, with what was contributed to."""
    contributed = {key: each.manifest for attempt in _latest(world) for key, each in attempt.contributed.items()}
    return {key: manifest for key, manifest in contributed.items() if _is_live(world, key)} | _children(world)


def _deletable_children(world: World) -> Options:
    jobs = (key for attempt in _latest(world) for key in attempt.jobs if _is_live(world, key))
    return dict.fromkeys([*_children(world), *jobs], _NONE)


def _latest(world: World) -> list[Attempt]:
    return [attempt for key in world.parents() if (attempt := world.main.attempts.latest.get(key))]


def _is_live(world: World, key: Key) -> bool:
    obj = world.record.objects.get(key)
    return obj is not None and not is_terminating(obj) and key.kind not in _LEFT_ALONE


def _as_stored(manifest: Object) -> Object:
    if "stringData" not in manifest:
        return manifest
    data = (manifest.get("data") or {}) | (manifest["stringData"] or {})
    return {name: part for name, part in manifest.items() if name != "stringData"} | {"data": data}


def _editable_fields(world: World) -> Options:
    return {
        key: [
            pointer for pointer, value in leaves_of(_as_stored(manifest)).items() if other_values(value, encoded=False)
        ]
        for key, manifest in _written(world).items()
    }


async def _edit_child(world: World, key: Key, pointer: str) -> None:
    value = leaves_of(_as_stored(_written(world).get(key, {"metadata": {}}))).get(pointer)
    verb = "add" if isinstance(value, dict | list) else "replace"  # The server drops most empty fields.
    values = other_values(value, encoded=key.kind == "Secret" and pointer.startswith("/data/"))
    for other in values[:-1]:
        with suppress(ApiError):
            await _tamper(world, key, {"op": verb, "path": pointer, "value": other})
            return
    for other in values[-1:]:
        await _tamper(world, key, {"op": verb, "path": pointer, "value": other})


def _removable_fields(world: World) -> Options:
    return {
        key: [
            pointer for pointer, value in fields_of(_as_stored(manifest)).items() if value and pointer.count("/") <= 3
        ]
        for key, manifest in _written(world).items()
    }


async def _empty_child(world: World, key: Key, pointer: str) -> None:
    await _tamper(world, key, {"op": "remove", "path": pointer})


async def _tamper(world: World, key: Key, operation: Mapping[str, Any]) -> None:
    world.tampered.add(key)
    client, resource = world.cluster.client, world.record.resource(key)
    await client.patch(resource, key.name, [operation], namespace=key.namespace, manager=_MANAGER, strict=True)


async def _copy_child(world: World, key: Key, tool: str) -> None:
    """`kubectl get -o yaml` leaves the field managers out, and Velero restores them too."""
    if obj := world.record.objects.get(key):
        kept = ("namespace", "labels", "annotations", "ownerReferences")
        metadata = {name: value for name, value in obj["metadata"].items() if name in kept}
        copy = key._replace(name=f"{key.name}-copy")
        await world.cluster.client.create(obj | {"metadata": metadata | {"name": copy.name}})
        world.copies.add(copy)
        if tool == "velero":  # A creation would take every field from them.
            patch = {"metadata": {"managedFields": obj["metadata"].get("managedFields")}}
            await world.cluster.client.patch(world.record.resource(key), copy.name, patch, namespace=key.namespace)


def _healthy_children(world: World) -> Options:
    candidates = (key for key in world.related() if world.is_simulated(key) or key[:2] in _WORKLOADS)
    return {key: _NONE for key in candidates if key not in world.failed and _is_live(world, key)}


async def _fail(world: World, key: Key, _: str) -> None:
    if key[:2] not in _WORKLOADS:
        world.failed[key] = None
        return
    # One pod, and not its image on the node, which other trials share.
    client, workload = world.cluster.client, world.record.objects.get(key, {})
    pods = await client.list("v1/Pod", namespace=key.namespace, labels=selector_of(workload))
    for pod in [each for each in pods if not is_terminating(each) and _is_below(each, key)][:1]:
        world.failed[key] = broken = await world.record.follow("v1/Pod", key.namespace, pod["metadata"]["name"])
        await _tamper(world, broken, {"op": "replace", "path": "/spec/containers/0/image", "value": _BAD_IMAGE})


def _is_below(pod: Object, workload: Key) -> bool:
    """A Deployment's pods belong to a ReplicaSet, which has its name and a hash."""
    owners = [text_at(owner, "name") for owner in maps_at(pod, "metadata", "ownerReferences")]
    return any(workload.name in (name, name.rpartition("-")[0]) for name in owners)


async def mend(world: World, key: Key, _: str = "") -> None:
    if pod := world.failed.pop(key):
        await world.cluster.client.delete("v1/Pod", pod.name, namespace=pod.namespace, grace=0)


def _shareable_parents(world: World) -> Options:
    is_alone = len(world.processes) == 1
    return {key: _NONE for key in _live_examples(world) if is_alone and key[:2] in world.has_status}


async def _second_operator(world: World, key: Key, _: str) -> None:
    """Start an operator that keeps children of its own under the same parent, and prunes the kinds of the first."""
    theirs = {str(world.record.resource(child)) for _, child in world.main.attempts.children}
    operator = Operator("second-operator")

    @operator.reconcile(str(world.record.resource(key)), owns=sorted({"v1/ConfigMap", "v1/Secret", *theirs}))
    async def reconcile(parent: Object, ctx: Any) -> None:
        if parent["metadata"]["name"] == key.name:
            metadata = {"name": operator.name, "namespace": world.cluster.namespace}
            for kind in ("ConfigMap", "Secret"):
                await ctx.apply({"apiVersion": "v1", "kind": kind, "metadata": metadata})
            await ctx.prune()

    process = await world.run(operator)

    def the_second_operator_has_made_an_attempt() -> bool:
        return key in process.attempts.finished or not _is_live(world, key)

    await eventually(the_second_operator_has_made_an_attempt)


async def restart(world: World, *_: object) -> None:
    await world.main.stop()
    await world.main.start()


ACTIONS = {
    "apply": Action("apply examples[{detail}] as {target}", 5, _editable_examples, _apply),
    "delete": Action(
        "delete {target} with --cascade={detail}",
        2,
        lambda world: dict.fromkeys(_live_examples(world), tuple(_CASCADES)),
        _delete,
    ),
    "recreate": Action(
        "delete {target}, and create it again", 1, lambda world: dict.fromkeys(_live_examples(world), _NONE), _recreate
    ),
    "edit-child": Action("someone changes {detail} of {target}", 3, _editable_fields, _edit_child),
    "empty-child": Action("someone removes {detail} from {target}", 2, _removable_fields, _empty_child),
    "delete-child": Action("someone deletes {target}", 2, _deletable_children, _delete),
    "copy-child": Action(
        "someone copies {target} under another name, as {detail} does",
        2,
        lambda world: dict.fromkeys(_children(world), ("kubectl", "velero")),
        _copy_child,
    ),
    "fail": Action("{target} fails", 3, _healthy_children, _fail),
    "mend": Action("{target} recovers", 4, lambda world: dict.fromkeys(world.failed, _NONE), mend),
    "second-operator": Action(
        "a second operator keeps children under {target}", 1, _shareable_parents, _second_operator
    ),
    "restart": Action("the operator restarts", 1, lambda _: {NO_TARGET: _NONE}, restart),
}
