"""Two real `upwell run --leader-elect` processes on the default timers, each behind a proxy that counts its writes."""

import signal
import time
from collections import defaultdict
from dataclasses import dataclass

import pytest

from tests.faults import fleet
from tests.faults.fleet import Unit, unit
from upwell.testing import Proxy, Spawned

pytestmark = pytest.mark.soak

UNITS = 8


@dataclass
class Replica:
    process: Spawned
    proxy: Proxy

    @property
    def work(self):
        return [write for write in self.proxy.writes if write.resource != "leases"]


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
async def replicas(cluster, journal):
    """A leader that is always busy, and a standby."""

    async def start():
        proxy, arguments = await cluster.proxy(), [fleet.__file__, "--leader-elect", "-n", cluster.namespace]
        return Replica(
            await cluster.spawn(*arguments, kubeconfig=proxy.kubeconfig, env={"JOURNAL": str(journal)}), proxy
        )

    await cluster.install(Unit)
    for number in range(UNITS):
        await cluster.apply(unit(number, restless=True))
    leader = await start()
    await cluster.eventually(lambda: leader.work)
    standby = await start()
    await cluster.eventually(lambda: sum(request.resource == "leases" for request in standby.proxy.requests) >= 3)
    assert not standby.proxy.writes
    return leader, standby


async def takeover(cluster, successor, since):
    """Wait until `successor` has worked on every Unit, and return the seconds from `since` to its first write."""
    await cluster.eventually(lambda: len({write.name for write in successor.work}) >= UNITS)
    return successor.work[0].arrived - since


def assert_no_attempts_overlap(journal, *, killed=None):
    """`killed` is the pid and the time of death of a process, which noted no end of its last attempts."""
    entries = [line.split() for line in journal.read_text().splitlines()]
    running, workers = {}, defaultdict(set)
    for at, pid, name, event in sorted((float(at), int(pid), name, event) for at, pid, name, event in entries):
        other = running.pop(name, None)
        if event == "begin":
            assert other is None or (killed and other == killed[0] and at > killed[1]), f"two attempts at {name}"
            running[name] = pid
            workers[name].add(pid)
    assert [len(pids) for pids in workers.values()] == [2] * UNITS


async def test_after_sigterm_the_standby_takes_over_within_3_seconds_and_no_attempts_overlap(
    cluster, replicas, journal
):
    leader, standby = replicas
    signalled = time.monotonic()
    assert await leader.process.stop() == 0
    seconds = await takeover(cluster, standby, signalled)

    print(f"takeover after SIGTERM: {seconds:.1f} s")
    assert_no_attempts_overlap(journal)
    assert seconds < 3


async def test_after_a_kill_the_standby_takes_over_within_20_seconds_and_no_attempts_overlap(
    cluster, replicas, journal
):
    leader, standby = replicas
    signalled = time.monotonic()
    leader.process.kill()
    await leader.process.wait()
    dead = time.monotonic()
    seconds = await takeover(cluster, standby, signalled)

    print(f"takeover after SIGKILL: {seconds:.1f} s")
    assert_no_attempts_overlap(journal, killed=(leader.process.pid, dead))
    assert seconds < 20


async def test_a_leader_that_is_cut_off_stops_before_the_standby_starts(cluster, replicas, journal):
    leader, standby = replicas
    leader.proxy.refuse(500, when=lambda request: request.resource == "leases")
    await takeover(cluster, standby, time.monotonic())

    assert leader.work[-1].arrived < standby.proxy.writes[0].arrived
    assert_no_attempts_overlap(journal)
    assert await leader.process.wait() != 0


async def test_a_leader_paused_past_its_lease_sends_no_write_when_it_is_continued(cluster, replicas):
    leader, standby = replicas
    leader.process.send_signal(signal.SIGSTOP)
    await takeover(cluster, standby, time.monotonic())

    continued = time.monotonic()
    leader.process.send_signal(signal.SIGCONT)
    assert await leader.process.wait() != 0
    assert "lost the Lease" in leader.process.log
    assert [str(write) for write in leader.proxy.writes if write.arrived > continued] == []
