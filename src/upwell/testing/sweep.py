"""The crash sweep: a scenario must end the same wherever its operator dies."""

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from upwell.local import ControlPlane
from upwell.testing.cluster import Cluster
from upwell.testing.commands import Spawned
from upwell.testing.end_state import State, differences, state_of, written_objects
from upwell.testing.proxy import Proxy
from upwell.testing.request import Request
from upwell.testing.running import Running
from upwell.testing.waiting import eventually

Step = Callable[[Cluster], Awaitable[object]]

_QUIET_SECONDS = 0.5
_MAX_LINES = 30


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """The counts of a sweep that passed."""

    writes: int
    """What the operators wrote in the clean run. There is a crash point before each write, and one after it."""
    runs: int
    """How many of these points were tried."""
    crashes: int
    """How many runs reached their point. Writes that race or merge can leave a run a few short of the clean one."""

    def __str__(self) -> str:
        return (
            f"{self.writes} writes, {self.runs} of {2 * self.writes} crash points tried, {self.crashes} reached; "
            "every run ended as the clean one did"
        )


class _Point(NamedTuple):
    name: str
    operator: int
    """Which of the scenario's calls of `run` and `spawn`, from 0."""
    side: Literal["before", "after"]
    write: int


class Sweep:
    """Runs crash sweeps on a control plane; the `sweep` fixture is one.

    Args:
        plane: A control plane that is running.
        whole: Try every crash point, and not a seeded sample.
    """

    def __init__(self, plane: ControlPlane, *, whole: bool = True) -> None:
        self._plane = plane
        self._whole = whole
        self.results: list[SweepResult] = []

    async def __call__(
        self,
        scenario: Step,
        *,
        outside: Callable[[Cluster], object] | None = None,
        may_differ: Iterable[str] = (),
        cleanup: Step | None = None,
        sample: int = 4,
        seed: int = 0,
        only: str | None = None,
        timeout: float = 60,
    ) -> SweepResult:
        """Run a scenario undisturbed, then once for each crash point, and fail unless every run ends the same.

        At the point, the operator is killed and started again. Compared are the verdict, root-cause reasons and content
        of each object that it wrote to.

        Args:
            scenario: An ordinary test of a fresh `Cluster`, which starts its operator with `run` or `spawn`, and ends
                at rest.
            outside: Takes the cluster, and returns more state to compare, as plain data. May be async.
            may_differ: Paths to leave out, such as `Secret/*:data.password`.
            cleanup: Runs last in each run, to remove what a namespace does not take with it.
            sample: How many points a sample has.
            seed: Picks them.
            only: One point, such as "after 7".
            timeout: Seconds to wait for the end state.

        Raises:
            AssertionError: A run failed or ended differently, or none reached its crash point.
            ValueError: `only` is not a crash point.
        """
        __tracebackhide__ = True
        ignored = [may_differ] if isinstance(may_differ, str) else list(may_differ)
        trial = _Trial(self._plane, scenario, outside, ignored, cleanup, timeout)
        counts = await trial.run_clean()
        points = _points(counts)
        if only is not None:
            points = [point for point in points if point.name == only]
            if not points:
                raise ValueError(f"only={only!r} is no crash point: give 'before N' or 'after N', up to {sum(counts)}")
        elif not self._whole:
            points = _spread(points, sample, random.Random(seed))
        crashes = sum([await trial.run_crashing(point) for point in points])
        if not crashes:
            raise AssertionError("no run reached its crash point, so nothing was shown; try a larger sample=")
        self.results.append(SweepResult(writes=sum(counts), runs=len(points), crashes=crashes))
        return self.results[-1]


def _points(counts: Sequence[int]) -> list[_Point]:
    writes = [(operator, write) for operator, count in enumerate(counts) for write in range(1, count + 1)]
    return [
        _Point(f"{side} {number}", operator, side, write)
        for number, (operator, write) in enumerate(writes, 1)
        for side in ("before", "after")
    ]


