"""Guarantee 10."""

from tests.runtime.widgets import (
    NEVER,
    let_the_operator_catch_up,
    operator_of,
    widget,
)
from upwell import Failure


async def test_a_time_in_the_past_does_not_get_round_the_backoff(cluster):
    attempts = []

    async def reconcile(obj, ctx):
        attempts.append(obj.metadata.name)
        if obj.metadata.name == "w":
            ctx.wake_after(-60)
            raise Failure("Expired", "the certificate has expired", after=0)

    await cluster.run(operator_of(reconcile, backoff=NEVER))
    await cluster.until(await cluster.apply(widget()), root_cause="Expired")
    await let_the_operator_catch_up(cluster)
    assert attempts == ["w", "marker"]
