"""Events: one when a failure starts, changes or ends, and none for a plain success (guarantee 6)."""

import secrets
import socket
from datetime import UTC, datetime
from typing import Protocol

import msgspec

from upwell.kube import ApiError, Client
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs
from upwell.status.cause import Cause
from upwell.status.text import clip, legal_reason

_MAX_NOTE_BYTES = 1024


class Regarded(logs.Subject, Protocol):
    """The object that an Event is about."""

    uid: str
    gone: bool


class Recorder:
    """Records Events in an operator's name. One that cannot be recorded is logged, and fails nothing."""

    def __init__(self, client: Client, operator: str) -> None:
        self._client = client
        self._controller = f"upwell.dev/{operator}"
        self._instance = socket.gethostname()[:128]
        self._last_refusal = ""

    async def announce(self, subject: Subject, failure: Cause | None) -> None:
        """Record that the object's failure is now `failure`, if that is a change."""
        if subject.publication.is_announced(failure):
            return
        subject.publication.announced(failure)
        if failure is None:
            logs.info(subject, "the failure has cleared")
            await self.record(subject, "Recovered", "the failure has cleared")
            return
        root = failure.root_cause
        note = failure.message if root.message in failure.message else f"{failure.message}: {root.message}"
        await self.record(subject, root.reason, note, warning=True)

    async def record(self, subject: Regarded, reason: str, message: str, *, warning: bool = False) -> None:
        """Record one Event about `subject`."""
        if subject.gone:
            return
        namespace = subject.ref.namespace or "default"
        event = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": f"{legal_reason(subject.ref.kind).lower()}.{subject.uid[:8]}.{secrets.token_hex(6)}"},
            "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Warning" if warning else "Normal",
            "reason": legal_reason(reason),
            "note": clip(subject.redactor.text(message), max_bytes=_MAX_NOTE_BYTES),
            "action": "Reconcile",
            "regarding": msgspec.to_builtins(subject.ref) | {"uid": subject.uid},
            "reportingController": self._controller,
            "reportingInstance": self._instance,
        }
        path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        try:
            await self._client.request("POST", path, body=msgspec.json.encode(event))
        except ApiError as error:
            if error.message != self._last_refusal:
                logs.warning(subject, f"cannot record an Event: {error.message}")
            self._last_refusal = error.message
