"""Walking again whenever something changes, until a policy says that it is over."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, lone_diagnosis
from upwell.diagnose.masking import fault_of
from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.survey import worst_first
from upwell.diagnose.wait.awaited import Awaited, Selection
from upwell.diagnose.wait.changes import Changes
from upwell.diagnose.wait.policy import Decision, Observation
from upwell.diagnose.walk.scope import Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.errors import SetupError
from upwell.healthcheck.verdict import Flag
from upwell.kube import ApiError, Client
from upwell.objects.fields import Object

POLL_SECONDS = 5.0
RETRY_SECONDS = 1.0
FIRST_LOOK_SECONDS = 30.0  # The first look may take this long whatever the timeout, so that 0 means "look once".

_MIN_PAUSE_SECONDS = 0.2
_SWEEP_SECONDS = 1.5 * POLL_SECONDS

WaitOutcome = Literal["reached", "failed", "timed-out", "suspended"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Progress:
    """A change of a target's verdict or root causes, or of the connection to the cluster."""

    diagnosis: Diagnosis
    elapsed: float
    """The seconds since the wait began."""
    remark: str = ""
    """A note on the state of the wait, for people."""
    error: ApiError | None = None
    """Set while the target cannot be read; `diagnosis` is then the last one known."""
    due: float | None = None
    """The `elapsed` at which a failure's grace ends."""


@dataclass(frozen=True, kw_only=True, slots=True)
class WaitResult:
    """How a wait ended."""

    outcome: WaitOutcome
    diagnosis: Diagnosis
    """The last one of the worst target, with those of the other targets in `others`."""
    elapsed: float
    error: ApiError | None = None
    """Set if the cluster could not be read at the end, so that `diagnosis` may be out of date."""

    def to_dict(self) -> dict[str, Any]:
        """Return what `-o json` prints."""
        ending = {"outcome": self.outcome, "elapsed": round(self.elapsed, 3), "error": self.error and str(self.error)}
        return self.diagnosis.to_dict() | ending


class Wait:
    """One wait, for named targets and for whatever selections match."""

    def __init__(
        self,
        client: Client,
        named: Sequence[Awaited],
        selections: Sequence[Selection] = (),
        *,
        scope: Scope,
        strict: bool = False,
        observer: Callable[[Progress], None] | None,
    ) -> None:
        self._client = client
        self._named = named
        self._selections = selections
        self._scope = scope
        self._strict = strict
        self._observer = observer
        # Under `strict`, success rests on there being no failing child, which an old look cannot show.
        self._source = LiveSource(client, sweep_age=0 if strict else _SWEEP_SECONDS)
        self._began = time.monotonic()

    @property
    def _targets(self) -> list[Awaited]:
        return [*self._named, *(target for selection in self._selections for target in selection.targets)]

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def _decisions(self) -> list[Decision]:
        return [target.decision for target in self._targets if target.decision]

    @property
    def _error(self) -> ApiError | None:
        return next((target.error for target in self._targets if target.error), None)

    async def run(self, timeout: float) -> WaitResult:
        """Return how the wait ended. Raises `SetupError` or `ApiError` if the first look fails."""
        await self._first_look(max(timeout, FIRST_LOOK_SECONDS))
        named, kinds = [each.ref for each in self._named], [each.placeholder.ref for each in self._selections]
        async with Changes(self._client, named, kinds) as changes:
            try:
                async with asyncio.timeout(timeout - self._elapsed):
                    outcome = await self._follow(changes)
            except TimeoutError:
                outcome = "timed-out"
            return self._result(outcome)

    async def _first_look(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._look()
        except TimeoutError:
            raise SetupError(f"{self._client.server} gave no answer in {seconds:g} s; check the connection") from None
        if error := self._error:
            raise error

    async def _follow(self, changes: Changes) -> WaitOutcome:
        took = 0.0
        while not (outcome := self._outcome()):
            changes.track(decision.diagnosis for decision in self._decisions)
            # Resting as long as the last look took keeps a busy rollout from turning into a flood of requests.
            await changes.next(at_least=max(took, _MIN_PAUSE_SECONDS), at_most=self._patience())
            began = self._elapsed
            await self._look()
            took = self._elapsed - began
        return outcome

    def _patience(self) -> float:
        if self._error:
            return RETRY_SECONDS
        dues = [each.due - self._elapsed for each in self._decisions if each.due is not None]
        return max(min([POLL_SECONDS, *dues]), _MIN_PAUSE_SECONDS / 4)

    def _outcome(self) -> WaitOutcome | None:
        outcomes = {decision.outcome for decision in self._decisions}
        if "failed" in outcomes:
            return "failed"
        if "suspended" in outcomes:
            return "suspended"
        return "reached" if outcomes == {"reached"} and not self._error else None

    async def _look(self) -> None:
        await asyncio.gather(*map(self._look_at, self._named), *map(self._look_among, self._selections))

    async def _look_at(self, target: Awaited) -> None:
        try:
            obj = await target.read(self._client)
        except ApiError as error:
            target.error = error
            self._report(target)
        else:
            await self._decide(target, obj)

    async def _look_among(self, selection: Selection) -> None:
        try:
            matches, left = await selection.read(self._client)
        except ApiError as error:
            for target in selection.targets:
                target.error = error
                self._report(target)
            return
        for target in left:
            gone = lone_diagnosis(target.ref, "ready", "Deleted", "it is gone, or no longer selected", Flag.GONE)
            target.decision, target.error = Decision("reached", gone), None
            self._report(target)
        await asyncio.gather(*(self._decide(target, obj) for target, obj in matches))
        if not matches:
            await self._decide(selection.placeholder, None, "nothing matches yet", Flag.NO_MATCH)

    async def _decide(
        self, target: Awaited, obj: Object | None, absence: str = "it does not exist yet", flag: Flag = Flag.MISSING
    ) -> None:
        if obj:
            diagnosis = await diagnose(obj, self._source, scope=self._scope, strict=self._strict)
        else:
            diagnosis = lone_diagnosis(target.ref, "progressing", "NotFound", absence, flag)
        target.decision, target.error = target.policy.decide(Observation(obj, diagnosis, self._elapsed)), None
        self._report(target)

    def _report(self, target: Awaited) -> None:
        if not (self._observer and (decision := target.decision)):
            return
        diagnosis = decision.diagnosis
        causes = [*map(fault_of, culprits_of(diagnosis))]
        # A grace that ends is not worth a line; a new one is.
        grace_ends = decision.due if diagnosis.verdict == "failing" else None
        target.due = target.due if grace_ends is None else grace_ends
        state = (diagnosis.verdict, causes, decision.remark, target.due, target.error is None)
        if state != target.reported:
            target.reported = state
            self._observer(
                Progress(
                    diagnosis=diagnosis,
                    elapsed=self._elapsed,
                    remark=decision.remark,
                    error=target.error,
                    due=grace_ends,
                )
            )

    def _result(self, outcome: WaitOutcome) -> WaitResult:
        # The target that ended the wait comes first, even if another is worse off and still within its grace.
        decisive = [each.diagnosis for each in self._decisions if each.outcome == outcome]
        rest = [each.diagnosis for each in self._decisions if each.outcome != outcome]
        diagnosis = worst_first(decisive, then=rest)
        return WaitResult(outcome=outcome, diagnosis=diagnosis, elapsed=self._elapsed, error=self._error)
