"""From bytes to text, for files and program output whose encoding upwell does not choose."""

import json
from typing import Literal

from upwell.documents.limits import DocumentError


def to_text(data: bytes, errors: Literal["strict", "replace"] = "replace") -> str:
    """Return the text of UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data), errors)


def decode_text(data: bytes, *, source: str) -> str:
    r"""Return a file's content as text with `\n` line ends, as `load_documents` reads it.

    Args:
        data: UTF-8, UTF-16 or UTF-32, with or without a byte order mark.
        source: What errors call the file.

    Raises:
        DocumentError: If a byte is not valid. It names the line.

    Example:
        >>> decode_text("a: 1\r\n".encode("utf-16"), source="app.yaml")
        'a: 1\n'
    """
    try:
        return plain_lines(to_text(data, "strict"))
    except UnicodeDecodeError as error:
        line = plain_lines(to_text(error.object[: error.start])).count("\n") + 1
        problem = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}"
        raise DocumentError(source, line, f"{problem}: save the file as UTF-8") from None


def plain_lines(text: str) -> str:
    """Return `text` with `\\n` for every line end, and without byte order marks, which `cat` leaves in the middle."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
