"""`wait`: walk again whenever something changes, until a policy says that it is over."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from upwell.diagnose.diagnosis import Diagnosis, culprits_of, lone_diagnosis
from upwell.diagnose.masking import masked
from upwell.diagnose.sources.live import LiveSource
from upwell.diagnose.survey import worst_first
from upwell.diagnose.targets import Target, connected, locate, parse_target
from upwell.diagnose.wait.changes import Changes
from upwell.diagnose.wait.policy import Decision, Policy, Sighting, UntilDeleted, UntilReady
from upwell.diagnose.walk.scope import USER, Scope
from upwell.diagnose.walk.walker import diagnose
from upwell.errors import SetupError
from upwell.healthcheck.verdict import Flag
from upwell.kube import ApiError, ApiResource, Client
from upwell.kube.errors import unreadable
from upwell.objects.fields import Object
from upwell.status.cause import ObjectRef

POLL_SECONDS = 5.0
RETRY_SECONDS = 1.0
FIRST_LOOK_SECONDS = 30.0  # The first look may take this long whatever the timeout, so that 0 means "look once".

_MIN_PAUSE_SECONDS = 0.2
_SWEEP_SECONDS = 1.5 * POLL_SECONDS
_POLICIES: dict[str, Callable[[float], Policy]] = {"ready": UntilReady, "deleted": UntilDeleted}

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


async def wait(
    *targets: Target,
    namespace: str | None = None,
    until: Literal["ready", "deleted"] = "ready",
    timeout: float = 300,
    grace: float = 60,
    strict: bool = False,
    observer: Callable[[Progress], None] | None = None,
    client: Client | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> WaitResult:
    """Wait until all `targets` are ready at once, or deleted, and stop early if one fails. It only reads.

    How it ended is the result, not an exception. After the start, a lost connection is retried until the `timeout`.

    Args:
        targets: `KIND/NAME` as kubectl reads it, an object, or a reference. One that does not exist yet is awaited.
        namespace: For targets that name none; by default the context's.
        until: What to wait for.
        timeout: The seconds to wait. 0 looks once.
        grace: The seconds that a failure may last. A terminal one ends the wait at once.
        strict: Count a failure that is hidden below a ready object.
        observer: Is told of each change.
        client: An open client, in place of `kubeconfig` and `context`.
        kubeconfig: The file to read, in place of kubectl's.
        context: Its context, in place of the current one.

    Raises:
        SetupError: A target is malformed or of an unknown kind, or the cluster gives no answer at the start.
        ApiError: A target cannot be read at the start.

    Example:
        ```python
        result = await wait("deployment/web", namespace="shop", timeout=600)
        if result.outcome != "reached":
            print(result.diagnosis.root_causes[0].message)
        ```
    """
    wanted = [parse_target(target, namespace) for target in targets]
    if nameless := next((each for each in wanted if not each.name), None):
        raise SetupError(f"{nameless.kind!r} does not name an object; write it like deployment/web")
    if not wanted:
        raise SetupError("there is nothing to wait for; name an object like deployment/web, or a manifest with -f")
    if until not in _POLICIES:
        raise SetupError(f"cannot wait until {until!r}; choose ready or deleted")
    async with connected(client, kubeconfig, context) as client:
        located = dict.fromkeys([await locate(client, each) for each in wanted])
        awaited = [_Awaited(*each, _POLICIES[until](grace)) for each in located]
        return await _Wait(client, awaited, USER, strict, observer).run(timeout)


async def wait_by(
    policy: Policy, target: Target, *, timeout: float, observer: Callable[[Progress], None], client: Client
) -> WaitResult:
    """Like `wait`, for one target whose end `policy` decides."""
    awaited = _Awaited(*await locate(client, parse_target(target, None)), policy)
    return await _Wait(client, [awaited], USER, False, observer).run(timeout)


@dataclass(slots=True)
class _Awaited:
    resource: ApiResource
    ref: ObjectRef
    policy: Policy
    decision: Decision | None = None
    error: ApiError | None = None
    due: float | None = None
    reported: object = None


class _Wait:
    def __init__(
        self,
        client: Client,
        targets: Sequence[_Awaited],
        scope: Scope,
        strict: bool,
        observer: Callable[[Progress], None] | None,
    ) -> None:
        self._client = client
        self._targets = targets
        self._scope = scope
        self._strict = strict
        self._observer = observer
        # Under `strict`, success rests on there being no failing child, which an old look cannot show.
        self._source = LiveSource(client, sweep_age=0 if strict else _SWEEP_SECONDS)
        self._began = time.monotonic()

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
        await self._first_look(max(timeout, FIRST_LOOK_SECONDS))
        async with Changes(self._client, [target.ref for target in self._targets]) as changes:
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
        await asyncio.gather(*map(self._look_at, self._targets))

    async def _look_at(self, target: _Awaited) -> None:
        try:
            obj = await self._get(target)
        except ApiError as error:
            target.error = error
        else:
            if obj:
                diagnosis = await diagnose(obj, self._source, scope=self._scope, strict=self._strict)
            else:
                diagnosis = lone_diagnosis(target.ref, "progressing", "NotFound", "it does not exist yet", Flag.MISSING)
            target.decision, target.error = target.policy.decide(Sighting(obj, diagnosis, self._elapsed)), None
        self._report(target)

    async def _get(self, target: _Awaited) -> Object | None:
        """Return the target, or None only if it surely does not exist: a proxy in an outage says 404 too."""
        client, resource = self._client, target.resource
        try:
            body = await client.request("GET", resource.path(target.ref.namespace, target.ref.name))
            return msgspec.json.decode(body, type=Object)
        except msgspec.DecodeError as error:
            raise unreadable(client.server, error) from None
        except ApiError as error:
            if error.code != 404:
                raise
            if not error.details:
                served = {(each.group, each.kind) for each in await client.resources(refresh=True)}
                if (resource.group, resource.kind) in served or resource.api_version in client.unavailable:
                    raise
            return None

    def _report(self, target: _Awaited) -> None:
        if not (self._observer and (decision := target.decision)):
            return
        diagnosis = decision.diagnosis
        causes = [(each.object.kind, each.reason, masked(each.message, each)) for each in culprits_of(diagnosis)]
        target.due = target.due if decision.due is None else decision.due  # A grace that ends is no news; a new one is.
        news = (diagnosis.verdict, causes, decision.remark, target.due, target.error is None)
        if news != target.reported:
            target.reported = news
            self._observer(
                Progress(
                    diagnosis=diagnosis,
                    elapsed=self._elapsed,
                    remark=decision.remark,
                    error=target.error,
                    due=decision.due,
                )
            )

    def _result(self, outcome: WaitOutcome) -> WaitResult:
        # The target that ended the wait comes first, even if another is worse off and still within its grace.
        decisive = [each.diagnosis for each in self._decisions if each.outcome == outcome]
        rest = [each.diagnosis for each in self._decisions if each.outcome != outcome]
        diagnosis = worst_first(decisive, then=rest)
        return WaitResult(outcome=outcome, diagnosis=diagnosis, elapsed=self._elapsed, error=self._error)
