"""Request bodies and selectors, in forms that the API server reads back unchanged."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from upwell.kube.errors import ApiError
from upwell.status.text import well_formed

JSON = "application/json"
APPLY_PATCH = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
STRICT = {"fieldValidation": "Strict"}

Selector = str | Mapping[str, str]

_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_LABEL_TEXT = re.compile(r"[A-Za-z0-9._/-]*")
_FIELD_SYNTAX = re.compile(r"[\\,=]")


def encode_json(value: object) -> bytes:
    """Return `value` as JSON, with lone surrogates replaced."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))


def encode_apply(obj: object) -> bytes:
    """Return `obj` as the body of a server-side apply, in which every Unicode character survives."""
    # The server parses this JSON as YAML, which refuses escaped surrogate pairs, and refuses or folds these few raw.
    data = encode_json(obj)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", data.decode()).encode()


def selector_params(labels: Selector | None, fields: Selector | None) -> dict[str, str]:
    """Return the query for two selectors. A string is selector syntax; a mapping's values are only ever values."""
    params = {}
    if labels:
        params["labelSelector"] = labels if isinstance(labels, str) else ",".join(map(_label, labels.items()))
    if fields:
        params["fieldSelector"] = fields if isinstance(fields, str) else ",".join(map(_field, fields.items()))
    return params


def _label(pair: tuple[str, str]) -> str:
    # Label selectors have no escapes.
    if not all(_LABEL_TEXT.fullmatch(part) for part in pair):
        message = f"{pair[0]!r}: {pair[1]!r} is not a valid label: use only letters, digits, '-', '_' and '.'"
        raise ApiError(400, "BadRequest", message)
    return "=".join(pair)


def _field(pair: tuple[str, str]) -> str:
    return "=".join(_FIELD_SYNTAX.sub(r"\\\g<0>", part) for part in pair)


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value
