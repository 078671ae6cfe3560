"""What the API server sends to a webhook, and what it takes for an answer."""

from typing import Annotated, Any, Literal

import msgspec

from upwell.kube.encoding import encode_json

ADMISSION = "admission.k8s.io/v1"
CONVERSION = "apiextensions.k8s.io/v1"

_NULL = msgspec.Raw(b"null")
_Uid = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]


class UserInfo(msgspec.Struct, frozen=True):
    """Who has made a request."""

    username: str = ""
    groups: tuple[str, ...] = ()


class AdmissionRequest(msgspec.Struct, rename="camel"):
    """The objects stay undecoded until it is known as what they are wanted."""

    uid: _Uid
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    object: msgspec.Raw
    old_object: msgspec.Raw = _NULL
    name: str = ""
    namespace: str = ""
    dry_run: bool = False
    user_info: UserInfo = UserInfo()


class ConversionRequest(msgspec.Struct):
    """One object, or all those of a list."""

    uid: _Uid
    objects: list[msgspec.Raw]
    api_version: str = msgspec.field(name="desiredAPIVersion")


class _AdmissionReview(msgspec.Struct):
    request: AdmissionRequest


class _ConversionReview(msgspec.Struct):
    request: ConversionRequest


class FieldCause(msgspec.Struct, frozen=True, kw_only=True):
    """One mistake, which kubectl prints as `* field: message`."""

    reason: str = "FieldValueInvalid"
    field: str
    message: str


_decode_admission = msgspec.json.Decoder(_AdmissionReview).decode
_decode_conversion = msgspec.json.Decoder(_ConversionReview).decode


def admission_request(body: bytes) -> AdmissionRequest:
    """Return the request in an AdmissionReview. Raises `msgspec.DecodeError` and `RecursionError`."""
    return _decode_admission(body).request


def conversion_request(body: bytes) -> ConversionRequest:
    """Return the request in a ConversionReview. Raises `msgspec.DecodeError` and `RecursionError`."""
    return _decode_conversion(body).request


def admission_answer(uid: str, **response: Any) -> bytes:
    """Return an AdmissionReview with this response."""
    return encode_json({"apiVersion": ADMISSION, "kind": "AdmissionReview", "response": {"uid": uid, **response}})


def conversion_answer(uid: str, **response: Any) -> bytes:
    """Return a ConversionReview with this response."""
    return encode_json({"apiVersion": CONVERSION, "kind": "ConversionReview", "response": {"uid": uid, **response}})


def failure_status(code: int, reason: str, message: str) -> dict[str, Any]:
    """Return a Status that tells of a failure."""
    identity = {"apiVersion": "v1", "kind": "Status"}
    return identity | {"status": "Failure", "code": code, "reason": reason, "message": message}
