"""Running Updates as background tasks, so that none holds a reconcile worker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import grpc
from google.protobuf.message import Message

from upwell import Failure, Host, ObjectRef, Waiting
from upwell.operators.stack.agent import agent_pb2 as pb
from upwell.operators.stack.connection import CallFailed, Endpoint, connect
from upwell.operators.stack.kinds import Update, Workspace
from upwell.operators.stack.options import StackOptions

_REATTACH_SECONDS = 120
_RESULT_SECONDS = 3600  # After this, a result that nobody has collected belongs to an Update that was removed by force.
_AGENT_LOST = "the workspace's agent ended during the update, or never received it"

log = logging.getLogger(__name__)


class Run:
    """One operation in an agent, followed to its result."""

    def __init__(self, update: Update, endpoint: Endpoint) -> None:
        self.result: pb.OperationResult | None = None
        self._ref = update.ref
        self._id = pb.OperationId(id=update.metadata.uid)
        self._endpoint = endpoint
        self._canceled = asyncio.Event()
        self._lost_at: float | None = None
        self._following: asyncio.Timeout | None = None

    def cancel(self) -> None:
        """Ask the agent to interrupt the CLI. The result still comes."""
        self._canceled.set()

    def notice_agent(self, current: Endpoint) -> None:
        """Give up if another agent has taken the place of ours. A killed pod closes no connection."""
        if self._following and not self._following.expired() and current.address != self._endpoint.address:
            self._following.reschedule(0)

    async def follow(self, method: str, request: Message) -> None:
        """Make the call, and set `result`. A lost connection is mended with `Attach`: the run never starts twice."""
        canceler = asyncio.create_task(self._cancel_when_asked())
        try:
            async with asyncio.timeout(None) as self._following:
                await self._listen_to_the_end(method, request)
        except TimeoutError:
            self.result = self.result or failed("Aborted", _AGENT_LOST)
        finally:
            self._following = None
            canceler.cancel()

    async def _listen_to_the_end(self, method: str, request: Message) -> None:
        while self.result is None:
            try:
                await self._listen(method, request)
            except Failure as failure:
                self.result = self.result or self._given_up(failure, started=method == "Attach")
                method, request = "Attach", self._id
                await asyncio.sleep(0 if self.result else 1)

    async def _listen(self, method: str, request: Message) -> None:
        async with connect(self._endpoint) as agent:
            async for progress in agent.stream(method, request):
                self._lost_at = None
                if progress.HasField("result"):
                    self.result = progress.result
                else:
                    event = progress.event
                    words = (event.severity or event.type, event.op, event.urn, event.message)
                    log.debug("%s/%s: %s", self._ref.namespace, self._ref, " ".join(filter(None, words)))
        if self.result is None:
            raise CallFailed(grpc.StatusCode.UNAVAILABLE, None)

    def _given_up(self, failure: Failure, *, started: bool) -> pb.OperationResult | None:
        """Return the result that `failure` comes to, or None if the run may still be going on."""
        if failure.reason != "ConnectionFailed" and not started:
            return failed(failure.reason, failure.message)
        if self._endpoint.is_gone() or (isinstance(failure, CallFailed) and failure.code is grpc.StatusCode.NOT_FOUND):
            return failed("Aborted", _AGENT_LOST)
        self._lost_at = self._lost_at or time.monotonic()
        if time.monotonic() - self._lost_at > _REATTACH_SECONDS:
            return failed("Aborted", f"lost track of the update: {failure.message}")
        return None

    async def _cancel_when_asked(self) -> None:
        await self._canceled.wait()
        while True:
            try:
                async with connect(self._endpoint) as agent:
                    await agent.call("Cancel", self._id, pb.PlainResult, timeout=30)
                return
            except Failure as failure:  # Also when this call has overtaken the one that starts the run.
                log.debug("%s/%s: not canceled yet: %s", self._ref.namespace, self._ref, failure)
                await asyncio.sleep(1)


class Runs:
    """At most one run in each Workspace, and `--max-concurrent-updates` in all."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._limit = host.options(StackOptions).max_concurrent_updates
        self._runs: dict[str, Run] = {}
        self._slots: dict[str, str] = {}  # The uid of an Update that runs, to the uid of its Workspace.
        self._queue: dict[ObjectRef, None] = {}

    def of(self, update: Update) -> Run | None:
        """Return the run of `update`, if this operator follows it."""
        return self._runs.get(update.metadata.uid)

    def forget(self, update: Update) -> None:
        """Drop a run whose result has been recorded."""
        self._runs.pop(update.metadata.uid, None)

    def is_busy(self, workspace: Workspace) -> bool:
        """Whether an Update runs in `workspace`."""
        return workspace.metadata.uid in self._slots.values()

    @contextmanager
    def reserve(self, update: Update, workspace: Workspace) -> Iterator[None]:
        """Reserve a slot for `update`, which it keeps if the block starts it. Raises `Waiting` if none is free."""
        if self.is_busy(workspace) or len(self._slots) >= self._limit:
            self._queue[update.ref] = None
            if self.is_busy(workspace):
                raise Waiting("WorkspaceBusy", f"another Update runs in {workspace.ref}")
            raise Waiting("Queued", f"waiting for its turn under --max-concurrent-updates={self._limit}")
        self._slots[update.metadata.uid] = workspace.metadata.uid
        try:
            yield
        finally:
            if self.of(update) is None:
                self._release(update)

    def start(self, update: Update, workspace: Workspace, endpoint: Endpoint, method: str, request: Message) -> Run:
        """Make the call in the background, and wake `update` when it has a result."""
        self._slots[update.metadata.uid] = workspace.metadata.uid
        run = self._runs[update.metadata.uid] = Run(update, endpoint)
        self._host.spawn(self._follow(update, run, method, request))
        return run

    async def _follow(self, update: Update, run: Run, method: str, request: Message) -> None:
        try:
            await run.follow(method, request)
        except Exception as error:  # It would stop the operator, and so every other Stack.
            log.exception("%s/%s: the run could not be followed", update.metadata.namespace, update.ref)
            run.result = failed("Aborted", f"lost track of the update: {error!r}")
        self._release(update)
        self._host.wake(update)
        asyncio.get_running_loop().call_later(_RESULT_SECONDS, self._runs.pop, update.metadata.uid, None)

    def _release(self, update: Update) -> None:
        del self._slots[update.metadata.uid]
        queue, self._queue = self._queue, {}
        for waiting in queue:
            self._host.wake(waiting)


def failed(reason: str, message: str) -> pb.OperationResult:
    """Return the result of a run that the agent could not report on."""
    return pb.OperationResult(error=pb.PulumiErrorInfo(reason=reason, message=message))


async def background_runs(host: Host) -> AsyncIterator[Runs]:
    """The runs of one operator."""
    yield Runs(host)
