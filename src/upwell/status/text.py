"""Making any text fit where Kubernetes stores it."""

import re

ELLIPSIS = " … "
MAX_REASON_LENGTH = 128  # An Event's limit, the tightest place that a reason goes.

_LEGAL_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
_WORD = re.compile(r"[A-Za-z0-9]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_VOLATILE = re.compile(
    r"""
      \b\d{4}[-/]\d\d[-/]\d\d[T\ ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|\ ?[+-]\d\d:?\d\d)?  # a timestamp
    | \b\d\d:\d\d:\d\d([.,]\d+)?                                                    # a time of day
    | \b1\d{9}(\d{3}|\d{6}|\d{9}|\.\d+)?\b                                          # Unix time
    | (?<![\w.-])(\d{1,9}(\.\d{1,9})?\ ?(ns|µs|us|ms|s|seconds?|minutes?)|(\d{1,9}[hm]){1,2}\d{1,2}(\.\d{1,9})?[ms])\b
    | \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                                 # a UUID
    | \b(req(uest)?|trace|correlation|host)[-_\ ]?id\b["']?[:=\ ]{1,3}["']?[\w+/=.-]+
    | \b(req(uest)?\ [0-9a-f]{8,}|req[-_](?=[a-z]*\d)[a-z0-9]{6,})\b
    | \b0x[0-9a-f]{6,}\b                                                            # an address in a repr
    | :\d{4,5}(?=->)                                                                # Go's ephemeral port
    """,
    re.VERBOSE | re.IGNORECASE,
)


def well_formed(text: str) -> str:
    """Return `text` with lone surrogates replaced, so that it encodes as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clip(text: str, *, max_bytes: int) -> str:
    """Return `text` within `max_bytes` of UTF-8. What is cut comes out of the middle, between characters.

    Args:
        text: Any text. A lone surrogate is replaced.
        max_bytes: The limit, with the ellipsis.

    Example:
        >>> clip("cannot start: no such file", max_bytes=21)
        'cannot s … uch file'
    """
    # Bytes, because that is what Event notes and etcd count. Both ends, because a message ends in its root cause.
    text = well_formed(text)
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    room = max_bytes - len(ELLIPSIS.encode())
    if room < 2:
        return data[: max(max_bytes, 0)].decode(errors="ignore")
    tail = room // 2
    return data[: room - tail].decode(errors="ignore") + ELLIPSIS + data[-tail:].decode(errors="ignore")


def printable_line(text: str) -> str:
    """Return `text` with one space in place of each run of white space and control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def is_legal_reason(text: str) -> bool:
    """Whether a condition and an Event both accept `text` as a reason."""
    return len(text) <= MAX_REASON_LENGTH and _LEGAL_REASON.fullmatch(text) is not None


def legal_reason(text: str, *, default: str = "Failed") -> str:
    """Return `text` as a legal reason: `not found` becomes `NotFound`."""
    if is_legal_reason(text):
        return text
    joined = "".join(word[0].upper() + word[1:] for word in _WORD.findall(text[: 4 * MAX_REASON_LENGTH]))
    return (joined if joined[:1].isalpha() else default + joined)[:MAX_REASON_LENGTH]


def mask_volatile(text: str) -> str:
    """Return `text` without the times and request ids that differ between two reports of one fault."""
    return _VOLATILE.sub("*", text)
