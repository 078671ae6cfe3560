"""An operator with every sort of webhook. Each test defines it in a group of its own; `operator` is for a process."""

from types import SimpleNamespace
from typing import Annotated

from upwell import KeyedBy, Model, Operator, Resource, Status

GROUP = "webhooks.upwell.test"


class OldPort(Model):
    name: str
    number: int


class Port(OldPort):
    tls: bool = False


class OldSpec(Model):
    memory_mb: int
    size: int = 1
    zone: str | None = None
    note: str | None = None
    """Only here."""
    ports: Annotated[list[OldPort], KeyedBy("name")] = []


class Spec(Model):
    memory: int
    replicas: int = 1
    zone: str | None = None
    backup: str | None = None
    """Only here."""
    ports: Annotated[list[Port], KeyedBy("name")] = []


class CacheStatus(Status):
    seen: str | None = None


def define(group, *, stored="v1", admission=True, served=True):
    class OldCache(
        Resource, group=group, version="v1alpha1", kind="Cache", deprecated="write v1 instead", served=served
    ):
        spec: OldSpec
        status: CacheStatus = CacheStatus()

    class Cache(Resource, group=group, version="v1"):
        spec: Spec
        status: CacheStatus = CacheStatus()

    operator = Operator("caches")

    @operator.convert(OldCache, Cache)
    def up(old):
        ports = [Port(name=port.name, number=port.number) for port in old.spec.ports]
        return Cache(spec=Spec(memory=old.spec.memory_mb, replicas=old.spec.size, zone=old.spec.zone, ports=ports))

    @operator.convert(Cache, OldCache)
    def down(new):
        ports = [OldPort(name=port.name, number=port.number) for port in new.spec.ports]
        return OldCache(
            spec=OldSpec(memory_mb=new.spec.memory, size=new.spec.replicas, zone=new.spec.zone, ports=ports)
        )

    @operator.reconcile(Cache if stored == "v1" else OldCache)
    async def reconcile(cache, ctx):
        cache.status.seen = type(cache).__name__

    if admission:

        @operator.mutate(Cache)
        async def place(new, old, ctx):
            new.spec.zone = new.spec.zone or "north"

        @operator.validate(Cache)
        async def check(new, old, ctx):
            if new.spec.memory < 64:
                ctx.refuse("spec.memory", "must be 64 or more")
            if new.spec.replicas % 2 == 0:
                ctx.refuse("spec.replicas", "must be odd")

        @operator.validate("v1/Pod", when=lambda pod: "cache" in pod["metadata"].get("labels", {}))
        async def clients(new, old, ctx):
            if not new["metadata"]["labels"]["cache"]:
                ctx.refuse("metadata.labels.cache", "must name a cache")

    return SimpleNamespace(operator=operator, Cache=Cache, OldCache=OldCache, crd=f"caches.{group}", group=group)


def cache(group, version, name="main", **spec):
    return {"apiVersion": f"{group}/{version}", "kind": "Cache", "metadata": {"name": name}, "spec": spec}


operator = define(GROUP).operator
