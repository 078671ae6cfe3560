"""Writes to the reconciled object itself: its status (guarantees 6 and 8) and its finalizer."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from upwell.kube import ApiError, Client
from upwell.kube.client import transport_of
from upwell.kube.encoding import JSON_PATCH, MERGE_PATCH, STRICT, encode_json
from upwell.model import Status
from upwell.runtime.cache.entry import Entry, Header
from upwell.runtime.cache.store import Store, explain
from upwell.runtime.publish.draft import Report, contract_report
from upwell.runtime.publish.events import Recorder
from upwell.runtime.schedule.subject import Subject, backoff_delay
from upwell.runtime.telemetry import logs, metrics
from upwell.status.bounds import bound
from upwell.status.capture import MULTIPLE_FAILURES
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome
from upwell.status.raised import Failure

CONFLICT_RETRIES = 8

_PASSING_TROUBLE = frozenset({0, 409, 429, 502, 503, 504})
_TOO_LARGE = re.compile("request is too large|message larger than max")  # etcd's words, which come with a 500.
_STATUS_FIELD = re.compile(r"status\.([^.[]+)")
_UNKNOWN_FIELD = re.compile(r'unknown field "([^"]+)"')

Patch = dict[str, Any] | list[dict[str, Any]]


class Stored(msgspec.Struct):
    """The parts of an object that a write is worked out from."""

    metadata: Header
    status: dict[str, Any] | None = None


decode_stored = msgspec.json.Decoder(Stored).decode


class Writer:
    """Every write is guarded by the resourceVersion that it was worked out from.

    On `/status` the server ignores a uid, so nothing else keeps an outcome off a new object of the same name.
    """

    def __init__(
        self, client: Client, store: Store, recorder: Recorder, *, manager: str, backoff: tuple[float, float]
    ) -> None:
        self._transport = transport_of(client)
        self._store = store
        self._recorder = recorder
        self._manager = manager
        self._backoff = backoff

    async def publish(self, subject: Subject, report: Report) -> None:
        """Write `report`. If that fails, say so wherever it can be said, and keep it to be tried again."""
        failure = report.outcome.failure if report.outcome else None
        try:
            await self.save(subject, report)
        except ApiError as error:
            subject.unwritten = replace(report, refused=_refused_fields(report, error))
            subject.write_failures += 1
            subject.rewrite_after(backoff_delay(subject.write_failures, *self._backoff))
            metrics.STATUS_WRITE_FAILURES.labels(self._store.resource.kind, error.reason).inc()
            if error.code in _PASSING_TROUBLE:
                logs.warning(subject, f"the status is not written yet, and will be tried again: {error.message}")
                return
            failure = await self._report_refusal(subject, report, error)
        if report.outcome and (report.outcome.finished or failure):
            await self._recorder.announce(subject, failure)

    async def save(self, subject: Subject, report: Report) -> None:
        """Write `report` unless it changes nothing, or raise `ApiError`."""
        held_back = False

        def patch(stored: Stored) -> Patch | None:
            nonlocal held_back
            # Ready is for the current generation only. The attempt at that is due, and starts from this report.
            ready = report.outcome is not None and report.outcome.state == "ready"
            held_back = ready and stored.metadata.generation != report.generation
            status = report.onto(stored.status or {}, now=timestamp(), redactor=subject.redactor)
            if held_back or status == stored.status:
                return None
            # Not an apply: that could not clear a field which the fallback's merge patch, or a person, once wrote.
            return [
                {"op": "replace", "path": "/metadata/resourceVersion", "value": stored.metadata.resource_version},
                {"op": "add", "path": "/status", "value": status},
            ]

        await self._guarded(subject, patch, subresource="status", strict=True)
        subject.unwritten, subject.write_failures = report if held_back else None, 0

    async def set_finalizer(self, subject: Subject, finalizer: str, *, present: bool) -> Header | None:
        """Add or remove `finalizer`. Return the object's metadata, or None if the object is gone."""

        def patch(stored: Stored) -> Patch | None:
            metadata = stored.metadata
            finalizers = metadata.finalizers or []
            if (finalizer in finalizers) == present or (present and metadata.deletion_timestamp):
                return None
            wanted = [*finalizers, finalizer] if present else [other for other in finalizers if other != finalizer]
            return {"metadata": {"resourceVersion": metadata.resource_version, "finalizers": wanted}}

        try:
            entry = await self._guarded(subject, patch)
        except ApiError as error:
            cause = explain(error, self._store.resource, verbs="patch")
            raise Failure(error.reason, f"cannot {'add' if present else 'remove'} {finalizer}: {cause}") from None
        return entry.header if entry else None

    async def _report_refusal(self, subject: Subject, report: Report, error: ApiError) -> Cause:
        refusal = Cause(reason="StatusRefused", message=self._explain_refusal(error), terminal=False)
        outcome = report.outcome or Outcome()
        if outcome.failure:
            both = (refusal, outcome.failure)
            refusal = Cause(reason=MULTIPLE_FAILURES, message=refusal.message, terminal=False, causes=both)
        failure = bound(subject.redactor.tree(refusal))
        fallback = contract_report(report.generation, replace(outcome, failure=failure))

        def patch(stored: Stored) -> Patch | None:
            before = stored.status or {}
            changes = _merge_patch(before, fallback.onto(before, now=timestamp(), redactor=subject.redactor))
            return changes and {"metadata": {"resourceVersion": stored.metadata.resource_version}, "status": changes}

        try:
            await self._guarded(subject, patch, subresource="status")
        except ApiError as second:
            logs.debug(subject, f"the contract's fields alone were refused too: {second.message}")
        if subject.write_failures == 1 or self._recorder.is_news(subject, failure):
            logs.error(subject, failure.message)
        return failure

    def _explain_refusal(self, error: ApiError) -> str:
        resource = self._store.resource
        crd, update = f"{resource.plural}.{resource.group}", "update it with `upwell run --install-crds`"
        if unknown := _UNKNOWN_FIELD.findall(error.message.rpartition("strict decoding error")[2]):
            return f"the status was refused: the CRD {crd} has no field {', '.join(unknown)}; {update}"
        if error.code == 404:
            return f"the status was refused: the CRD {crd} has no status subresource; {update}"
        return f"the status was refused: {explain(error, resource, verbs='patch', subresource='status')}"

    async def _guarded(
        self,
        subject: Subject,
        build: Callable[[Stored], Patch | None],
        *,
        subresource: str | None = None,
        strict: bool = False,
    ) -> Entry | None:
        namespace, name = subject.key
        path = self._store.resource.path(namespace or None, name, subresource)
        params = {"fieldManager": self._manager} | (STRICT if strict else {})
        entry, conflicts = self._store.entries.get(subject.key), 0
        while entry and entry.uid == subject.uid:
            patch = build(decode_stored(entry.raw))
            if not patch:
                return entry
            content_type = JSON_PATCH if isinstance(patch, list) else MERGE_PATCH
            try:
                body = msgspec.json.encode(patch)
                reply = await self._transport.request(
                    "PATCH", path, params=params, body=body, content_type=content_type, guarded=True
                )
            except ApiError as error:
                conflicts += 1
                if error.code not in (404, 409) or conflicts > CONFLICT_RETRIES:
                    raise
                entry = await self._store.refresh(subject.key)
                if error.code == 404 and entry and entry.uid == subject.uid:
                    raise
            else:
                entry = self._store.absorb(reply)
                subject.knows_of(self._store, entry.version)
                return entry
        return None


def timestamp() -> str:
    """Return the time as conditions hold it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _refused_fields(report: Report, error: ApiError) -> frozenset[str]:
    """Return the fields whose values `error` objects to. One that the CRD lacks is not among them: it may be an id."""
    values = {**report.fields, "conditions": report.conditions}
    if error.code == 413 or _TOO_LARGE.search(error.message):
        return frozenset({max(values, key=lambda name: len(encode_json(values[name])))})
    if error.code != 422 or _UNKNOWN_FIELD.search(error.message):
        return frozenset()
    paths = (cause.get("field", "") for cause in error.details.get("causes") or ())
    named = frozenset(match[1] for path in paths if (match := _STATUS_FIELD.match(path)))
    # A rule on the whole status names no field.
    return named or frozenset(values.keys() - Status.__struct_encode_fields__)


def _merge_patch(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    patch: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for name, value in after.items():
        old = before.get(name)
        if old != value:
            patch[name] = _merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return patch
