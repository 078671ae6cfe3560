"""A handler of a few labelled Pods. It has a finalizer, so it also looks for that on all the others as it starts."""

from typing import Any

from upwell import Context, Operator

operator = Operator("selecting")


@operator.reconcile("v1/Pod", labels={"managed": "yes"})
async def reconcile(pod: dict[str, Any], ctx: Context) -> None:
    print("attempt", pod["metadata"]["name"], flush=True)


@operator.finalize("v1/Pod")
async def finalize(pod: dict[str, Any], ctx: Context) -> None:
    pass
