"""Whatever breaks while 500 objects are in flight, each ends right, and no status on the way breaches the contract."""

import asyncio
import time

import pytest

from tests.faults import fleet
from tests.faults.fleet import CONFIG_MAP, Unit, unit
from upwell import health
from upwell.local import ControlPlane
from upwell.testing import Cluster

pytestmark = pytest.mark.timeout(600)

COUNT = 500
UNIT = "faults.test.upwell.dev/v1/Unit"


class Flight:
    """500 Units, of which the operator has handled some."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.sizes = {number: -1 if number % 10 == 0 else 1 for number in range(COUNT)}

    async def take_off(self):
        await self.cluster.install(Unit)
        await self._apply(self.sizes)
        self.proxy = await self.cluster.proxy()
        await self.spawn()
        await self.cluster.eventually(lambda: len(self.proxy.writes) >= 100)
        return self

    async def spawn(self):
        namespace, kubeconfig = self.cluster.namespace, self.proxy.kubeconfig
        self.operator = await self.cluster.spawn(fleet.__file__, "-n", namespace, kubeconfig=kubeconfig)

    async def meddle(self):
        """Mend, break and resize Units, and delete children, among those that were handled and those that were not."""
        children = await self.cluster.client.list(CONFIG_MAP, namespace=self.cluster.namespace)
        for child in [child for child in children if child["metadata"].get("ownerReferences")][:10]:
            await self.cluster.delete(child)
        edits = {number: -1 if number % 3 == 1 else 2 for number in range(0, COUNT, 4)}
        self.sizes |= edits
        await self._apply(edits)

    async def land(self):
        async def every_unit_is_right():
            await asyncio.sleep(0.5)  # Two lists of 500 at every poll would starve the operator.
            units, children = await self._by_name(UNIT), await self._by_name(CONFIG_MAP)
            for number, size in self.sizes.items():
                obj = units[f"u{number}"]
                verdict = health(obj)
                if size < 0:
                    assert (verdict.verdict, verdict.reason) == ("failing", "NegativeSize"), obj
                else:
                    assert verdict.verdict == "ready", obj
                    child = children[f"u{number}"]
                    assert child["data"] == {"size": str(size)}
                    assert child["metadata"]["ownerReferences"][0]["uid"] == obj["metadata"]["uid"]
            return True

        await self.cluster.eventually(every_unit_is_right, timeout=240)
        assert "Traceback" not in self.operator.log
        assert await self.operator.stop() == 0

    async def _apply(self, sizes):
        await asyncio.gather(*(self.cluster.apply(unit(number, size=size)) for number, size in sizes.items()))

    async def _by_name(self, kind):
        objects = await self.cluster.client.list(kind, namespace=self.cluster.namespace)
        return {obj["metadata"]["name"]: obj for obj in objects}


@pytest.fixture
async def flight(cluster):
    return await Flight(cluster).take_off()


async def test_kill_9(flight):
    crash = flight.proxy.crash(flight.operator.kill, after=1)
    await crash
    assert await flight.operator.wait() == -9
    await flight.meddle()
    flight.proxy.restore()
    await flight.spawn()
    await flight.land()


@pytest.mark.soak
async def test_a_restart_of_the_api_server(cluster, flight):
    await cluster.plane.restart_api_server()
    await flight.meddle()
    await flight.land()
    assert "cannot watch Unit" in flight.operator.log
    await cluster.plane.restart_controllers()


@pytest.mark.soak
async def test_a_compaction_of_etcd():
    # With its watch cache, the API server would hide the compaction from a watch.
    flags = {"etcd-compaction-interval": "2s", "watch-cache": "false"}
    async with ControlPlane(controllers=False, api_server_flags=flags) as plane, Cluster(plane) as cluster:
        flight = await Flight(cluster).take_off()
        flight.proxy.refuse(503, when=lambda request: request.verb == "watch")
        flight.proxy.drop_watches()
        await flight.meddle()
        marker = await cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "marker"}})
        await cluster.patch(marker, {"data": {"later": "yes"}})

        async def the_missed_changes_are_compacted():
            version = marker["metadata"]["resourceVersion"]
            path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
            path += f"?limit=1&resourceVersionMatch=Exact&resourceVersion={version}"
            return "too old" in (await cluster.kubectl("get", "--raw", path)).stderr

        await cluster.eventually(the_missed_changes_are_compacted)
        flight.proxy.restore()
        await flight.land()
        assert {request.resource for request in flight.proxy.requests if request.code == 410} == {"units", "configmaps"}


@pytest.mark.soak
async def test_a_watch_that_goes_silent_which_is_logged_within_45_seconds(cluster, flight):
    watches = {watch.resource: watch for watch in flight.proxy.silence_watches()}
    await flight.meddle()

    async def seconds_until_logged(kind, resource):
        await cluster.eventually(lambda: f"cannot watch {kind}" in flight.operator.log, timeout=120)
        return time.monotonic() - watches[resource].last_byte

    seconds = await asyncio.gather(
        seconds_until_logged("Unit", "units"), seconds_until_logged("ConfigMap", "configmaps")
    )
    print(f"silent watches were logged {seconds[0]:.1f} s and {seconds[1]:.1f} s after their last byte")
    await flight.land()
    assert max(seconds) < 45


@pytest.mark.soak
async def test_a_minute_of_429(flight):
    began = time.monotonic()
    flight.proxy.refuse(429)
    flight.proxy.drop_watches()
    await asyncio.gather(flight.meddle(), asyncio.sleep(60))
    flight.proxy.restore()
    restored = time.monotonic()
    await flight.land()

    refused = [request for request in flight.proxy.requests if request.code == 429]
    print(f"{len(refused)} requests were refused; all was right {time.monotonic() - restored:.1f} s after the last")
    # No hot loop: `Retry-After: 1` is heeded by 2 watches, and by 16 attempts with a child and a status to write each.
    assert 16 < len(refused) < (2 + 16 * 2) * (restored - began)
