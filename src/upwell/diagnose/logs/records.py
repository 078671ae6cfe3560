"""A log as records: each line's text and how severe it says it is, in plain, logfmt, klog and JSON logs."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

MAX_LINES = 10_000
_MAX_LINE_CHARS = 2000


class Level(IntEnum):
    """How strongly a line suggests that it is the cause of a failure."""

    INFO = 0
    """It says that it is routine."""
    PLAIN = 1
    """It names no level."""
    WARNING = 2
    WORDED = 3
    """It does not call itself an error, but reads like one."""
    ERROR = 4
    FATAL = 5


class Record(NamedTuple):
    text: str
    level: Level

    @property
    def is_indented(self) -> bool:
        return self.text[:1] in (" ", "\t")


_LEVELS = {
    name: level
    for level, names in {
        Level.INFO: "i d t trace debug dbg info inf information notice note log 10 20 30",
        Level.WARNING: "w warn warning wrn 40",
        Level.ERROR: "e err error eror severe fail 50",
        Level.FATAL: "f fatal ftl panic dpanic crit critical alert emerg emergency 60",
    }.items()
    for name in names.split()
}
_NAMES = "|".join(sorted((name for name in _LEVELS if len(name) > 2), key=len, reverse=True))
_LEVEL = re.compile(
    rf"""^(?P<klog>[IWEF])\d{{4}}\ \d\d:
      | \b(?:level|lvl|severity)="?(?P<logfmt>\w+)
      | (?<![\w./=-])(?P<capitals>{_NAMES.upper()})(?![\w./=-])
      | (?:^|[\[<|\t])\s?(?:\w+:)?(?P<framed>(?i:{_NAMES}))\s*[\]>|:\t]
    """,
    re.VERBOSE,
)
_ERROR_WORDS = re.compile(
    r"""(?i:\b(?:errors?(?![=/-])|fatal|fail(?:s|ed|ure)?|cannot|can't|could\ ?n[o']t|unable|denied|refused|forbidden
        |unauthori[sz]ed|invalid|illegal|unknown|unrecogni[sz]ed|unsupported|unexpected|undefined|unbound|missing
        |required|must|no\ such|no\ space|not\ (?:found|set|defined|permitted|allowed|specified)|does\ not\ exist
        |already\ (?:exists|in\ use)|timed\ out|deadline\ exceeded|out\ of\ memory|read-only|bad|killed|abort(?:ed|ing)
        |segmentation\ fault|no\ route|unreachable|i/o\ timeout|reset\ by\ peer|insufficient|not\ enough|too\ many
        |exhausted|(?:has|is)\ expired|corrupt(?:ed)?|mismatch|uncaught|terminate\ called)\b)
      | [a-z](?:Error|Exception)\b""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\x1b\[[0-?]*+[ -/]*+[@-~]")
# Before each line, and inside one that the container runtime stored in pieces.
_KUBELET_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(?:Z|[+-]\d\d:\d\d)(?: std(?:out|err) [FP])?(?: |$)")

_LEVEL_KEYS = ("level", "severity", "lvl", "levelname", "log.level", "loglevel", "@level", "@l", "s")
_MESSAGE_KEYS = ("msg", "message", "@message", "@m", "event")
_TRACE_KEYS = ("exception", "exc_info", "stack_trace", "error.stack_trace", "@x")
_NOISE_KEYS = re.compile(
    r"@?(?:t|ts|time|timestamp|asctime|version|pid|hostname|caller|source|stack|stacktrace|errorVerbose)"
)


def read_records(log: str) -> list[Record]:
    """Return the last `MAX_LINES` lines that are not blank. A JSON line becomes plain text, then its trace."""
    records = []
    for raw in log.rsplit("\n", MAX_LINES)[-MAX_LINES:]:
        line = _KUBELET_STAMP.sub("", raw) if _KUBELET_STAMP.match(raw) else raw
        # A progress bar draws over itself with carriage returns.
        line = _ESCAPE.sub("", line).rstrip().rpartition("\r")[2].lstrip("\0")
        if fields := _json_fields(line):
            records += _from_json(fields)
        elif line:
            records.append(_record(line))
    return records


def shortened(line: str, length: int) -> str:
    """Return about `length` characters of both ends, cut between words: half a secret would not be redacted later."""
    if len(line) <= length:
        return line
    return f"{line[: length // 2].rpartition(' ')[0]} … {line[-length // 2 :].partition(' ')[2]}"


def _record(text: str, stated: Level | None = None) -> Record:
    text = shortened(text, _MAX_LINE_CHARS)
    if stated is None:
        found = _LEVEL.search(text[:120])
        stated = _LEVELS.get(found[found.lastgroup or 0].lower(), Level.PLAIN) if found else Level.PLAIN
    worded = stated in (Level.PLAIN, Level.WARNING) and reads_like_an_error(text)
    return Record(text, Level.WORDED if worded else stated)


def reads_like_an_error(text: str) -> bool:
    """Whether `text` has one of the words that errors are written with."""
    return _ERROR_WORDS.search(text) is not None


def _json_fields(line: str) -> dict[str, Any] | None:
    if not (line.startswith("{") and line.endswith("}")) or line.count("{") + line.count("[") > 200:
        return None
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError):
        return None


def _from_json(fields: dict[str, Any]) -> list[Record]:
    def take(keys: tuple[str, ...]) -> str:
        key = next((key for key in fields if key.lower() in keys and isinstance(fields[key], str | int)), None)
        return "" if key is None else str(fields.pop(key))

    level, message, trace = take(_LEVEL_KEYS), take(_MESSAGE_KEYS), take(_TRACE_KEYS)
    if "\n " not in message and "\n\t" not in message:  # With no frames in it, its lines are one entry.
        message = message.replace("\n", "\n  ")
    first, *rest = f"{message}\n{trace}".strip().split("\n")
    # The error first, since the end of a long line is cut.
    keys = sorted((key for key in fields if not _NOISE_KEYS.fullmatch(key)), key=lambda key: not key.startswith("err"))
    pairs = (f"{key}={msgspec.json.encode(_without_noise(fields[key])).decode()}" for key in keys)
    text = " ".join(filter(None, [level.upper() if level.isalpha() else "", first, *pairs]))
    head = [_record(text, _LEVELS.get(level.lower()))] if text else []
    return head + [_record(line.rstrip()) for line in rest[-MAX_LINES:] if line.strip()]


def _without_noise(value: object) -> object:
    """An error that is logged as a map has its stack in it, which would crowd out its message."""
    if isinstance(value, dict):
        return {key: each for key, each in value.items() if not _NOISE_KEYS.fullmatch(key)}
    return value
