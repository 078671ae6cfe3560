"""The list of releases that a cluster has been asked to run, newest first. Pure."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from upwell.operators.release.kinds import HistoryEntry, Mode, Release

MAX_ENTRIES = 100
_NEWEST_KEPT = 5


def mode_of(history: Sequence[HistoryEntry]) -> Mode:
    """Return how the newest release is to be applied."""
    if last_completed(history) is None:
        return "Initializing"
    return "Reconciling" if history[0].state == "Completed" else "Updating"


def last_completed(history: Sequence[HistoryEntry]) -> HistoryEntry | None:
    """Return the newest release that was fully applied."""
    return next((entry for entry in history if entry.state == "Completed"), None)


def begin(history: Sequence[HistoryEntry], release: Release, *, now: datetime, risks: str | None) -> list[HistoryEntry]:
    """Return `history` with a Partial entry for `release`, and with the one before it closed."""
    entry = HistoryEntry(
        state="Partial", version=release.version, image=release.image, started_time=now, accepted_risks=risks
    )
    closed = [replace(previous, completion_time=previous.completion_time or now) for previous in history[:1]]
    return _pruned([entry, *closed, *history[1:]])


def complete(history: Sequence[HistoryEntry], *, now: datetime) -> list[HistoryEntry]:
    """Return `history` with its newest entry Completed."""
    return [replace(history[0], state="Completed", completion_time=now), *history[1:]]


def _pruned(history: list[HistoryEntry]) -> list[HistoryEntry]:
    kept = last_completed(history)
    droppable = [index for index in range(_NEWEST_KEPT, len(history) - 1) if history[index] is not kept]
    droppable.sort(key=lambda index: (history[index].state != "Partial", -index))
    dropped = set(droppable[: max(len(history) - MAX_ENTRIES, 0)])
    return [entry for index, entry in enumerate(history) if index not in dropped]
