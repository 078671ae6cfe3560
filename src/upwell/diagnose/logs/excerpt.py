"""Choosing the lines of a log that tell. The last ones seldom do: they are a trace's frames, or a usage text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from upwell.diagnose.logs.records import Level, Record, read_records, reads_like_an_error
from upwell.diagnose.logs.traces import find_traces
from upwell.status.text import mask_volatile

MAX_LINES = 6

# What the kubelet, and `kubectl cluster-info dump`, write in place of a log.
_NO_LOG = re.compile(
    r"\s*+(?:unable to retrieve container logs for |Request log error: "
    r'|failed to (?:try resolving symlinks in path|open log file|tail \d+ lines of log file) "/var/log/pods/)'
)
# A large program takes many lines to stop, and has survived nothing by writing them.
_STOPPING = re.compile(
    r"shut(?:ting)? ?down|\b(?:stopp(?:ing|ed)|clos(?:ing|ed)|exiting|terminat|finished)", re.IGNORECASE
)
_USAGE = re.compile(r"usage\b", re.IGNORECASE)
_RECENT = 25  # An error with more entries than this after it was survived.
_LAST_LINES = 3
_MAX_ERRORS = 3


class _Entry(NamedTuple):
    """A line with those indented below it, or a whole trace."""

    level: Level
    telling: list[int]
    is_trace: bool = False


def telling_lines(log: str) -> list[str]:
    """Return at most `MAX_LINES` lines, in their order: the worst of the recent entries, or else the last ones."""
    records = [] if _NO_LOG.match(log) else read_records(log)
    distinct = _distinct(_entries(records)[-10 * _RECENT :], records)
    entries = [each for each in distinct if not _tells_of_stopping(each, records)][-_RECENT:]
    worst = max((entry.level for entry in entries), default=Level.INFO)
    chosen = _around_worst(entries, worst, records) if worst >= Level.WORDED else distinct[::-1][:_LAST_LINES]
    indexes = [index for entry in chosen for index in entry.telling][:MAX_LINES]
    return [records[index].text.strip().replace("\t", " ") for index in sorted(indexes)]


def _tells_of_stopping(entry: _Entry, records: Sequence[Record]) -> bool:
    return entry.level == Level.INFO and _STOPPING.search(records[entry.telling[0]].text) is not None


def _entries(records: Sequence[Record]) -> list[_Entry]:
    traces = {trace.start: trace for trace in find_traces(records)}
    entries: list[_Entry] = []
    index, in_usage = 0, False
    while index < len(records):
        if trace := traces.get(index):
            entries += [_Entry(Level.FATAL, trace.telling, is_trace=True)] if trace.telling else []
            index = trace.end
            continue
        record = records[index]
        if not any(map(str.isalnum, record.text)):
            pass  # A rule or a bracket.
        elif in_usage and record.level < Level.ERROR and (record.is_indented or record.text.endswith(":")):
            pass  # A flag, or the heading of some.
        elif not (record.is_indented and entries and record.level < Level.ERROR):
            entries.append(_Entry(record.level, [index]))
            in_usage = bool(_USAGE.match(record.text)) or (in_usage and record.level in (Level.PLAIN, Level.WORDED))
        elif records[entries[-1].telling[0]].text == "Caused by:":  # Rust's chain of errors, the innermost last.
            entries[-1].telling[1:] = [index]
        elif entries[-1].level >= Level.WORDED and not entries[-1].is_trace and len(entries[-1].telling) < _LAST_LINES:
            entries[-1].telling.append(index)
        index += 1
    return entries


def _distinct(entries: list[_Entry], records: Sequence[Record]) -> list[_Entry]:
    """Drop an entry that a later one repeats, as a loop of retries does."""
    latest = {tuple(mask_volatile(records[index].text[:500]) for index in each.telling): each for each in entries}
    return sorted(latest.values(), key=lambda each: each.telling[0])


def _around_worst(entries: list[_Entry], worst: Level, records: Sequence[Record]) -> list[_Entry]:
    """Return the latest of the worst entries, and then what explains it, most important first."""
    at = max(index for index, entry in enumerate(entries) if entry.level == worst)
    # "Aborting" and "see the errors above" follow the error that has the facts.
    errors = [index for index, entry in enumerate(entries) if entry.level >= min(worst, Level.ERROR) and index != at]
    # Each layer that gives up logs an error of its own, so in an unbroken run of them the first is the cause.
    first = next((index for index in range(at, 0, -1) if entries[index - 1].level < min(worst, Level.ERROR)), 0)
    before = [
        index
        for index in range(max(first - 2, 0), first)
        if reads_like_an_error(records[entries[index].telling[0]].text) and not entries[first].is_trace
    ]
    # An error that is a heading, or ends in a colon, goes on in lines that name no level.
    after = []
    for index in range(at + 1, min(at + 1 + _LAST_LINES, len(entries))):
        if entries[at].is_trace or entries[index].level not in (Level.PLAIN, Level.WORDED):
            break
        after.append(index)
    # After routine lines, one in no logger's format is what the program printed as it died.
    is_last_word = [each.level for each in entries[-2:]] == [Level.INFO, Level.PLAIN]
    last = [len(entries) - 1] if is_last_word or entries[-1].level >= Level.WARNING else []
    ranked = [at, first, *errors[::-1][: _MAX_ERRORS - 1], *before[::-1], *last, *after]
    return [entries[index] for index in dict.fromkeys(ranked)]