def _spread(points: Sequence[_Point], size: int, chance: random.Random) -> list[_Point]:
    """Return one point from each of `size` stretches, so that no part of the scenario is left out."""
    size = min(size, len(points))
    return [chance.choice(points[len(points) * n // size : len(points) * (n + 1) // size]) for n in range(size)]


class _CrashingCluster(Cluster):
    """Puts each operator behind a proxy, which kills one of them at `point`."""

    _grace = 0  # A crash waits for no attempt.

    def __init__(self, plane: ControlPlane, point: _Point | None) -> None:
        super().__init__(plane)
        self.proxies: list[Proxy] = []
        self.crashed_at: Request | None = None
        self._point = point
        self._killed = False
        self._restart: asyncio.Task[None] | None = None
        self._restarted_at = 0.0

    async def _route(self, kubeconfig: Path | None) -> Path | None:
        self.proxies.append(await self.proxy(kubeconfig=kubeconfig))
        return self.proxies[-1].kubeconfig

    def _started(self, operator: Running | Spawned, kubeconfig: Path | None) -> None:
        point = self._point
        if point is None or point.operator >= len(self.proxies):
            return
        proxy = self.proxies[point.operator]
        if proxy.kubeconfig != kubeconfig:
            return

        def kill() -> None:
            self._killed = True
            operator.kill()

        async def restart() -> None:
            self.crashed_at = await crash
            await operator._wait_until_dead()
            proxy.restore()
            known = len(proxy.requests)
            # One in this process is watching by then, if it has anything to watch.
            if await operator._start_again() and isinstance(operator, Spawned):
                await eventually(lambda: any(each.verb == "watch" for each in proxy.requests[known:]))
            self._restarted_at = time.monotonic()

        crash = proxy.crash(kill, **{point.side: point.write})
        self._restart = asyncio.create_task(restart())

    def disarm(self) -> None:
        if self._restart:
            self._restart.cancel()
        for proxy in self.proxies:
            proxy.restore()

    @property
    def writes(self) -> list[Request]:
        return [write for proxy in self.proxies for write in proxy.writes]

    async def until_restarted(self) -> None:
        if self._killed and self._restart:
            await self._restart

    async def until_quiet(self, deadline: float) -> bool:
        """Wait until the operators, a restarted one too, have written nothing for a while. Return whether they have."""
        while True:
            await self.until_restarted()
            latest = max([self._restarted_at, *(write.last_byte or write.arrived for write in self.writes)])
            left = latest + _QUIET_SECONDS - time.monotonic()
            if left <= 0 or latest > deadline:
                return left <= 0
            await asyncio.sleep(left)


@dataclass
class _Trial:
    """The runs of one scenario."""

    plane: ControlPlane
    scenario: Step
    outside: Callable[[Cluster], object] | None
    may_differ: list[str]
    cleanup: Step | None
    timeout: float
    expected: State | None = None

    async def run_clean(self) -> list[int]:
        """Learn the end state, and return how many writes each operator made."""
        __tracebackhide__ = True
        async with _CrashingCluster(self.plane, None) as cluster:
            counts = await self._run(cluster)
        if not any(counts):
            raise AssertionError("no operator wrote anything: start it in the scenario, with cluster.run or spawn")
        return counts

    async def run_crashing(self, point: _Point) -> bool:
        """Return whether the point was reached."""
        __tracebackhide__ = True
        cluster = _CrashingCluster(self.plane, point)
        try:
            async with cluster:
                await self._run(cluster)
        except Exception as error:
            what = f"was killed {point.side} its write `{cluster.crashed_at}`"
            what = what if cluster.crashed_at else "was never killed, so the scenario differs from run to run"
            raise AssertionError(f"The operator {what} (repeat with only={point.name!r}).\n{error}") from error
        return cluster.crashed_at is not None

    async def _run(self, cluster: _CrashingCluster) -> list[int]:
        __tracebackhide__ = True
        try:
            await self.scenario(cluster)
            await self._reach_end_state(cluster)
            return [len(proxy.writes) for proxy in cluster.proxies]
        finally:
            cluster.disarm()
            if self.cleanup:
                await self.cleanup(cluster)

    async def _reach_end_state(self, cluster: _CrashingCluster) -> None:
        """Wait for a state at rest that equals the clean run's or, in the clean run, the one read just before."""
        __tracebackhide__ = True
        await cluster.until_restarted()
        is_clean, wanted, deadline = self.expected is None, self.expected, time.monotonic() + self.timeout
        while True:
            is_last_try = wanted is not None and time.monotonic() > deadline
            is_quiet = await cluster.until_quiet(deadline + _QUIET_SECONDS)
            writes, state = len(cluster.writes), await self._read(cluster)
            lines = differences(wanted, state) if wanted is not None else None
            if lines == [] and is_quiet and writes == len(cluster.writes):
                self.expected = wanted
                return
            if is_last_try:
                break
            wanted = state if is_clean else wanted
            await asyncio.sleep(_QUIET_SECONDS)
        if lines and not is_clean:
            raise AssertionError(_listed("The end state differs:", lines))
        last = [str(write) for write in cluster.writes[-5:]]
        raise AssertionError(_listed(f"The scenario was not at rest {self.timeout:g} s after its end:", lines or last))

    async def _read(self, cluster: _CrashingCluster) -> State:
        outside: Any = self.outside(cluster) if self.outside else None
        outside = await outside if inspect.isawaitable(outside) else outside
        objects = await written_objects(cluster.client, cluster.writes)
        return state_of(objects, outside, namespace=cluster.namespace, may_differ=self.may_differ)


def _listed(heading: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MAX_LINES} more"] if len(lines) > _MAX_LINES else []
    return "\n  ".join([heading, *lines[:_MAX_LINES], *more])
