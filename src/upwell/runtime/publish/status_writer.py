"""Writing a report to status, and reporting a write that fails (guarantees 6 and 8)."""

import re
import time
from dataclasses import replace
from typing import Any

from upwell.kube import ApiError
from upwell.kube.encoding import encode_json
from upwell.model import Resource, Status
from upwell.model.annotations import is_dispensable
from upwell.runtime.cache.feed import explain
from upwell.runtime.publish.events import Recorder
from upwell.runtime.publish.patcher import Patch, Patcher, Stored
from upwell.runtime.publish.wording import together
from upwell.runtime.schedule.backoff import backoff_delay
from upwell.runtime.state.subject import Subject
from upwell.runtime.telemetry import logs, metrics
from upwell.status.bounds import bound
from upwell.status.cause import Cause
from upwell.status.outcome import Outcome
from upwell.status.report import Report, contract_report

_TRANSIENT = frozenset({0, 409, 429, 502, 503, 504})
_TOO_LARGE = re.compile("request is too large|message larger than max")  # etcd's words, which come with a 500.
_STATUS_FIELD = re.compile(r"status\.([^.[]+)")
_UNKNOWN_FIELD = re.compile(r'unknown field "([^"]+)"')


class StatusWriter:
    """Writes the status of one kind's objects."""

    def __init__(
        self, patcher: Patcher, recorder: Recorder, kind: type[Resource] | None, *, backoff: tuple[float, float]
    ) -> None:
        self._kind = kind
        self._lacking: set[str] = set()
        self._patcher = patcher
        self._recorder = recorder
        self._backoff = backoff

    async def publish(self, subject: Subject, report: Report) -> None:
        """Write `report`. If that fails, say so wherever it can be said, and keep it to be tried again."""
        failure = report.outcome.failure if report.outcome else None
        try:
            await self.save(subject, report)
        except ApiError as error:
            subject.publication.write_failed(replace(report, refused=_refused_fields(report, error)))
            subject.schedule.rewrite_after(backoff_delay(subject.publication.write_failures, *self._backoff))
            metrics.STATUS_WRITE_FAILURES.labels(self._patcher.resource.kind, error.reason).inc()
            if error.code in _TRANSIENT:
                logs.warning(subject, f"the status is not written yet, and will be tried again: {error.message}")
                return
            failure = await self._report_refusal(subject, report, error)
        if report.outcome and (report.outcome.finished or failure):
            await self._recorder.announce(subject, failure)

    async def catch_up(self, subject: Subject) -> None:
        """With no attempt, write the report that failed, or the throttled one if its time has come."""
        publication, now = subject.publication, time.monotonic()
        if publication.unwritten:
            await self.publish(subject, publication.unwritten)
        elif (postponed := publication.postponed) and postponed[0] <= now:
            publication.reworded(now)
            await self.publish(subject, postponed[1])
        self.remember_postponed(subject)

    def remember_postponed(self, subject: Subject) -> None:
        """Have `catch_up` called when the throttled report is due, if there is one."""
        if (postponed := subject.publication.postponed) and not subject.publication.unwritten:
            subject.schedule.rewrite_after(postponed[0] - time.monotonic())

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

        try:
            await self._patcher.patch(subject, patch, subresource="status", strict=True)
        except ApiError as error:
            unknown = _unknown_fields(error)
            if not unknown or not all(is_dispensable(self._kind, path) for path in unknown):
                raise
            if not self._lacking.issuperset(unknown):
                self._lacking.update(unknown)
                logs.warning(subject, f"the status is written in part: {self._explain_lack(unknown)}")
            await self._patcher.patch(subject, patch, subresource="status")  # The server drops them.
        subject.publication.write_ended(report if held_back else None)

    async def _report_refusal(self, subject: Subject, report: Report, error: ApiError) -> Cause:
        refusal = Cause(reason="StatusRefused", message=self._explain_refusal(error), terminal=False)
        outcome = report.outcome or Outcome()
        failure = bound(subject.redactor.tree(together(refusal, outcome.failure)))
        fallback = contract_report(report.generation, replace(outcome, failure=failure))

        def patch(stored: Stored) -> Patch | None:
            before = stored.status or {}
            changes = _merge_patch(before, fallback.onto(before, now=timestamp(), redactor=subject.redactor))
            return changes and {"metadata": {"resourceVersion": stored.metadata.resource_version}, "status": changes}

        try:
            await self._patcher.patch(subject, patch, subresource="status")
        except ApiError as second:
            logs.debug(subject, f"the contract's fields alone were refused too: {second.message}")
        if subject.publication.write_failures == 1 or not subject.publication.is_announced(failure):
            logs.error(subject, failure.message)
        return failure

    def _explain_refusal(self, error: ApiError) -> str:
        if (unknown := _unknown_fields(error)) or error.code == 404:
            return f"the status was refused: {self._explain_lack(unknown)}"
        return f"the status was refused: {explain(error, self._patcher.resource, verbs='patch', subresource='status')}"

    def _explain_lack(self, fields: list[str]) -> str:
        resource, what = self._patcher.resource, f"field {', '.join(fields)}" if fields else "status subresource"
        return f"the CRD {resource.plural}.{resource.group} has no {what}; update it with `upwell run --install-crds`"


def timestamp() -> str:
    """Return the time as conditions hold it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _unknown_fields(error: ApiError) -> list[str]:
    return _UNKNOWN_FIELD.findall(error.message.rpartition("strict decoding error")[2])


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
