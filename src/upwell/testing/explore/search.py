"""Drawing scripts, and shrinking one that fails, with Hypothesis.

Hypothesis calls its test with one example at a time, and synchronously. So it runs in a thread, and an example is a
batch of scripts, which the event loop plays at the same time. Once one has failed, only its place in the batch counts.
"""

import asyncio
import random
import time
import warnings
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

from hypothesis import Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import HypothesisWarning, NoSuchExample

from upwell.testing.explore.actions import ACTIONS
from upwell.testing.explore.faults import FAULTS
from upwell.testing.explore.script import Step, weighted
from upwell.testing.explore.trial import Played

T = TypeVar("T")
Script = tuple[Step | None, ...]
Play = Callable[[Sequence[Step | None]], Awaitable[Played]]

SCRIPT_LENGTH = 30
_BLOCK = 5
_SPARE_STEPS = 3  # For those that the API server refuses.
_SHRINK_SECONDS = 90
_BARREN_SCRIPTS = 50
_SETTINGS = settings(
    max_examples=10**9,
    database=None,
    deadline=None,
    derandomize=False,
    phases=(Phase.generate, Phase.shrink),
    verbosity=Verbosity.quiet,
)


class _Stop(BaseException):
    """Ends a run of Hypothesis, which would take an `Exception` for a failure to shrink."""


def _step(action: str, fault: str, picks: bytes) -> Step | None:
    return Step(action, picks[0], picks[1], fault, picks[2]) if action else None


# Hypothesis shrinks toward the first of each choice: no step at all, and no fault.
_STEPS = st.tuples(
    st.sampled_from(["", *weighted(ACTIONS)]), st.sampled_from(weighted(FAULTS)), st.binary(min_size=3, max_size=3)
).map(lambda drawn: _step(*drawn))


