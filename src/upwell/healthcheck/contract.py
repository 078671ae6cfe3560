"""Objects that keep upwell's contract: their status is read as it stands, and nothing is guessed."""

import msgspec

from upwell.healthcheck.constructors import READY, failing, progressing
from upwell.healthcheck.signals import signal
from upwell.healthcheck.verdict import Health
from upwell.objects.fields import Object, map_at, text_at, value_at
from upwell.status.cause import CONTRACT, Cause


def follows_contract(obj: Object) -> bool:
    """Whether the status of `obj` says that upwell wrote it."""
    return text_at(obj, "status", "contract") == CONTRACT


def judge_contract(obj: Object) -> Health:
    """Return the verdict that the status of `obj` states."""
    if stored := map_at(obj, "status", "failure"):
        # A tree that someone damaged still says that the object fails.
        return stored_failure(obj) or failing(
            text_at(stored, "reason"), text_at(stored, "message"), terminal=stored.get("terminal") is True
        )
    ready = signal(obj, "Ready")
    if ready.holds:
        return READY
    return ready.as_progress() if ready.raw else progressing("Reconciling", "no attempt has finished yet")


def stored_failure(obj: Object) -> Health | None:
    """Return `failing` with `status.failure` unchanged, if that has the contract's shape."""
    stored = value_at(obj, "status", "failure")
    if not isinstance(stored, dict):
        return None
    try:
        failure = msgspec.convert(stored, Cause)
    except (msgspec.ValidationError, RecursionError, UnicodeError):
        return None
    return Health("failing", failure.reason, failure.message, failure)
