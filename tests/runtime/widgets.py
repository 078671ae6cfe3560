"""The kinds and manifests that the runtime's tests share."""

import time
from typing import Any

from upwell import Metadata, Model, Operator, Resource, Status

CONFIG_MAP = "v1/ConfigMap"
DEPLOYMENT = "apps/v1/Deployment"
SECRET = "v1/Secret"
QUICK = (0.05, 0.2)
NEVER = (3600, 3600)


class WidgetSpec(Model):
    mode: str = "ok"
    size: int = 1


class WidgetStatus(Status):
    note: str | None = None
    size: int = 0


class Widget(Resource, group="runtime.test.upwell.dev", version="v1"):
    spec: WidgetSpec
    status: WidgetStatus


class Part(Resource, group="runtime.test.upwell.dev", version="v1"):
    spec: WidgetSpec


def widget(name="w", **spec):
    return Widget(metadata=Metadata(name=name), spec=WidgetSpec(**spec))


def part(name="p", **spec):
    return Part(metadata=Metadata(name=name), spec=WidgetSpec(**spec))


def operator_of(handler, kind=Widget, **arguments):
    operator = Operator("widgets")
    operator.reconcile(kind, **{"backoff": QUICK} | arguments)(handler)
    return operator


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def secret(name, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def deployment(name, image="web:1", **container):
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image, **container}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def rule(resource, *verbs, group=Widget.__kind__.group):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def true_conditions(obj):
    return {condition.type for condition in obj.status.conditions if condition.is_true}


def path(failure):
    """Return the kinds from the top of a tree to its first root cause."""
    kinds = [failure.object.kind] if failure.object else []
    return kinds + (path(failure.causes[0]) if failure.causes else [])


async def edit(cluster, obj, **spec):
    await cluster.patch(obj, {"spec": spec})


async def event_reasons(cluster, obj, count):
    """Wait for `count` Events about `obj`, and return the reasons of all, oldest first."""

    async def enough():
        events = await cluster.events(obj)
        return events if len(events) >= count else None

    return [event["reason"] for event in sorted(await cluster.eventually(enough), key=lambda each: each["eventTime"])]


async def let_the_operator_catch_up(cluster, name="marker"):
    """Return once the operator has handled a Widget made now, and so has seen every earlier change of Widgets."""
    await cluster.until(await cluster.apply(widget(name)), lambda obj: obj.status.observed_generation == 1)


class NoteSpec(Model):
    free: dict[str, Any] = {}


class NoteStatus(Status):
    free: dict[str, Any] = {}


class Note(Resource, group="runtime.test.upwell.dev", version="v1"):
    spec: NoteSpec
    status: NoteStatus


async def part_says(cluster, name, *, ready):
    """Play the controller of a Part, once that exists. One that is not ready fails with `Crashed`."""
    live = await cluster.eventually(lambda: cluster.get(part(name)))
    failure = None if ready else {"reason": "Crashed", "message": "it crashed", "terminal": False}
    condition = {"type": "Ready", "status": str(ready), "reason": "Fine" if ready else "Crashed", "message": ""}
    condition["lastTransitionTime"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    status = {"contract": "upwell.dev/v1", "observedGeneration": live.metadata.generation, "failure": failure}
    return await cluster.patch(live, {"status": status | {"conditions": [condition]}}, subresource="status")


async def until_stored(cluster, obj, predicate):
    """Like `cluster.until`, without its wait for a status of the current generation."""

    async def it_is_stored():
        now = await cluster.get(obj)
        return now and predicate(now) and now

    return await cluster.eventually(it_is_stored)
