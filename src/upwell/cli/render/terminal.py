"""Writing a cluster's text where a terminal may read it: nothing in it is ever acted on."""

import json
import os
from collections.abc import Iterable
from typing import IO, Any, Literal

import click
from rich.console import Console
from rich.text import Text

from upwell.healthcheck.verdict import Verdict

STYLES: dict[Verdict, str] = {
    "ready": "green",
    "progressing": "yellow",
    "failing": "red",
    "suspended": "blue",
    "terminating": "magenta",
    "unknown": "cyan",
}

_MAX_PROSE_WIDTH = 120
_MIN_WRAP_WIDTH = 20
_ASCII = str.maketrans({"│": "|", "├": "|", "└": "`", "─": "-", "✓": "+", "✗": "x", "●": "*", "…": "..."})


def make_console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup. It has colour only on a terminal, and not under `NO_COLOR`."""
    # Rich would keep bold and dim under NO_COLOR, and people who set it expect no styling at all.
    colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, color_system=colours)


def plain_console(file: IO[str]) -> Console:
    """Return a console that neither colours nor wraps, whatever the environment asks for."""
    return Console(file=file, force_terminal=False, color_system=None)


def shown(text: str) -> str:
    """Return `text` on one line, with escapes, direction controls and all else that does not print spelled out."""
    if text.isprintable():
        return text
    spaced = " ".join(
        part.strip() for part in text.replace("\t", " ").replace("\r\n", "\n").split("\n") if part.strip()
    )
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in spaced)


def line(*parts: str | tuple[str, str]) -> Text:
    """Return one line from plain parts and `(text, style)` pairs, each made safe to show."""
    return Text.assemble(*(shown(part) if isinstance(part, str) else (shown(part[0]), part[1]) for part in parts))


def wrapped(console: Console, text: Text, *, prefix: Text | None = None) -> list[Text]:
    """Return `text` with `prefix` on each line. Only on a terminal is it wrapped: a log is for `grep`."""
    prefix = prefix or Text()
    if not console.is_terminal:
        return [Text.assemble(prefix, text)]
    width = max(min(console.width, _MAX_PROSE_WIDTH) - prefix.cell_len, _MIN_WRAP_WIDTH)
    pieces = [Text.assemble(prefix, piece) for piece in text.wrap(console, width)]
    for piece in pieces:
        piece.rstrip()
    return pieces


def cut(console: Console, text: Text) -> Text:
    """Return `text`, on a terminal cut to its width."""
    if console.is_terminal:
        text.truncate(console.width, overflow="ellipsis")
    return text


def write(console: Console, lines: Iterable[Text]) -> None:
    """Print `lines` as they are, so that a long command can still be copied."""
    lines = list(lines)
    if not console.encoding.startswith("utf"):
        plain = (each.plain.translate(_ASCII).encode(console.encoding, "backslashreplace") for each in lines)
        lines = [Text(each.decode(console.encoding)) for each in plain]
    if console.is_terminal:
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:
        console.file.write("".join(f"{each.plain}\n" for each in lines))
        console.file.flush()


def write_json(document: dict[str, Any]) -> None:
    """Print one JSON document. It is all printable ASCII, so it too is safe on a terminal."""
    click.echo(json.dumps(document, indent=2).replace("\x7f", "\\u007f"))
