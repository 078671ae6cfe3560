"""The secrets of every object in the process, for log lines that do not say whose work caused them (guarantee 7).

A thread pool, a library's own task and the garbage collector all log outside the handler's context.
"""

import re
import threading
import weakref

from upwell.status.redaction import MIN_SECRET_BYTES, Redactor, hidden, spellings_of, values_of

_SPARE_VALUES = 4096
_PREFIX = 5


class SharedRedactor(Redactor):
    """One object's redactor, whose values are also hidden in every log line of the process."""

    __slots__ = ()

    def add(self, value: str | bytes) -> None:
        super().add(value)
        KNOWN.add(value.encode(errors="replace") if isinstance(value, str) else bytes(value), self)


class KnownSecrets:
    """Indexed by their first characters, so that a line costs no more for ten thousand secrets than for one."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Reentrant, as the garbage collector can log at any point.
        self._redactors: weakref.WeakSet[Redactor] = weakref.WeakSet()
        self._values: set[bytes] = set()
        self._unindexed: list[bytes] = []
        self._by_prefix: dict[str, list[str]] = {}
        self._limit = _SPARE_VALUES

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, value: bytes, redactor: Redactor) -> None:
        """Hide `value` at least for as long as `redactor` does. A short one would blank out ordinary words."""
        with self._lock:
            self._redactors.add(redactor)
            if value not in self._values and len(value.strip()) >= MIN_SECRET_BYTES:
                self._values.add(value)
                self._unindexed.append(value)
                if len(self._values) > self._limit:
                    self._forget_unused()

    def text(self, text: str) -> str:
        """Return `text` with every known secret hidden."""
        with self._lock:
            while self._unindexed:  # Only now, as most attempts log nothing.
                for spelling in spellings_of(self._unindexed.pop()):
                    # Six bytes can be fewer characters. Those few spellings are all looked for.
                    self._by_prefix.setdefault(spelling[:_PREFIX] if spelling[_PREFIX - 1 :] else "", []).append(
                        spelling
                    )
            by_prefix = self._by_prefix
        spans = [
            (start, start + len(spelling))
            for start in range(len(text))
            for spelling in by_prefix.get(text[start : start + _PREFIX], ())
            if text.startswith(spelling, start)
        ]
        for spelling in by_prefix.get("", ()):
            spans += [match.span() for match in re.finditer(re.escape(spelling), text)]
        return hidden(text, spans)

    def clear(self) -> None:
        """Forget every value."""
        with self._lock:
            self._values, self._unindexed, self._by_prefix = set(), [], {}

    def _forget_unused(self) -> None:
        self._values &= {value for redactor in self._redactors for value in values_of(redactor)}
        self._unindexed, self._by_prefix = list(self._values), {}
        self._limit = 2 * len(self._values) + _SPARE_VALUES


KNOWN = KnownSecrets()
