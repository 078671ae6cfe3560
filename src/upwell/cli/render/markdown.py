"""A diagnosis as Markdown, for a CI job's summary or a pull request. A cluster's text appears only as code."""

import io
import re
from collections.abc import Callable, Iterator

import click
from rich.console import Console

from upwell.cli.render.report import mark
from upwell.cli.render.terminal import plain_console, shown
from upwell.diagnose.diagnosis import Diagnosis
from upwell.status.text import clip

MAX_ROWS = 30

_CELL_BYTES = 200


def write_markdown(diagnosis: Diagnosis, print_report: Callable[[Console], None]) -> None:
    """Print a heading, a table of what is not ready if several objects were judged, and the text report."""
    print_report(plain_console(buffer := io.StringIO()))
    report = buffer.getvalue().rstrip("\n")
    fence = _backticks(report, at_least=3)
    # As bytes, since Markdown is UTF-8 whatever the locale.
    click.echo("\n".join([*_summary(diagnosis), "", f"{fence}text", report, fence, ""]).encode())


def _summary(worst: Diagnosis) -> Iterator[str]:
    if not worst.others:
        yield f"### {mark(worst.verdict)} {_code(str(worst.object))}: {worst.verdict}"
        return
    everything = [worst, *worst.others]
    ready = sum(each.verdict == "ready" for each in everything)
    yield f"### {mark(worst.verdict)} {ready:,} of {len(everything):,} objects are ready"
    if troubled := [each for each in everything if each.root_causes or each.hidden]:
        yield from ("", "| Verdict | Object | Namespace | Root cause | Reason |", "|---|---|---|---|---|")
        yield from map(_row, troubled[:MAX_ROWS])
    if len(troubled) > MAX_ROWS:
        yield from ("", f"There are {len(troubled) - MAX_ROWS:,} more.")


def _row(diagnosis: Diagnosis) -> str:
    cause = (diagnosis.root_causes or diagnosis.hidden)[0]
    texts = (str(diagnosis.object), diagnosis.object.namespace or "", str(cause.object), cause.reason)
    verdict = "warning" if diagnosis.verdict == "ready" else diagnosis.verdict
    # A table's row is split at each bar before anything else, even inside code.
    cells = (_code(text.replace("|", "¦")) for text in texts)
    return f"| {' | '.join([verdict, *cells])} |"


def _code(text: str) -> str:
    text = clip(shown(text), max_bytes=_CELL_BYTES)
    ticks = _backticks(text, at_least=1)
    padding = " " * ("`" in text)
    return f"{ticks}{padding}{text}{padding}{ticks}" if text else ""


def _backticks(text: str, *, at_least: int) -> str:
    """Return a run that is longer than any in `text`, which therefore cannot close it."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
