"""The three actions of Go's templates that payloads use. Pure."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from upwell import DocumentError, clip

_ACTION = re.compile(r'\{\{(?:\s*+(?:\.(?P<field>\w++)|(?P<quoted>"(?:[^"\\\n]|\\.)*+"))\s*+\}\})?')


@dataclass(frozen=True, slots=True)
class Rendered:
    """A text, and the way back from its lines to those of its template."""

    text: str
    shifts: Sequence[tuple[int, int]] = ()
    """Pairs of a line of the text and the line of the template that it came from, wherever the two part."""

    def source_line(self, line: int) -> int:
        """Return the line of the template that `line` of the text came from."""
        index = bisect_right(self.shifts, line, key=lambda shift: shift[0])
        rendered, source = self.shifts[index - 1] if index else (1, 1)
        return source + line - rendered


def render(template: str, fields: Mapping[str, str], *, source: str) -> Rendered:
    """Replace each `{{ .Field }}` and `{{ "text" }}`, in one pass. Any other action raises `DocumentError`."""
    pieces: list[str] = []
    shifts: list[tuple[int, int]] = []
    position, line, rendered_line = 0, 1, 1
    for action in _ACTION.finditer(template):
        before = template[position : action.start()]
        line, rendered_line = line + before.count("\n"), rendered_line + before.count("\n")
        value = _value(action, fields)
        if value is None:
            written = clip(template[action.start() :].partition("\n")[0], max_bytes=60)
            known = ", ".join(f"{{{{ .{name} }}}}" for name in fields)
            raise DocumentError(source, line, f'cannot render {written}: use {known} or {{{{ "a quoted string" }}}}')
        for _ in range(value.count("\n")):
            rendered_line += 1
            shifts.append((rendered_line, line))
        if "\n" in action[0]:
            line += action[0].count("\n")
            shifts.append((rendered_line, line))
        pieces += [before, value]
        position = action.end()
    return Rendered("".join(pieces) + template[position:], shifts)


def _value(action: re.Match[str], fields: Mapping[str, str]) -> str | None:
    if not action["quoted"]:
        return fields.get(action["field"])
    try:
        return str(json.loads(action["quoted"], strict=False)).encode().decode()
    except ValueError:  # An escape that only Go has, or half a surrogate pair.
        return None
