"""Finding the documents in saved text, among prompts, prose, logs and tables.

Only lines at or left of a document's own margin are ever judged, so nothing inside an object is taken for noise.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Form = Literal["yaml", "json", "describe", "table", "logs"]

_KEY = r"""["']?(?!(?:warning|error):)[a-z][\w./-]*+["']?\ *+:(?:[ \t]|$)"""
_START = re.compile(
    rf"""^(?P<margin>[ \t]*+)(?:---\ ++)?(?:
        (?P<logs>====\ START\ logs)
      | (?P<describe>Name:\ ++\S++\ *+\n[ \t]*+(?:Namespace|Labels|Roles|Priority|StorageClass):)
      | (?P<table>(?:NAMESPACE|NAME|LAST\ SEEN)\ {{2,}}+[A-Z])
      | (?P<json>(?:\[\s{{0,200}}+){{0,3}}\{{\s*+["}}] | \[\[\[\[)
      | (?P<yaml>(?:-\s{{1,200}}+)?(?:[&!]\S*+\s{{1,200}}+)?(?:\[\s{{0,200}}+)?(?:\{{\s*+)?{_KEY} | -\ -\ -\ -)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_KEY_LINE = re.compile(_KEY, re.VERBOSE)
_BODY_LINE = re.compile(rf"{_KEY} | -(?:[ \t]|$) | [\]}}],?\ *+$ | <<:", re.VERBOSE)
_OBJECT_START = re.compile(r"""["']?apiVersion["']?: | \{\s*+(?:"|$) | \[\s*+(?:\{|$)""", re.VERBOSE)
_SEPARATOR = re.compile(r"(?:---|\.\.\.)(?:\s|$) | ``` | ~~~ | ====\ START | \$\  | PS\ .*> ", re.VERBOSE)
_PROMPT = re.compile(r"(?:^|[$#%>❯➜]).{0,80}?\b(?:kubectl|oc|k)(?:\.exe)?\ .*\b(?:get|describe|cluster-info)\b")  # noqa: RUF001
_NOISE = re.compile(r"(?i:warning|error):|[IWE]\d{4} \d\d:|Error from server|No resources found")
_CAPTION = re.compile(
    r"(?!(?:involvedObject|regarding|related|roleRef|items|metadata|spec|status):)"
    r"\w++: *+\n\s*+(?:apiVersion:|\{\s*+\")"
)
_SECOND_LINE = re.compile(r"apiVersion: \S++ *+\n([ \t]*+)(?:kind|items|metadata|data):")
_NAMES_ITSELF = ("apiVersion", "kind")


class Piece(NamedTuple):
    """A stretch of text in one form, moved to the left margin. `line` is where it starts."""

    form: Form
    text: str
    line: int


class _Line(NamedTuple):
    start: int
    end: int
    text: str


def find_pieces(text: str) -> Iterator[Piece]:
    """Yield the pieces of `text`, in order."""
    position, counted, line = 0, 0, 1
    while found := _START.search(text, position):
        form = found.lastgroup or ""
        start = found.start(form)
        if form == "yaml" and _CAPTION.match(text, start):
            position = found.end()
            continue
        line, counted = line + text.count("\n", counted, start), start
        if form == "logs":
            end = text.find("==== END logs", start)
            position = len(text) if end < 0 else end
            yield Piece("logs", text[start:position], line)
            continue
        # A paste often loses, or gains, the indentation of its first line.
        second = _SECOND_LINE.match(text, start)
        margin = second[1] if second else found["margin"]
        noise: list[_Line] = []
        lines = _outer_lines(text, start, margin, noise)
        if form == "yaml":
            position = _yaml_end(text, start, lines)
            yield Piece("yaml", _cut(text, start, position, margin, noise), line)
        elif form == "json":
            position = next((each.start for each in lines if _ends_json(each.text)), len(text))
            yield Piece("json", _cut(text, start, position, margin, noise), line)
        else:
            position = next((each.start for each in lines if _ends_report(each.text)), len(text))
            yield Piece("table" if form == "table" else "describe", text[start:position], line)


def _outer_lines(text: str, start: int, margin: str, noise: list[_Line]) -> Iterator[_Line]:
    """Yield the lines after the one at `start` that are not indented past `margin`; warnings go to `noise`."""
    for found in re.compile(rf"\n(?!{margin}[ \t])[ \t]*+(.+)").finditer(text, start):
        line = _Line(found.start() + 1, found.end(), found[1])
        if _NOISE.match(line.text):
            noise.append(line)
        else:
            yield line


def _yaml_end(text: str, start: int, lines: Iterator[_Line]) -> int:
    is_list = text.startswith("-", start)
    keys = [] if is_list else [_key_of(text[start : start + 200])]
    stray: _Line | None = None
    for line in lines:
        if line.text.startswith("#"):
            continue
        if not _BODY_LINE.match(line.text):
            if _separates(line.text) or _OBJECT_START.match(line.text):
                return (stray or line).start
            if stray is None and _starts_below(text, line):
                return line.start
            stray = stray or line
            continue
        if _KEY_LINE.match(line.text):
            key = _key_of(line.text)
            # `kubectl get >> file` puts nothing between two objects: the first key comes round again.
            if is_list or key == keys[0] or (key in _NAMES_ITSELF and key in keys):
                return (stray or line).start
            if key in _NAMES_ITSELF:
                keys.append(key)
        stray = None  # It is inside the document, which is broken: the parser will say so.
    return stray.start if stray else len(text)


def _starts_below(text: str, line: _Line) -> bool:
    """Whether `line` introduces an object that is indented below it."""
    below = text[line.end : line.end + 200].lstrip().partition("\n")[0]
    return _OBJECT_START.match(below) is not None


def _key_of(line: str) -> str:
    return line.partition(":")[0].strip("\"' ")


def _separates(line: str) -> bool:
    return bool(_SEPARATOR.match(line) or _PROMPT.search(line[:400]))


def _ends_json(line: str) -> bool:
    return not line.startswith(("{", "}", "]", '"')) and (_separates(line) or line.startswith(_NAMES_ITSELF))


def _ends_report(line: str) -> bool:
    return _separates(line) or line.startswith("kind:") or _OBJECT_START.match(line) is not None


def _cut(text: str, start: int, end: int, margin: str, noise: list[_Line]) -> str:
    parts = []
    for line in noise:
        if line.end <= end:
            parts.append(text[start : line.start])
            start = line.end
    kept = "".join([*parts, text[start:end]])
    return kept.replace(f"\n{margin}", "\n") if margin else kept
