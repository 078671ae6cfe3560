"""A validator in upwell, for `benchmarks.admission`."""

from typing import Any

from upwell import Admission, Operator

operator = Operator("bench")


@operator.validate("v1/ConfigMap", labels={"judge": "upwell"})
async def check(new: dict[str, Any], old: dict[str, Any] | None, ctx: Admission) -> None:
    if new["data"]["size"] == "0":
        ctx.refuse("data.size", "must not be 0")
