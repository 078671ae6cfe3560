"""Playing one script in a fresh namespace."""

import inspect
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from upwell.healthcheck import health
from upwell.kube import ApiError
from upwell.local import ControlPlane
from upwell.model import Model, Resource
from upwell.runtime.operator import Operator
from upwell.testing.cluster import Cluster
from upwell.testing.explore.actions import ACTIONS, NO_TARGET, mend, restart
from upwell.testing.explore.faults import FAULTS, NO_WAIT
from upwell.testing.explore.invariants import Invariants, reports_loop
from upwell.testing.explore.record import Key, is_terminating
from upwell.testing.explore.rules import Breach, Breached
from upwell.testing.explore.script import Step, choose, weighted
from upwell.testing.explore.waits import Waits
from upwell.testing.explore.world import StatusOf, World
from upwell.testing.waiting import describe, eventually

Objects = Iterable[dict[str, Any] | Resource]
Examples = Objects | Callable[[Cluster], Objects | Awaitable[Objects]]

_QUIET_SECONDS = 0.5
_TARGET_SECONDS = 2
_NOT_POSSIBLE = (400, 403, 404, 409, 422)  # Such as a change of an immutable field, or of what has just gone.


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What all the trials of a search share."""

    plane: ControlPlane
    operator: Operator
    examples: Examples
    options: Sequence[Model]
    status_of: StatusOf | None
    allow: frozenset[str]
    timeout: float
    log: list[str]
    ready: frozenset[str] | None = None
    """The examples that become ready when nothing disturbs them. None until the first trial has shown that."""


@dataclass
class Played:
    """How a trial went."""

    steps: list[Step | None] = field(default_factory=list)
    """The steps up to the last one played, with names for numbers; None for each that had no target."""
    disturbances: int = 0
    ready: frozenset[str] = frozenset()
    is_cluster_wide: bool = False
    """Whether it used something outside its namespace, so that two trials at once would meet."""
    breach: Breach | None = None
    at_end: bool = False
    """Whether the breach came after the last step, while the examples were put back."""
    states: list[str] = field(default_factory=list)
    """The status of the objects that the breach names."""

    @property
    def script(self) -> list[Step]:
        return [step for step in self.steps if step]


async def play(setup: Setup, script: Sequence[Step | None]) -> Played:
    """Create the examples, play `script`, and see that all comes to rest."""
    async with AsyncExitStack() as stack:
        world = World(setup.plane, stack, setup.status_of)
        await world.open(setup.operator)
        waits = Waits(world, Invariants(world, setup.log), timeout=setup.timeout, allow=setup.allow)
        trial = _Trial(setup, world, waits, Played())
        try:
            await trial.run(script)
        except Breached as error:
            breach = trial.played.breach = error.breach
            named = (item for item in world.parents().items() if world.has_status[item[0][:2]])
            trial.played.states = [f"{key}: {describe(obj)}" for key, obj in named if str(key) in breach.detail]
        finally:
            trial.played.is_cluster_wide = await world.clean_up() or world.is_cluster_wide
        return trial.played


@dataclass
class _Trial:
    setup: Setup
    world: World
    waits: Waits
    played: Played

    async def run(self, script: Sequence[Step | None]) -> None:
        await self._begin()
        for step in script:
            self.played.steps.append(None)
            if step:
                await self._play(step)
        await self.waits.until_converged()
        self.played.at_end = True
        await self._recover()
        await self._come_to_rest()
        self.played.ready = frozenset(self._examples_that_are("ready"))

    async def _begin(self) -> None:
        world, given = self.world, self.setup.examples
        examples = given(world.cluster) if callable(given) else given
        for example in await examples if inspect.isawaitable(examples) else examples:
            await world.add_example(example if isinstance(example, dict) else _manifest_of(example))
        if not any(key[:2] in world.has_status for key, _ in world.examples):
            raise ValueError(f"examples= holds no object of a kind that {self.setup.operator!r} reconciles")
        world.main = await world.run(self.setup.operator, self.setup.options)
        for key, index in world.first_examples().items():
            await world.apply_example(key, index)
            await self._catch_up(key)
        await self.waits.until_converged()
        ready = self.setup.ready
        async for _ in self.waits.polls(self.setup.timeout):
            if (
                not self._examples_that_are("progressing")
                if ready is None
                else ready <= self._examples_that_are("ready")
            ):
                return

    async def _play(self, step: Step) -> None:
        waits = self.waits
        if isinstance(step.target, str):  # In a replay, the target may come a moment later than it did.
            await waits.briefly(lambda: self._resolve(step), _TARGET_SECONDS)
        if not (resolved := self._resolve(step) or self._stand_in_for(step)):
            return
        self.played.steps[-1], key = resolved
        step = resolved[0]
        waits.invariants.disturbed()
        waits.refused.clear()
        waits.expects_events = not step.fault and key != NO_TARGET
        async with FAULTS[step.fault].around(waits, key, str(step.fault_detail)):
            try:
                await ACTIONS[step.action].do(self.world, key, str(step.detail))
                self.played.disturbances += 1
            except ApiError as error:
                if error.code not in _NOT_POSSIBLE:
                    raise
            await self._catch_up(key)
        if step.fault != NO_WAIT:
            await waits.until_collected()
            await waits.until_converged()

    def _stand_in_for(self, step: Step) -> tuple[Step, Key] | None:
        """Return another action for a random step that has no target, since a step costs less than a script."""
        if isinstance(step.target, str):
            return None
        possible = {name: each for name, each in ACTIONS.items() if any(each.options(self.world).values())}
        return self._resolve(replace(step, action=random.Random(str(step)).choice(weighted(possible))))

    def _resolve(self, step: Step) -> tuple[Step, Key] | None:
        """Return `step` with names for its numbers, and its target; None if it cannot be played now."""
        world = self.world
        options = {key: details for key, details in ACTIONS[step.action].options(world).items() if details}
        keys = {world.label(key): key for key in sorted(options)}
        if (target := choose(step.target, list(keys))) is None:
            return None
        key = keys[target]
        if key == NO_TARGET:
            step = step.without_fault()
        detail = choose(step.detail, options[key])
        fault_detail = choose(step.fault_detail, FAULTS[step.fault].details(world, key))
        if detail is None or fault_detail is None:
            return None
        return Step(step.action, target, detail, step.fault, fault_detail), key

    async def _catch_up(self, key: Key) -> None:
        if key != NO_TARGET:
            await eventually(lambda: self.world.record.has_caught_up(key))

    async def _recover(self) -> None:
        """Take every cause of trouble away. What was ready at the start must then be ready again."""
        world, waits = self.world, self.waits
        waits.invariants.disturbed()
        for key in list(world.failed):
            await mend(world, key)
        behind: list[str] = []
        async for _ in waits.polls(self.setup.timeout):
            try:
                await self._put_examples_back()
            except ApiError as error:
                if error.code not in _NOT_POSSIBLE:
                    raise
                return  # An edit that cannot be undone.
            behind = sorted((self.setup.ready or frozenset()) - self._examples_that_are("ready"))
            if not behind or self._is_blocked_by_a_leftover() or "not-recovered" in self.setup.allow:
                return
        if behind:
            waits.fail(Breach("not-recovered", f"{behind[0]} was ready at the start, and is not once all is put back"))

    async def _put_examples_back(self) -> None:
        world = self.world
        for key, index in world.first_examples().items():
            obj = world.record.objects.get(key)
            if obj is None or (world.applied[key] != index and not is_terminating(obj)):
                await world.apply_example(key, index)
                await self._catch_up(key)

    def _is_blocked_by_a_leftover(self) -> bool:
        """A child that outlived its parent keeps its name, and a new parent is right to refuse to take it."""
        failures = (health(obj).failure for obj in self.world.parents().values())
        return any(node.reason == "AlreadyExists" for failure in failures if failure for node in failure.walk())

    async def _come_to_rest(self) -> None:
        world, waits, granted = self.world, self.waits, self.world.main.traffic.granted
        await waits.until_converged()
        if any(map(reports_loop, world.parents().values())):
            return
        if "no-rest" not in self.setup.allow and not await waits.until_quiet(_QUIET_SECONDS):
            last = ", ".join(str(write.request) for write in granted[-3:])
            waits.fail(Breach("no-rest", f"the operator keeps writing, though nothing disturbs it: {last}"))
        await waits.until_converged()
        if any(health(obj).verdict not in ("ready", "failing") for obj in self._own_parents().values()):
            return
        earlier, known = len(granted), {*world.record.versions, *(write.revision for write in granted)}
        await restart(world)
        await waits.until_converged()
        writes = [write for write in granted[earlier:] if write.revision not in known]
        by_others = world.record.versions.keys() - known - {write.revision for write in writes}
        if writes and not by_others:
            waits.fail(
                Breach("restart-writes", f"all was at rest, and a restart made the operator {writes[0].request}")
            )

    def _own_parents(self) -> dict[Key, Any]:
        world = self.world
        return {key: obj for key, obj in world.parents().items() if world.has_status[key[:2]]}

    def _examples_that_are(self, verdict: str) -> set[str]:
        parents = self._own_parents()
        return {str(key) for key in self.world.applied if key in parents and health(parents[key]).verdict == verdict}


def _manifest_of(example: Resource) -> dict[str, Any]:
    return {name: part for name, part in example.to_dict().items() if name != "status"}
