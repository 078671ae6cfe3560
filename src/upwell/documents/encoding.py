"""From bytes to text, whichever program saved them."""

import codecs

from upwell.documents.limits import DocumentError

# UTF-32 comes first, as its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SAMPLE_BYTES = 1024


def encoding_of(data: bytes) -> str:
    """Return the encoding that a byte order mark names, or else the one that puts zero bytes where `data` has them."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    sample = data[:_SAMPLE_BYTES]
    zeros = tuple(2 * (column := sample[offset::4]).count(0) > len(column) for offset in range(4))
    return {
        (False, True, True, True): "utf-32-le",
        (True, True, True, False): "utf-32-be",
        (False, True, False, True): "utf-16-le",
        (True, False, True, False): "utf-16-be",
    }.get((zeros[0], zeros[1], zeros[2], zeros[3]), "utf-8")


def decode(data: bytes, *, source: str) -> str:
    """Return `data` as text with plain line ends. Bytes that are not Unicode are an error: a guess may misread."""
    encoding = encoding_of(data)
    try:
        return plain_lines(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = plain_lines(data[: error.start].decode(encoding)).count("\n") + 1
        problem = f"byte 0x{data[error.start]:02x} is not valid {encoding.upper()}: save the file as UTF-8"
        raise DocumentError(source, line, problem) from None


def plain_lines(text: str) -> str:
    """Return `text` with `\\n` for every line end, and without byte order marks, which `cat` leaves in the middle."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
