"""Keeping secrets out of messages (guarantee 7)."""

import base64
import binascii
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from upwell.status.cause import Cause

MARK = "[secret]"
MIN_SECRET_BYTES = 6  # Shorter values, such as "true" or a port, would blank out ordinary words.

_VALUES_KEPT = 256

# In each pattern the one group is what to hide.
_CREDENTIALS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://(?!git@)([^/\s\"]+)@(?!sha256:)",
        r"://([^/\s:@\"]{0,256}:(?!\d+/)[^\s@\"]{1,256})@(?!sha256:)",  # a password with a slash in it
        r"[?&;](?:[\w-]{0,32}(?:token|secret|password|signature|credential)|api[_-]?key|key|sig|pwd)=([^&\s\"']+)",
        r"\b(?:password|passwd)=([^&;\s\"']+)",
        r"""\bauthorization["']?\s?[:=]\s?b?["'\[]{0,2}(?:bearer|basic|token|digest|negotiate)\s([^\s"',\]]+)""",
        r"""\bauthorization["']?\s?[:=]\s?b?["'\[]{0,2}([\w+/=.~-]{16,})""",
        r"""\b(?:x-[a-z-]{0,32}(?:key|token)|api-key|private-token)["']?\s?:\s?b?["'\[]{0,2}(?!secret\])([^\s"',\]]+)""",
        r"""\bcookie["']?\s?:\s?b?["'\[]{0,2}([\w.-]{1,256}=[^\r\n"'\]]+)""",
        r"\bbearer\s([\w+/=.~-]{16,})",
    )
)


class Redactor:
    """Replaces known secret values, and credentials in URLs and headers, with `[secret]`.

    Example:
        >>> redactor = Redactor()
        >>> redactor.add("hunter2")
        >>> redactor.text("hunter2 is refused by https://me:pw@example.com")
        '[secret] is refused by https://[secret]@example.com'
    """

    __slots__ = ("__weakref__", "_older", "_spellings")

    def __init__(self) -> None:
        # Worked out on first use: most values never meet a text that is long enough to hold them.
        self._spellings: dict[bytes, frozenset[str] | None] = {}
        self._older: dict[bytes, frozenset[str] | None] | None = None

    def add(self, value: str | bytes) -> None:
        """Hide `value` from now on: as it is, and base64-, URL- or JSON-escaped."""
        data = value.encode(errors="replace") if isinstance(value, str) else bytes(value)
        if data.strip():
            self._spellings.setdefault(data, self._older.pop(data, None) if self._older else None)

    def add_secret(self, secret: Mapping[str, Any]) -> None:
        """Hide every value of 6 bytes or more in a Secret."""
        values = [_decoded(value) for value in (secret.get("data") or {}).values()]
        values += [str(value).encode(errors="replace") for value in (secret.get("stringData") or {}).values()]
        for value in values:
            if len(value) >= MIN_SECRET_BYTES:
                self.add(value)

    def text(self, text: str) -> str:
        """Return `text` with its secrets hidden. Redact first and cut afterwards: half a secret is not recognised."""
        spans = [match.span(1) for pattern in _CREDENTIALS for match in pattern.finditer(text)]
        spans += [span for spelling in self._spellings_within(len(text)) for span in _occurrences(spelling, text)]
        return hidden(text, spans)

    def tree(self, failure: Cause) -> Cause:
        """Return `failure` with every message redacted."""
        redacted: dict[int, Cause] = {}
        for node in reversed(list(failure.walk())):
            causes = tuple(redacted[id(cause)] for cause in node.causes)
            redacted[id(node)] = replace(node, message=self.text(node.message), causes=causes)
        return redacted[id(failure)]

    def _spellings_within(self, length: int) -> Iterator[str]:
        for known in (self._older or {}, self._spellings):
            for value, spellings in list(known.items()):  # A blocking call's thread may add to it.
                if len(value.strip()) > 4 * length:
                    continue
                if spellings is None:
                    spellings = known[value] = spellings_of(value)
                yield from spellings


def is_secret(obj: Mapping[str, Any]) -> bool:
    """Whether `obj` is a Secret."""
    return obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1"


def hidden(text: str, spans: list[tuple[int, int]]) -> str:
    """Return `text` with the mark in place of each of `spans`."""
    if not spans:
        return text
    # Earlier marks count as spans, so that redacting twice changes nothing. Overlapping secrets go as one.
    pieces, position = [], 0
    for start, end in sorted([*spans, *_occurrences(MARK, text)]):
        if start >= position:
            pieces += [text[position:start], MARK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def spellings_of(value: bytes) -> frozenset[str]:
    """Return the forms in which `value` may appear in a text."""
    return frozenset(filter(None, _spell(value)))


def values_of(redactor: Redactor) -> list[bytes]:
    """Return every value that `redactor` hides."""
    return [*(redactor._older or ()), *redactor._spellings]


def forget_old_values(redactor: Redactor) -> None:
    """Bound a redactor that is given new tokens for ever. It keeps the latest 256, and all since the last call."""
    if len(redactor._spellings) >= _VALUES_KEPT:
        redactor._older, redactor._spellings = redactor._spellings, {}


def _decoded(value: object) -> bytes:
    try:
        return base64.b64decode(str(value))
    except (binascii.Error, ValueError):
        return str(value).encode(errors="replace")


def _spell(value: bytes) -> Iterator[str]:
    # `echo password | base64` leaves a newline that the programs which use the value strip.
    for data in {value, value.strip()} if len(value.strip()) >= MIN_SECRET_BYTES else {value}:
        text = data.decode(errors="replace")
        escaped = json.dumps(text, ensure_ascii=False)[1:-1]
        yield from (text, repr(text)[1:-1], repr(data)[2:-1], quote(data), quote(data, safe=""), quote_plus(data))
        yield from (escaped, json.dumps(text)[1:-1], re.sub("[<>&]", lambda m: f"\\u{ord(m[0]):04x}", escaped))
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            whole = encode(data).decode()
            yield from (whole, whole.rstrip("="))
            if len(data) >= MIN_SECRET_BYTES:
                # Inside a longer encoded text, such as `user:password`, it can start at any of three offsets.
                for offset in range(3):
                    yield encode(bytes(offset) + data).decode()[(0, 2, 3)[offset] : (offset + len(data)) * 4 // 3]


def _occurrences(needle: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(needle)
    while start >= 0:
        yield start, start + len(needle)
        start = text.find(needle, start + len(needle))
