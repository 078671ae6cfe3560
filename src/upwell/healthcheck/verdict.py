"""What can be said about one object."""

from dataclasses import dataclass
from typing import Literal

from upwell.status.cause import Cause

Verdict = Literal["ready", "progressing", "failing", "suspended", "terminating", "unknown"]


@dataclass(frozen=True, slots=True)
class Health:
    """The verdict on an object, and why."""

    verdict: Verdict
    reason: str = ""
    """Why it fails, or what it waits for; may be empty when it is ready."""
    message: str = ""
    failure: Cause | None = None
    """Set exactly when the verdict is `failing`."""
