"""An operator to run as a process, with a journal of its attempts: each Unit keeps a ConfigMap of its size."""

import asyncio
import os
import time
from pathlib import Path

from upwell import Metadata, Model, Operator, Resource, Stalled

CONFIG_MAP = "v1/ConfigMap"


class UnitSpec(Model):
    size: int = 1
    """A negative size stalls the Unit."""
    restless: bool = False
    """A restless Unit is always due, and each attempt at it writes."""


class Unit(Resource, group="faults.test.upwell.dev", version="v1"):
    spec: UnitSpec


def unit(number, **spec):
    return Unit(metadata=Metadata(name=f"u{number}"), spec=UnitSpec(**spec))


def note(event, obj):
    if journal := os.environ.get("JOURNAL"):
        with Path(journal).open("a") as file:
            print(time.monotonic(), os.getpid(), obj.metadata.name, event, file=file)


operator = Operator("fleet")


@operator.reconcile(Unit, owns=[CONFIG_MAP], backoff=(1, 10))
async def reconcile(obj, ctx):
    if obj.spec.size < 0:
        raise Stalled("NegativeSize", "spec.size is below 0")
    note("begin", obj)
    try:
        await asyncio.sleep(0.2 if obj.spec.restless else 0.05)  # Work, so that a fault finds attempts under way.
        data = {"size": str(obj.spec.size)} | ({"at": str(time.time())} if obj.spec.restless else {})
        await ctx.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": obj.metadata.name}, "data": data}
        )
        if obj.spec.restless:
            ctx.wake_after(0.01)
    finally:
        note("end", obj)
