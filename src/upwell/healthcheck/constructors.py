"""Building a `Health` from an object's own words, which may be illegal as a reason or too long for a message."""

from upwell.healthcheck.verdict import Flag, Health, Verdict, flagged
from upwell.status.bounds import MAX_MESSAGE_BYTES
from upwell.status.cause import Cause
from upwell.status.text import clip, legal_reason

READY = Health("ready")
NO_STATUS = flagged(Health("progressing", "NoStatus", "no controller has written a status yet"), Flag.NO_STATUS)


def failing(reason: str, message: str, *, terminal: bool = False) -> Health:
    """Return the verdict `failing`, with a failure of one node."""
    said = verdict("failing", reason or "Failed", message)
    failure = Cause(reason=said.reason, message=said.message, terminal=terminal)
    return Health("failing", said.reason, said.message, failure)


def progressing(reason: str, message: str) -> Health:
    """Return the verdict `progressing`."""
    return verdict("progressing", reason or "Progressing", message)


def verdict(name: Verdict, reason: str, message: str) -> Health:
    """Return a verdict with no failure."""
    return Health(name, legal_reason(reason, default=name.title()), clip(message.strip(), max_bytes=MAX_MESSAGE_BYTES))


def joined(*parts: str) -> str:
    """Return the parts that are not empty, as one message."""
    return ": ".join(part.strip() for part in parts if part.strip())
