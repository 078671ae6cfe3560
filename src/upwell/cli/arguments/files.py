"""Reading a file that is named on the command line."""

import sys
from pathlib import Path

from upwell.documents import MAX_BYTES
from upwell.errors import SetupError


def read_file(path: str) -> tuple[bytes, str]:
    """Return the content of `path`, or of standard input for "-", and what messages call it."""
    source = "standard input" if path == "-" else path
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"cannot read {source}: {error.strerror or error}") from None
    return data, source
