"""What is worth keeping of the engine's events. Pure."""

import re
from collections import deque
from typing import Any

import msgspec

from upwell.operators.stack.agent.agent_pb2 import EngineEvent

_KEPT = 200
# The last three are the parts of a `replace`.
_NO_CHANGE = {"same", "read", "refresh", "discard", "create-replacement", "delete-replaced", "discard-replaced"}
_PENDING = re.compile(r"^\s+\* (urn:.+, interrupted while \w+)$", re.MULTILINE)


class Step(msgspec.Struct):
    """One operation on one resource."""

    op: str = ""
    urn: str = ""
    type: str = ""


class Diagnostic(msgspec.Struct):
    """A message of the engine, a provider or the program."""

    severity: str = ""
    message: str = ""
    urn: str = ""


class _StepEvent(msgspec.Struct):
    metadata: Step


class _Summary(msgspec.Struct, rename="camel"):
    resource_changes: dict[str, int] | None = None


class _InternalError(msgspec.Struct):
    error: str = ""


class _Event(msgspec.Struct, rename="camel"):
    diagnostic_event: Diagnostic | None = None
    resource_pre_event: _StepEvent | None = None
    res_outputs_event: _StepEvent | None = None
    res_op_failed_event: _StepEvent | None = None
    summary_event: _Summary | None = None
    error_event: _InternalError | None = None


class Transcript:
    """Takes the CLI's stdout line by line. Its texts are as the CLI wrote them: not yet redacted."""

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.program_stderr: deque[str] = deque(maxlen=_KEPT)
        self.failed: dict[str, Step] = {}
        self.in_flight: dict[str, Step] = {}
        self.changed: dict[str, Step] = {}
        self.pending_operations: list[str] = []
        self.resource_changes: dict[str, int] = {}

    def add(self, line: bytes) -> EngineEvent | None:
        """Take in one line, and return the event if it is one that a person would want to see."""
        try:
            event = msgspec.json.decode(line.decode(errors="replace"), type=_Event)
        except msgspec.DecodeError:
            return None  # Such as the progress of a plugin's download.
        if event.diagnostic_event:
            return self._add_diagnostic(event.diagnostic_event)
        if event.error_event:
            return self._add_diagnostic(Diagnostic("error", event.error_event.error))
        if event.summary_event:
            self.resource_changes = event.summary_event.resource_changes or {}
        if event.resource_pre_event:
            step = event.resource_pre_event.metadata
            if not is_root(step.urn):
                self.in_flight[step.urn] = step
            return _step_event("started", step)
        if ended := event.res_op_failed_event or event.res_outputs_event:
            step = ended.metadata
            self.in_flight.pop(step.urn, None)
            if event.res_op_failed_event:
                self.failed[step.urn] = step
            elif step.op not in _NO_CHANGE and not is_root(step.urn):
                self.changed[step.urn] = step
            return _step_event("failed" if event.res_op_failed_event else "done", step)
        return None

    def _add_diagnostic(self, diagnostic: Diagnostic) -> EngineEvent | None:
        match diagnostic.severity:
            case "debug":
                return None
            case "error" if len(self.errors) < _KEPT:
                self.errors.append(diagnostic)
            case "info#err":
                self.program_stderr.append(diagnostic.message)
            case "warning" if "pending operations from previous deployment" in diagnostic.message:
                self.pending_operations = _PENDING.findall(diagnostic.message)[:_KEPT]
        fields: dict[str, Any] = msgspec.structs.asdict(diagnostic)
        return EngineEvent(type="diagnostic", **fields)


def is_root(urn: str) -> bool:
    """Whether `urn` is that of the stack itself, which stands for the program."""
    return urn.split("::")[2:3] == ["pulumi:pulumi:Stack"]


def _step_event(type: str, step: Step) -> EngineEvent:
    return EngineEvent(type=type, urn=step.urn, op=step.op)
