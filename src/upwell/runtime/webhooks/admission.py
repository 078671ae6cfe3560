"""Answering an AdmissionReview with one handler."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import msgspec

from upwell.kube.encoding import encode_json
from upwell.model import to_wire
from upwell.objects.edits import carry_over, json_patch
from upwell.runtime.cache.feeds import Cache
from upwell.runtime.declare.rights import kind_name
from upwell.runtime.declare.webhooks import AdmissionHook
from upwell.runtime.handler.api import Api
from upwell.runtime.handler.host import Host
from upwell.runtime.telemetry import logs
from upwell.runtime.telemetry.secrets import SharedRedactor
from upwell.runtime.webhooks import refusals
from upwell.runtime.webhooks.context import Admission
from upwell.runtime.webhooks.reviews import (
    AdmissionRequest,
    FieldCause,
    admission_answer,
    admission_request,
    failure_status,
)
from upwell.status.cause import ObjectRef
from upwell.status.redaction import Redactor


@dataclass(slots=True)
class _Review:
    """What is known of one request. It is also the subject of the log lines that its handler causes."""

    ref: ObjectRef
    redactor: Redactor = field(default_factory=SharedRedactor)
    causes: list[FieldCause] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.ref.kind} {'/'.join(filter(None, (self.ref.namespace, self.ref.name)))}"


class Admitter:
    """Serves one validator or mutator."""

    def __init__(self, hook: AdmissionHook, host: Host, cache: Cache) -> None:
        self._hook = hook
        self._host = host
        self._cache = cache
        self._api = Api(cache, hook.rights, manager=hook.operator)
        self._api_version, _, self._kind = kind_name(hook.kind).rpartition("/")
        self._is_secret = kind_name(hook.kind) == "v1/Secret"
        self._decode = msgspec.json.Decoder(dict[str, Any] if isinstance(hook.kind, str) else hook.kind).decode

    async def answer(self, body: bytes) -> bytes:
        """Return the answer to a review. Raises only for a body that is no review."""
        request = admission_request(body)
        if request.operation not in ("CREATE", "UPDATE"):
            return admission_answer(request.uid, allowed=True)
        namespace = request.namespace or None
        review = _Review(
            ObjectRef(api_version=self._api_version, kind=self._kind, namespace=namespace, name=request.name)
        )
        token = logs.current_subject.set(review)
        try:
            response = await self._response(request, review)
        finally:
            logs.current_subject.reset(token)
        if review.warnings:
            warnings = list(dict.fromkeys(review.warnings))[: refusals.MAX_CAUSES]
            response["warnings"] = [refusals.safe(warning, review.redactor) for warning in warnings]
        return admission_answer(request.uid, **response)

    async def _response(self, request: AdmissionRequest, review: _Review) -> dict[str, Any]:
        patch, limit = None, asyncio.timeout(self._hook.timeout)
        try:
            async with limit:
                patch = await self._call(request, review)
        except BaseException as error:  # Not even a handler's SystemExit may end the process.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if refusals.is_verdict(error):
                review.causes += refusals.causes_of(error)
            elif status := self._failed(error, review, timed_out=limit.expired()):
                return {"allowed": False, "status": status}
        if review.causes:
            return {"allowed": False, "status": refusals.invalid(review.ref, review.causes, review.redactor)}
        return {"allowed": True, "patchType": "JSONPatch", "patch": patch} if patch else {"allowed": True}

    def _failed(self, error: BaseException, review: _Review, *, timed_out: bool) -> dict[str, Any] | None:
        """Return the Status for a handler that has not come to a verdict, or None if a warning is enough."""
        hook = self._hook
        what = f"took more than {hook.timeout:g} s" if timed_out else f"failed: {refusals.described(error)}"
        message = refusals.safe(f"{hook.name} {what}", review.redactor)
        logs.error(review, message, error)
        if hook.fail_open or review.causes:
            review.warnings.append(message)
            return None
        return failure_status(504, "Timeout", message) if timed_out else failure_status(500, "InternalError", message)

    async def _call(self, request: AdmissionRequest, review: _Review) -> bytes | None:
        """Run the handler if the object is selected, and return a mutator's JSON patch."""
        hook = self._hook
        if self._is_secret:
            for raw in (request.object, request.old_object):
                review.redactor.add_secret(msgspec.json.decode(raw) or {})
        try:
            new = self._decode(request.object)
        except msgspec.ValidationError as error:
            # Mutators run before the schema is checked, and that check lists every mistake, where we know only one.
            if hook.action == "validate" or hook.is_foreign:
                review.causes.append(refusals.undecodable(error))
            return None
        # The API server also calls for an object that loses its labels.
        if hook.selection and not (hook.selection.has_labels(_labels(new)) and hook.selection.accepts(new)):
            return None
        ctx = Admission(request, self._host, self._api, self._cache, review.causes, review.warnings)
        before = to_wire(new) if hook.action == "mutate" and not isinstance(new, dict) else None
        result: object = await hook.handler(new, self._old(request), ctx)  # type: ignore[func-returns-value]
        if result is not None:
            raise TypeError("a webhook returns nothing; change `new` in place, and refuse with ctx.refuse")
        if hook.action == "validate":
            return None
        sent, after = msgspec.json.decode(request.object), to_wire(new)
        # A class leaves out the fields that it does not know, and fills in defaults. Neither is the handler's doing.
        patch = json_patch(sent, after if before is None else carry_over(before, after, sent))
        return encode_json(patch) if patch else None

    def _old(self, request: AdmissionRequest) -> Any:
        try:
            return self._decode(request.old_object) if request.operation == "UPDATE" else None
        except msgspec.ValidationError:
            return None  # Otherwise the edit that fixes it would be refused.


def _labels(obj: Any) -> Any:
    return obj.get("metadata", {}).get("labels") if isinstance(obj, dict) else obj.metadata.labels