class Search:
    """Plays scripts until `steps` disturbances have passed, or one script has failed and is shrunk.

    `replay` plays the shorter candidates, and may be less patient than `play`.
    """

    def __init__(self, play: Play, replay: Play, *, seed: int, steps: int, width: int) -> None:
        self._play, self._replay = play, replay
        self._seed, self._steps, self._width = seed, steps, width
        self.scripts = 0
        self.disturbances = 0
        self.failure: Played | None = None
        """The first script that failed."""
        self.shortest: Played | None = None
        self._drawn: set[Script] = set()
        self._failed: tuple[int, Script] = (0, ())
        self._kept: dict[int, Step] = {}
        """The steps of `shortest`, by their positions in the script that failed first."""
        self._passed: set[tuple[Step, ...]] = set()
        self._barren = 0
        self._deadline = 0.0
        self._error: Exception | None = None
        self._task: asyncio.Task[Any] | None = None
        self._cancelled = False

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        thread = asyncio.ensure_future(asyncio.to_thread(self._drive))
        try:
            # Hypothesis takes another thread's use of `random`, such as a backoff's jitter, for its strategy's.
            with warnings.catch_warnings(action="ignore", category=HypothesisWarning):
                await asyncio.shield(thread)
        except asyncio.CancelledError:
            self._cancelled = True
            if self._task:
                self._task.cancel()
            await asyncio.wait([thread])
            raise
        if self._error:
            raise self._error

    def _drive(self) -> None:
        # In blocks, since Hypothesis tries to drop a whole tuple before it tries the parts.
        blocks = st.tuples(*[st.tuples(*[_STEPS] * _BLOCK)] * (SCRIPT_LENGTH // _BLOCK))
        script = blocks.map(lambda drawn: tuple(chain.from_iterable(drawn)))
        with suppress(_Stop, NoSuchExample):
            find(st.tuples(*[script] * self._width), self._fails, settings=_SETTINGS, random=random.Random(self._seed))

    def _fails(self, batch: Sequence[Script]) -> bool:
        if self.failure:
            return self._still_fails(self.failure, batch[self._failed[0]])
        if self.disturbances >= self._steps or self._barren >= _BARREN_SCRIPTS:
            raise _Stop
        return self._on_loop(self._play_batch(batch))

    async def _play_batch(self, batch: Sequence[Script]) -> bool:
        fresh, left = {}, self._steps - self.disturbances
        for place, script in enumerate(batch):
            if left > 0 and self._is_new(script):
                fresh[place] = script[: left + _SPARE_STEPS]
                left -= len(script) - _SPARE_STEPS
        async with asyncio.TaskGroup() as group:
            tasks = {place: group.create_task(_awaited(self._play(script))) for place, script in fresh.items()}
        for place, task in tasks.items():
            played = task.result()
            self.scripts += 1
            self.disturbances += played.disturbances
            self._barren = 0 if played.disturbances else self._barren + 1
            if played.breach and not self.failure:
                self.failure, self._failed = played, (place, batch[place])
        if self.failure:
            await self._begin_shrinking(self.failure)
        return self.failure is not None

    def _is_new(self, script: Script) -> bool:
        """Hypothesis also tries near-empty examples, and small variations of earlier ones. Neither pays for a trial."""
        halves = {script[: SCRIPT_LENGTH // 2], script[SCRIPT_LENGTH // 2 :]}
        if script.count(None) > SCRIPT_LENGTH // 3 or len(set(script)) < SCRIPT_LENGTH // 2:
            return False
        if any(
            sum(a == b for a, b in zip(half, other, strict=True)) > len(half) // 2
            for half in halves
            for other in self._drawn
        ):
            return False
        self._drawn |= halves
        return True

    async def _begin_shrinking(self, failure: Played) -> None:
        self.shortest, self._deadline = failure, time.monotonic() + _SHRINK_SECONDS
        played = [(position, step) for position, step in enumerate(failure.steps) if step]
        self._kept = dict(played)
        for count in (0, 1, 2, 4, 8):  # Most breaches need only the last few steps, and each try takes seconds.
            if count < len(played) and await self._try(failure, dict(played[len(played) - count :])):
                break
        if self._kept:
            await self._try(failure, {position: step.without_fault() for position, step in self._kept.items()})

    def _still_fails(self, failure: Played, candidate: Script) -> bool:
        """Only the shortest failing script, less some steps and faults, is worth a trial."""
        if time.monotonic() > self._deadline or self._is_minimal():
            raise _Stop
        steps = {}
        for position, kept in self._kept.items():
            new, old = candidate[position], self._failed[1][position]
            if new and old:
                if new.action != old.action or new.fault not in ("", old.fault):
                    return False
                steps[position] = kept if new.fault else kept.without_fault()
        return self._on_loop(self._try(failure, steps))

    def _is_minimal(self) -> bool:
        """Hypothesis would go on to shrink numbers, which no longer matter once the steps have names."""
        script = tuple(self._kept.values())
        return all(
            (*script[:n], *simpler, *script[n + 1 :]) in self._passed
            for n, step in enumerate(script)
            for simpler in ([(), (step.without_fault(),)] if step.fault else [()])
        )

    async def _try(self, failure: Played, steps: Mapping[int, Step]) -> bool:
        script = tuple(steps.values())
        if script in self._passed or steps == self._kept:
            return steps == self._kept
        played = await self._replay(script)
        if not (played.breach and failure.breach and played.breach.rule == failure.breach.rule):
            self._passed.add(script)
            return False
        self.shortest = played
        self._kept = {position: step for position, step in zip(steps, played.steps, strict=False) if step}
        return True

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        async def tracked() -> T:
            self._task = asyncio.current_task()
            if self._cancelled:
                work.close()
                raise asyncio.CancelledError
            return await work

        future: Future[T] = asyncio.run_coroutine_threadsafe(tracked(), self._loop)
        try:
            return future.result()
        except Exception as error:
            self._error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            raise _Stop from None


async def _awaited(work: Awaitable[T]) -> T:
    return await work
