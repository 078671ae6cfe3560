"""Wording why a request is not admitted, within bounds and with no secret in it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from upwell.kube import ApiError
from upwell.runtime.declare.rights import UNDECLARED_KIND
from upwell.runtime.telemetry.secrets import KNOWN
from upwell.runtime.webhooks.reviews import FieldCause, failure_status
from upwell.status.bounds import MAX_MESSAGE_BYTES
from upwell.status.capture import MULTIPLE_FAILURES, cause_of
from upwell.status.cause import ObjectRef
from upwell.status.raised import Failure
from upwell.status.redaction import Redactor
from upwell.status.text import clip, printable_line

MAX_CAUSES = 100

_LOCATED = re.compile(r"(.*) - at `\$\.?(.*)`", re.DOTALL)


def is_verdict(error: BaseException) -> bool:
    """Whether a handler raised `error` to refuse the object, and not because it could not judge it."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_verdict, error.exceptions))
    return isinstance(error, Failure) and not isinstance(error, ApiError) and error.reason != UNDECLARED_KIND


def causes_of(error: BaseException) -> Iterator[FieldCause]:
    """Yield each node of a failure tree that says something of its own. Its field is its step, or else its reason."""
    stack = [(cause_of(error), "")]
    while stack:
        node, step = stack.pop()
        step = node.step or step
        stack += [(cause, step) for cause in reversed(node.causes)]
        if not node.causes or not (node.reason == MULTIPLE_FAILURES or node.causes[0].message in node.message):
            message = f"{node.object}: {node.message}" if node.object else node.message
            yield FieldCause(field=step or node.reason, message=message)


def undecodable(error: msgspec.ValidationError) -> FieldCause:
    """Return the cause for an object that does not fit the handler's class."""
    located = _LOCATED.fullmatch(str(error))
    return FieldCause(field=located[2], message=located[1]) if located else FieldCause(field=".", message=str(error))


def invalid(ref: ObjectRef, causes: Sequence[FieldCause], redactor: Redactor) -> dict[str, Any]:
    """Return the Status of a refusal. kubectl prints only its causes, and most other clients only its message."""
    unique = list(dict.fromkeys(causes))
    shown = [
        FieldCause(field=safe(cause.field, redactor), message=safe(cause.message, redactor))
        for cause in unique[:MAX_CAUSES]
    ]
    if more := len(unique) - len(shown):
        shown.append(FieldCause(field="...", message=f"and {more} more"))
    listed = "; ".join(f"{cause.field}: {cause.message}" for cause in shown)
    details = {"group": ref.group, "kind": ref.kind, "name": ref.name, "causes": shown}
    return failure_status(422, "Invalid", f'{ref.kind} "{ref.name}" is invalid: {listed}') | {"details": details}


def described(error: BaseException) -> str:
    """Return an unexpected exception and its chain as one text, which is not redacted yet."""
    return "; ".join(f"{node.reason}: {node.message}" for node in cause_of(error).walk())


def safe(text: str, redactor: Redactor) -> str:
    """Return `text` redacted, short, and as one printable line: the API server drops a warning that is not."""
    text = redactor.text(text)
    text = clip(KNOWN.text(text) if KNOWN else text, max_bytes=MAX_MESSAGE_BYTES)
    return text if text.isprintable() else printable_line(text)
