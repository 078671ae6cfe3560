import asyncio
import contextvars
from functools import partial

from upwell.kube.alarms import Alarms

NEVER = 3600


async def test_alarms_that_are_due_ring_behind_a_later_one_and_a_cancelled_one_does_not():
    alarms, rung = Alarms(), asyncio.Queue()
    calls = {name: partial(rung.put_nowait, name) for name in ("never", "late", "cancelled", "early")}
    for name, delay in (("never", NEVER), ("late", 0.03), ("early", 0.02), ("cancelled", 0.01)):
        alarms.set(delay, calls[name])
    alarms.cancel(calls["cancelled"])
    assert {await rung.get(), await rung.get()} == {"early", "late"}
    alarms.set(0, calls["early"])
    assert await rung.get() == "early"
    assert rung.empty()


async def test_an_alarm_rings_no_sooner_than_asked_and_in_the_context_that_set_it():
    alarms, who, loop = Alarms(), contextvars.ContextVar("who"), asyncio.get_running_loop()
    rung, began = asyncio.Queue(), loop.time()
    for delay in (0.01, 0.05):
        who.set(delay)
        alarms.set(delay, lambda: rung.put_nowait((who.get(), loop.time() - began)))
    rings = dict([await rung.get(), await rung.get()])
    assert rings.keys() == {0.01, 0.05}
    assert rings[0.05] > 0.049
