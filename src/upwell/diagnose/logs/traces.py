"""Stack traces. Each language puts the line that tells in another place, and never at the end."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from upwell.diagnose.logs.records import Level, Record

_GO_PANIC = re.compile(r"panic: |fatal error: ")
_GO_FRAME = re.compile(r"goroutine \d+ |created by |runtime stack:|\[signal |(?=.*\)$)[\w./*()\[\]{}%@-]+\(|\.\.\.|\s")
_GO_HEADING = re.compile(r"goroutine \d+ |runtime stack:|\[signal ")
_GO_SOURCE = re.compile(r"\s++(?!.*/src/runtime/|runtime/)\S+\.go:\d+")
_PYTHON_START = re.compile(r".{0,200}Traceback \(most recent call last\):$")
_PYTHON_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_PYTHON_MEMBER = re.compile(r"\s++\| (?=[\w.]*[A-Z])[\w.]++(?:$|: (?!.* sub-exceptions?\)$))")
_AT_FRAME = re.compile(r"\s++at \S")
_AT_BODY = re.compile(r"\s|Caused by: |}$")
_EXCEPTION = re.compile(r"(?:Error|Exception|Throwable)\b")
_RUST_PANIC = re.compile(r"thread '.{0,200} panicked at ")
_INNER_CAUSE = re.compile(r"Caused by: |\s++\[(?:cause|errors)\]: ")
_INNER_EXCEPTION = " ---> "  # .NET lists these above the frames, the innermost last.
# Frames that follow the line that tells, as Ruby, PHP, a debugger, V8 and a Go logger write them.
_BARE_FRAME = re.compile(
    r"\s*+(?:(?:from )?\S+:\d+:in [`']|#\d+ ++(?:/|0x|\{main}|\[internal)|\d+: 0x[0-9a-f]+ |\S+\.go:\d+$)|Stack trace:$"
)
_GO_FUNCTION = re.compile(r"[\w./%-]+\.[\w.(*)\[\]]+$")
_MESSAGE_LINES = 3
_STATED_LEVELS = (Level.INFO, Level.WARNING, Level.ERROR)


class Trace(NamedTuple):
    """The records from `start` up to `end`, of which those at `telling` are worth showing."""

    start: int
    end: int
    telling: list[int]


def find_traces(records: Sequence[Record]) -> Iterator[Trace]:
    """Yield the traces, in order. They do not overlap."""
    index = floor = 0
    while index < len(records):
        text = records[index].text
        if _PYTHON_START.match(text):
            trace = _python(records, index)
        elif _GO_PANIC.match(text):
            trace = _go_panic(records, index)
        elif _GO_HEADING.match(text):  # What klog prints after a fatal line.
            trace = Trace(index, _goroutines_end(records, index), [])
        elif _RUST_PANIC.match(text):
            trace = Trace(index, end := min(index + 2, len(records)), [*range(index, end)])
        elif text.lower() == "stack backtrace:":
            trace = Trace(index, _indented_end(records, index), [])
        elif _is_bare_frame(records, index):
            trace = Trace(index, index + 1, [])
        elif _AT_FRAME.match(text):
            trace = _at_frames(records, index, floor)
        else:
            index += 1
            continue
        yield trace
        index = floor = trace.end


def _indented_end(records: Sequence[Record], heading: int) -> int:
    return next((index for index in range(heading + 1, len(records)) if not records[index].is_indented), len(records))


def _is_bare_frame(records: Sequence[Record], index: int) -> bool:
    text = records[index].text
    if _GO_FUNCTION.match(text):
        return index + 1 < len(records) and _BARE_FRAME.match(records[index + 1].text) is not None
    # Ruby puts the exception's message behind its first frame.
    return _BARE_FRAME.match(text) is not None and "': " not in text


def _goroutines_end(records: Sequence[Record], start: int) -> int:
    """Return where a run of Go's frames ends. A line in it may be torn, or be more of a panic's message."""
    end = index = start + 1
    while index < min(len(records), end + _MESSAGE_LINES) and records[index].level not in _STATED_LEVELS:
        index += 1
        if _GO_FRAME.match(records[index - 1].text):
            end = index
    return end


def _go_panic(records: Sequence[Record], start: int) -> Trace:
    """The first line tells, and the first frame outside the runtime says where."""
    end = _goroutines_end(records, start)
    where = next(([index] for index in range(start, end) if _GO_SOURCE.match(records[index].text)), [])
    message = takewhile(lambda index: index == start or not _GO_HEADING.match(records[index].text), range(start, end))
    return Trace(start, end, sorted({*islice(message, _MESSAGE_LINES), *where}))


def _python(records: Sequence[Record], start: int) -> Trace:
    """The last line tells. In a chain, so does the exception that began it, and in a group its members."""
    if "Exception Group Traceback" in records[start].text:
        end = _indented_end(records, start)
        members = (each for each in range(start + 1, end) if _PYTHON_MEMBER.match(records[each].text))
        return Trace(start, end, list(islice(members, _MESSAGE_LINES)))
    raised: list[int] = []
    index, end = start + 1, len(records)
    while index < len(records):
        if records[index].is_indented:
            index += 1
            continue
        raised.append(index)
        ahead = range(index + 1, min(index + 12, len(records)))
        link = next((each for each in ahead if records[each].text.startswith(_PYTHON_CHAIN)), None)
        if link is None:
            end = _message_end(records, index)
            break
        index = link + 2
    if not raised:  # A logger has indented all of it.
        inner = [each for each in range(start + 1, end) if _EXCEPTION.search(records[each].text)]
        return Trace(start, end, inner[-2:])
    first = raised[:1] if records[raised[0]].text != records[raised[-1]].text else []
    return Trace(start, end, [*first, *range(raised[-1], min(end, raised[-1] + _MESSAGE_LINES))])


def _message_end(records: Sequence[Record], first: int) -> int:
    """Return where an exception's message ends. Only at the end of a log are more lines surely part of it."""
    rest = records[first + 1 :]
    runs_on = len(rest) < 12 and all(each.level in (Level.PLAIN, Level.WORDED) for each in rest)
    return len(records) if runs_on and not any(_PYTHON_START.match(each.text) for each in rest) else first + 1


def _at_frames(records: Sequence[Record], first_frame: int, floor: int) -> Trace:
    """Java, JavaScript and .NET: the last `Caused by` tells, after the exception that heads the frames."""
    above = range(first_frame - 1, max(first_frame - 12, floor) - 1, -1)
    named = [index for index in above if _EXCEPTION.search(records[index].text[:300])]
    start = next((index for index in named if not records[index].is_indented), above[0] if above else first_frame)
    cause = next(
        (index for index in above if index > start and records[index].text.startswith(_INNER_EXCEPTION)), start
    )
    message_end = end = first_frame
    while end < len(records):
        if _INNER_CAUSE.match(records[end].text):
            ahead = range(end + 1, min(end + 12, len(records)))
            cause, message_end = end, next((each for each in ahead if _AT_FRAME.match(records[each].text)), end + 1)
            end = message_end
        elif _AT_BODY.match(records[end].text):
            end += 1
        else:
            break
    message = range(cause, min(message_end, cause + _MESSAGE_LINES))
    return Trace(start, end, sorted({start, *message}) if above or cause != start else [])
