"""One run of the engine: `up`, `preview`, `refresh` or `destroy`."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from upwell.operators.stack import processes
from upwell.operators.stack.agent.agent_pb2 import (
    EngineEvent,
    OperationRequest,
    OperationResult,
    Progress,
    PulumiErrorInfo,
)
from upwell.operators.stack.agent.classify import one_line
from upwell.operators.stack.agent.outputs import read_outputs
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError
from upwell.operators.stack.agent.transcript import Transcript, is_root

_BACKLOG = 1000
_CHANGES_KEPT = 100
_OPTIONS = {
    "up": ("target", "target_dependents", "replace", "refresh", "expect_no_changes", "continue_on_error"),
    "preview": ("target", "target_dependents", "replace", "refresh", "expect_no_changes"),
    "refresh": ("target", "expect_no_changes"),
    "destroy": ("target", "target_dependents", "refresh", "continue_on_error", "remove"),
}


def arguments_for(command: str, request: OperationRequest) -> list[str]:
    """Return the CLI's arguments. Each value is joined to its flag, so none can be taken for an option."""
    arguments = [command, "--json", *([] if command == "preview" else ["--yes", "--skip-preview"])]
    for field, value in request.ListFields():
        if field.name in ("stack", "message", "parallel", *_OPTIONS[command]):
            flag = "--" + field.name.replace("_", "-")
            values = [value] if isinstance(value, str | int) else value
            arguments += [flag] if value is True else [f"{flag}={item}" for item in values]
    return arguments


class Operation:
    """Runs to its end whether or not anyone listens, and keeps its result."""

    def __init__(
        self,
        pulumi: Pulumi,
        command: str,
        request: OperationRequest,
        result: OperationResult,
        *,
        grace: float,
        precheck: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Start the run. `result` holds what is known beforehand, and `precheck` may refuse it with `PulumiError`."""
        self.result = result
        self._pulumi = pulumi
        self._request = request
        self._grace = grace
        self._precheck = precheck
        self._transcript = Transcript()
        self._listeners: list[asyncio.Queue[Progress | None]] = []
        self._last_event_at = time.monotonic()
        self._stop: asyncio.Future[PulumiErrorInfo] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._run(command))

    def stop(self, reason: str, message: str) -> None:
        """Interrupt the CLI. The first reason given is the result's, unless the run succeeds all the same."""
        if not self._stop.done():
            self._stop.set_result(PulumiErrorInfo(reason=reason, message=one_line(self._pulumi.redact(message))))

    async def follow(self) -> AsyncIterator[Progress]:
        """Yield the events from now on, and then the result."""
        if not self.task.done():
            queue: asyncio.Queue[Progress | None] = asyncio.Queue()
            self._listeners.append(queue)
            try:
                yield Progress(event=EngineEvent(type="attached"))  # A run can be silent for a long time.
                while progress := await queue.get():
                    yield progress
            finally:
                self._listeners.remove(queue)
        yield Progress(result=self.result)

    async def _run(self, command: str) -> None:
        result = self.result
        result.start_time = time.time()
        try:
            if self._precheck:
                await self._precheck()
            if self._request.expect_no_refresh_changes and command in ("up", "preview"):
                await self._refuse_drift()
            await self._run_engine(arguments_for(command, self._request))
            if command == "up":
                result.MergeFrom(OperationResult(outputs=await read_outputs(self._pulumi, self._request.stack)))
        except PulumiError as error:
            result.error.CopyFrom(error.info)
        except Exception as error:  # Whatever it is, the caller must not take this run for a success.
            message = one_line(self._pulumi.redact(str(error) or type(error).__name__))
            result.error.CopyFrom(PulumiErrorInfo(reason="UpdateFailed", message=message))
        result.end_time, transcript = time.time(), self._transcript
        for urn in sorted(transcript.changed)[:_CHANGES_KEPT]:
            result.changes.add(op=transcript.changed[urn].op, urn=one_line(self._pulumi.redact(urn)))
        if counts := ", ".join(f"{op} {count}" for op, count in sorted(transcript.resource_changes.items())):
            self._pulumi.show(f"resources: {counts}")
        result.resource_changes.update(transcript.resource_changes)
        result.pending_operations.extend(map(self._pulumi.redact, transcript.pending_operations))
        for queue in self._listeners:
            queue.put_nowait(None)

    async def _refuse_drift(self) -> None:
        """Only look: a real refresh would store what it finds, and so let the retry through."""
        request = self._request
        targets = [f"--target={urn}" for urn in request.target]
        await self._run_engine(["refresh", "--json", "--preview-only", f"--stack={request.stack}", *targets])
        drift, self._transcript = self._transcript, Transcript()
        if drift.changed or drift.resource_changes.keys() - {"same"}:
            names = self._pulumi.redact(", ".join(sorted(urn.split("::", 3)[-1] for urn in drift.changed)))
            message = f"changed outside Pulumi: {names or 'a resource'}; undo that, or run `pulumi refresh`"
            raise PulumiError.of("UnexpectedChanges", message)

    async def _run_engine(self, arguments: list[str]) -> None:
        if self._stop.done():
            raise PulumiError(self._stop.result())
        async with self._pulumi.engine(*arguments, on_line=self._on_line) as child:
            watchdog = asyncio.create_task(self._interrupt_when_due(child.pid))
            try:
                ended = await child.result()
            finally:
                watchdog.cancel()
        if ended.code == 0:
            return
        error = self._pulumi.classifier.explain(ended.code, ended.stderr, self._transcript)
        if self._stop.done():
            error = PulumiErrorInfo(exit_code=ended.code, detail=error.detail)
            error.MergeFrom(self._stop.result())
        raise PulumiError(error)

    async def _interrupt_when_due(self, pid: int) -> None:
        limit = self._request.idle_timeout_seconds
        while not self._stop.done():
            left = self._last_event_at + limit - time.monotonic() if limit else None
            if left is None or left > 0:
                await asyncio.wait([self._stop], timeout=left)
            else:
                steps = ", ".join(f"{step.op} {urn}" for urn, step in sorted(self._transcript.in_flight.items()))
                self.stop("IdleTimeout", f"no event for {limit:g}s while waiting for {steps or 'the program'}")
        await processes.interrupt(pid, grace=self._grace)

    def _on_line(self, line: bytes) -> None:
        self._last_event_at = time.monotonic()
        if not line.startswith(b"{"):
            self._pulumi.show(line)
        elif event := self._transcript.add(line):
            if event.op != "same":
                self._pulumi.show(_as_text(event))
            event.urn, event.message = (one_line(self._pulumi.redact(text)) for text in (event.urn, event.message))
            for queue in self._listeners:
                if queue.qsize() < _BACKLOG:
                    queue.put_nowait(Progress(event=event))


def _as_text(event: EngineEvent) -> str:
    if event.type != "diagnostic":
        return f"{event.op} {event.urn}: {event.type}"
    severity = "" if event.severity.startswith("info") else event.severity
    return ": ".join(filter(None, (severity, "" if is_root(event.urn) else event.urn, event.message)))
