"""The API server's `Warning` headers: of a deprecated kind, an unknown field, a policy that only warns."""

import logging
import re
from collections.abc import Iterable

# The server sends a header for each warning until they come to 4,096 characters, which may all be in one.
MAX_HEADERS = 8192
MAX_HEADER_BYTES = 2**16

_REMEMBERED = 10_000
_WARNING = re.compile(r'(?:^|,)\s*299 \S+ "((?:[^"\\]|\\.)*)"')  # A proxy may join several headers with commas.
_ESCAPE = re.compile(r"\\(.)")

log = logging.getLogger(__name__)


class ServerWarnings:
    """Logs each warning of one client once."""

    def __init__(self) -> None:
        self._shown: dict[int, None] = {}

    def show(self, headers: Iterable[str]) -> None:
        """Log the new warnings among `headers`. Codes other than 299 are those of HTTP caches."""
        for header in headers:
            for text in _WARNING.findall(header):
                if hash(text) in self._shown:
                    continue
                if len(self._shown) == _REMEMBERED:
                    del self._shown[next(iter(self._shown))]
                self._shown[hash(text)] = None
                printable = (char if char.isprintable() else " " for char in _ESCAPE.sub(r"\1", text))
                log.warning("the API server warns: %s", "".join(printable))
