"""What a failed request raises."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec

from upwell.documents.encoding import to_text
from upwell.status.raised import Failure
from upwell.status.text import clip, printable_line

# The reasons that Kubernetes gives these codes, where HTTP's phrase differs.
_REASONS = {413: "RequestEntityTooLarge", 422: "Invalid", 500: "InternalError", 504: "Timeout"}
# An apply with an unknown field or a malformed value gets a 500, though it is no fault of the server.
_UNREADABLE_APPLY = re.compile(
    "failed to create typed patch object|failed to convert new object .*: unable to convert unstructured object"
)
# A patch with an unknown field is refused with the whole patched object, before the field's name.
_PATCHED_OBJECT, _STRICT = ' "" is invalid: patch: Invalid value: ', "strict decoding error: "


class ApiError(Failure):
    """A request that the API server refused or, with `code` 0, did not answer.

    `reason`, `message` and `details` are those of the server's Status. With no answer, `reason` is `ConnectionFailed`,
    `Timeout` or `CredentialsFailed`. `str()` adds the fix to a refusal by RBAC, where the server names only the cause.
    """

    def __init__(self, code: int, reason: str, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(reason, message)
        self.args = (code, reason, message)
        self.code = code
        self.details = dict(details or {})

    def __str__(self) -> str:
        if self.code == 403 and " cannot " in self.message and " in API group " in self.message:
            return f"{self.message}; grant that with a Role or ClusterRole and a binding, or use another --context"
        return self.message


class KindNotServed(ApiError):
    """The API server has no such kind, or not in that version."""

    def __init__(self, message: str) -> None:
        super().__init__(404, "KindNotServed", message)
        self.args = (message,)


class _Status(msgspec.Struct):
    kind: str
    code: int = 0
    reason: str = ""
    message: str = ""
    details: dict[str, Any] | None = None


def error_from(body: bytes, *, code: int) -> ApiError:
    """Return the error in an answer's `body`: a Status or, from flow control and from proxies, any text."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        status = _Status(kind="")
    if status.kind != "Status":
        status = _Status(kind="Status", message=one_line(body))
    code = status.code or code
    if code == 500 and _UNREADABLE_APPLY.match(status.message):
        status.reason = "Invalid"
    if code == 422 and status.message.startswith(_PATCHED_OBJECT) and _STRICT in status.message:
        status.message = f"the patch is invalid: {_STRICT}{status.message.rpartition(_STRICT)[2]}"
    return ApiError(code, status.reason or _reason_for(code), status.message or f"HTTP {code}", status.details)


def unreadable(server: str, problem: Exception) -> ApiError:
    """Return the error for a successful answer that is not what an API server sends, such as a login page."""
    message = f"the answer from {server} is not the Kubernetes API's ({problem}); check the server's address"
    return ApiError(0, "ConnectionFailed", message)


def one_line(output: bytes) -> str:
    """Return another program's `output` as one short line of printable text."""
    return printable_line(clip(to_text(output), max_bytes=600))


def _reason_for(code: int) -> str:
    phrases = (status.phrase for status in HTTPStatus if status == code)
    return _REASONS.get(code) or "".join(filter(str.isalnum, next(phrases, f"Http{code}")))
