"""`Explorer`: the search as an author calls it, and its report."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

from upwell.local import ControlPlane
from upwell.model import Model
from upwell.runtime.operator import Operator
from upwell.runtime.process.crds import install_crds
from upwell.testing.explore.actions import ACTIONS
from upwell.testing.explore.faults import FAULTS
from upwell.testing.explore.invariants import captured_log
from upwell.testing.explore.record import uid
from upwell.testing.explore.rules import rules_named
from upwell.testing.explore.script import Step
from upwell.testing.explore.search import Search
from upwell.testing.explore.trial import Examples, Played, Setup, play
from upwell.testing.explore.world import CRD, StatusOf

_SHRINKING_TIMEOUT = 3
_known_crds: WeakKeyDictionary[ControlPlane, set[str]] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class ExploreResult:
    """The counts of a search that found no breach."""

    disturbances: int
    """The steps that took effect."""
    scripts: int
    """How many scripts they were played in. Each began in a fresh namespace, and ended at rest."""

    def __str__(self) -> str:
        return f"{self.disturbances} disturbances in {self.scripts} scripts, and no breach"


class Explorer:
    """Searches for breaches of the guarantees on a control plane; the `explore` fixture is one.

    Args:
        plane: A control plane that is running, with controllers.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self.results: list[ExploreResult] = []

    async def __call__(
        self,
        operator: Operator,
        *,
        examples: Examples,
        seed: int = 0,
        steps: int = 50,
        script: Iterable[str] | None = None,
        options: Iterable[Model] = (),
        status: StatusOf | None = None,
        allow: Iterable[str] = (),
        parallel: int = 4,
        timeout: float = 30,
    ) -> ExploreResult:
        """Disturb `operator` at random, and check the ten guarantees after each step.

        Args:
            operator: It runs in this process, behind a proxy, with a short backoff.
            examples: Objects to create, also those that the handlers read. Several with one name are versions to edit
                between. May be a function, async or not, that takes each script's `Cluster` and returns them.
            seed: Picks the scripts.
            steps: How many disturbances to play, at the least.
            script: Steps to play in place of random ones, as a failure prints them.
            options: Instances of the operator's option models.
            status: Takes an object of someone else's custom kind and whether it is to be healthy, and returns the
                status that its controller would write, or None to leave it alone. By default, a Ready condition.
            allow: The names of rules that may be broken.
            parallel: How many scripts to play at once; always 1 if a cluster-scoped object is involved.
            timeout: The seconds that the operator may stay idle before what it owes is a breach.

        Raises:
            AssertionError: A guarantee was breached. The message has a short script that replays it.
            ValueError: An argument is wrong, or a step of `script` has no target.

        Example:
            ```python
            from upwell.testing import Explorer


            async def test_the_guarantees_hold(explore: Explorer) -> None:
                await explore(operator, examples=[shop(web="web:1"), shop(web="web:2", cart="cart:1")])
            ```
        """
        __tracebackhide__ = True
        if min(steps, parallel) < 1 or timeout <= 0:
            raise ValueError("steps=, parallel= and timeout= must be above 0")
        given, allowed = None if script is None else _parse(script), rules_named(allow)
        await self._prepare(operator)
        with captured_log() as log:
            setup = Setup(
                plane=self._plane,
                operator=operator,
                examples=examples if callable(examples) else list(examples),
                options=tuple(options),
                status_of=status,
                allow=allowed,
                timeout=timeout,
                log=log,
            )
            undisturbed = await play(setup, ())
            _verify(undisturbed)
            setup = replace(setup, ready=undisturbed.ready)
            if given is None:
                result = await _search(setup, seed, steps, 1 if undisturbed.is_cluster_wide else parallel)
            else:
                result = await _replay(setup, given)
        self.results.append(result)
        return result

    async def _prepare(self, operator: Operator) -> None:
        async with self._plane.client() as client:
            await install_crds(client, operator.kinds)
            crds = {uid(crd) for crd in await client.list(CRD, metadata_only=True)}
        if not crds <= _known_crds.get(self._plane, set()):
            await self._plane.restart_controllers()  # Or the garbage collector takes half a minute to learn the kinds.
            _known_crds[self._plane] = crds


async def _search(setup: Setup, seed: int, steps: int, width: int) -> ExploreResult:
    __tracebackhide__ = True
    hasty = replace(setup, timeout=min(setup.timeout, _SHRINKING_TIMEOUT))
    search = Search(partial(play, setup), partial(play, hasty), seed=seed, steps=steps, width=width)
    await search.run()
    if search.failure and search.shortest:
        # Shrinking used a shorter timeout, so its result must fail once more with the full one.
        again = await play(setup, search.shortest.script)
        if again.breach:
            _verify(again, f"seed={seed} found this, and it was shrunk from {len(search.failure.script)} steps.")
        _verify(search.failure, f"seed={seed} found this. It depends on timing: a replay may pass.")
    return ExploreResult(disturbances=search.disturbances, scripts=search.scripts)


async def _replay(setup: Setup, script: Sequence[Step]) -> ExploreResult:
    __tracebackhide__ = True
    played = await play(setup, script)
    _verify(played)
    for step, done in zip(script, played.steps, strict=True):
        if done is None:
            raise ValueError(f"the step {str(step)!r} could not be played: it names nothing that it could act on then")
    return ExploreResult(disturbances=played.disturbances, scripts=1)


def _parse(lines: Iterable[str]) -> list[Step]:
    steps = [Step.parse(line) for line in (lines.splitlines() if isinstance(lines, str) else lines) if line.strip()]
    for step in steps:
        if step.action not in ACTIONS:
            raise ValueError(f"{step.action!r} is no action: use one of {', '.join(ACTIONS)}")
        if step.fault not in FAULTS:
            raise ValueError(
                f"--{step.fault} is no fault: use one of {', '.join(f'--{name}' for name in FAULTS if name)}"
            )
    return steps


def _verify(played: Played, origin: str = "") -> None:
    __tracebackhide__ = True
    if played.breach:
        raise AssertionError(report(played, origin))


def report(played: Played, origin: str = "") -> str:
    """Return what went wrong, the steps that led there, and the argument that replays them."""
    story = ["the examples are created", *map(_in_words, played.script)]
    if played.at_end:
        story.append("all is mended and put back, and left to come to rest")
    lines = [str(played.breach), "", "What happened:", *(f"  {n}. {line}" for n, line in enumerate(story, 1)), ""]
    lines += [textwrap.indent(state, "  ").lstrip() for state in played.states]
    script = json.dumps([str(step) for step in played.script], ensure_ascii=False)
    return "\n".join([*lines, *filter(None, [origin]), "To replay it, give explore:", f"  script={script}"])


def _in_words(step: Step) -> str:
    action = ACTIONS[step.action].words.format(target=step.target, detail=step.detail)
    return ", ".join(filter(None, [action, FAULTS[step.fault].words.format(detail=step.fault_detail)]))
