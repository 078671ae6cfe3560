"""Containers' logs in a dump: where each tool saves them, and their ends."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, NamedTuple

from upwell.documents.encoding import to_text

TAIL_BYTES = 2**20  # A Go program's dump of its goroutines can put nearly this much after the line that matters.

_CHUNK_BYTES = 2**20
_MAX_HELD_BYTES = 256 * 2**20
_USUAL_TAIL_BYTES = 128 * 2**10
_SHORT_TAIL_BYTES = 8 * 2**10
_LAYOUTS = tuple(
    re.compile(rf"(?:^|/){layout}$")
    for layout in (
        # A support bundle, must-gather, and `kubectl cluster-info dump --output-directory`.
        r"pods/logs/(?P<namespace>[^/]+)/(?P<pod>[^/]+)/(?P<container>[^/]+?)(?P<previous>-previous)?\.log",
        r"(?P<namespace>[^/]+)/pods/(?P<pod>[^/]+)/(?P<container>[^/]+)/(?P=container)/logs/"
        r"(?:current|(?P<previous>previous))(?:\.insecure)?\.log",
        r"(?P<namespace>[^/]+)/(?P<pod>[^/]+)/logs\.txt",
    )
)
_START = re.compile(rb"==== START logs for container (\S{1,253}) of pod ([^\s/]{1,253})/(\S{1,253}) ==== *\r?\n")
_END = b"==== END logs for container "
_LONGEST_MARKER = 1024


class LogKey(NamedTuple):
    """One run of one container. An empty `container` stands for a file that does not say whose it is."""

    namespace: str
    pod: str
    container: str
    previous: bool


Tails = Mapping[LogKey, bytes]


class SavedLogs:
    """The ends of a dump's logs. Those in a folder are read only when they are asked for."""

    def __init__(self) -> None:
        self._tails: dict[LogKey, bytes] = {}
        self._unread: dict[tuple[str, str], list[Callable[[], Tails]]] = {}
        self._held_bytes = 0

    def add(self, tails: Tails) -> None:
        """Keep `tails`: less of each, once they take much memory."""
        for key, tail in tails.items():
            if tail.strip():
                size = TAIL_BYTES if b"goroutine " in tail[-_USUAL_TAIL_BYTES:] else _USUAL_TAIL_BYTES
                self._tails[key] = kept = _end(tail, size if self._held_bytes < _MAX_HELD_BYTES else _SHORT_TAIL_BYTES)
                self._held_bytes += len(kept)

    def add_later(self, key: LogKey, read: Callable[[], Tails]) -> None:
        """Call `read` if a log of the pod in `key` is ever asked for."""
        self._unread.setdefault((key.namespace, key.pod), []).append(read)

    def get(self, key: LogKey) -> str | None:
        """Return the end of a log, if the dump holds it."""
        for read in self._unread.pop((key.namespace, key.pod), ()):
            self.add(read())
        tail = self._tails.get(key) or self._tails.get(key._replace(container=""))
        return to_text(tail) if tail else None


def log_at(path: str) -> LogKey | None:
    """Return whose log a dump keeps at `path`, if anyone's."""
    if path.endswith((".log", "logs.txt")):
        for layout in _LAYOUTS:
            if found := layout.search(path):
                parts = found.groupdict()
                return LogKey(parts["namespace"], parts["pod"], parts.get("container", ""), bool(parts.get("previous")))
    return None


def read_tails(stream: IO[bytes], key: LogKey) -> Tails:
    """Return the end of the log `key` or, where kubectl's markers divide the file, of each container's."""
    if key.container:
        tail = b""
        for chunk in _chunks(stream):
            tail = (tail + chunk)[-2 * TAIL_BYTES :]
        return {key: _end(tail, TAIL_BYTES)}
    sections, tail = {}, b""
    for chunk in _chunks(stream):
        text, position = tail + chunk, 0
        for start in _START.finditer(text, max(len(tail) - _LONGEST_MARKER, 0)):
            sections[key] = _section(text[position : start.start()])
            container, namespace, pod = map(to_text, start.groups())
            key, position = LogKey(namespace, pod, container, False), start.end()
        tail = text[position:][-2 * TAIL_BYTES :]
    return sections | {key: _section(tail)}


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK_BYTES), b"")


def _section(data: bytes) -> bytes:
    return _end(data.partition(_END)[0], TAIL_BYTES)


def _end(data: bytes, size: int) -> bytes:
    """Return at most `size` bytes. A line that is cut goes whole: half a secret would not be redacted."""
    if len(data) <= size:
        return data
    tail = data[-size:]
    return tail.partition(b"\n")[2].strip() or tail.partition(b" ")[2]
