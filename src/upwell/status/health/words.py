"""What a controller's words mean. They are matched by stem, so `Unavailable` and `NotReady` are never good."""

import re
from functools import lru_cache

BAD = """
    fail err invalid degraded unhealthy denied reject forbidden unauthori crash backoff timeout exceed abort stalled
    broken unrecoverable conflict unable cannot unsupported exception violation misconfig refused expired fatal lost
"""
BUSY = """
    progress pending creating updating upgrading reconciling provisioning initializing waiting starting installing
    deploying issuing scaling restarting processing deleting terminating stopping queued building applying configuring
    restoring migrating syncing preparing promoting finalizing expanding rolling
"""
GOOD = """
    ready healthy available succe complete running active bound established deployed synced valid ok green operational
    created done online provisioned applied reconciled installed accepted programmed finished
"""
PAUSE = "paus suspend hibernat"

_BAD, _BUSY, _GOOD, _PAUSE = (tuple(stems.split()) for stems in (BAD, BUSY, GOOD, PAUSE))
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ERROR = re.compile(r"\b(error|failed|cannot|unable to|could not|invalid|denied|forbidden|not found)\b", re.I)


def words(text: str) -> tuple[str, ...]:
    return _words(text[:200])


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(text))


def is_bad(text: str) -> bool:
    said = words(text)
    return said[:1] != ("no",) and (any(w.startswith(_BAD) for w in said) or "not found" in " ".join(said))


def is_busy(text: str) -> bool:
    return any(w.startswith(_BUSY) for w in words(text))


def is_good(text: str) -> bool:
    said = words(text)
    return any(w.startswith(_GOOD) for w in said) and not {"not", "no", "non"} & set(said)


def is_paused(text: str) -> bool:
    return any(w.startswith(_PAUSE) for w in words(text))


def reports_error(message: str) -> bool:
    return _ERROR.search(message) is not None
