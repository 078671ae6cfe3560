"""Showing a wait as it goes: a line for each change and, on a terminal, a live status below them."""

import math
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from upwell.cli.render.report import mark, print_diagnosis
from upwell.cli.render.terminal import STYLES, line, make_console, wrapped, write
from upwell.cli.render.wording import duration, without_echo
from upwell.diagnose.diagnosis import top_of
from upwell.diagnose.wait.loop import Progress, WaitOutcome, WaitResult
from upwell.healthcheck.verdict import Flag
from upwell.status.cause import ObjectRef

EXIT_CODES: dict[WaitOutcome, int] = {"reached": 0, "failed": 1, "timed-out": 3, "suspended": 3}

_MAX_LIVE_ROWS = 8


class ProgressDisplay:
    """An observer for `wait`, for the length of a `with` block. It writes to stderr unless given a console."""

    def __init__(self, *, timeout: float, console: Console | None = None) -> None:
        self._console = console or make_console(stderr=True)
        self._timeout = timeout
        self._began = time.monotonic()
        self._latest: dict[ObjectRef, Progress] = {}
        self._spinner = Spinner("dots" if self._console.encoding.startswith("utf") else "line")
        self._live = Live(console=self._console, get_renderable=self._status, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __call__(self, progress: Progress) -> None:
        self._began = time.monotonic() - progress.elapsed
        ref = progress.diagnosis.object
        # A copy, since another thread draws from it. A selector's own row goes once something matches.
        self._latest = {
            other: each
            for other, each in self._latest.items()
            if other.kind != ref.kind or Flag.NO_MATCH not in top_of(each.diagnosis).flags
        } | {ref: progress}
        self.say(progress.elapsed, _change(progress))

    def say(self, elapsed: float, text: Text) -> None:
        """Print one line of progress, with the time."""
        stamp = line((f"[{duration(elapsed):>5}] ", "dim"))
        first, *rest = wrapped(self._console, text, prefix=Text(" " * stamp.cell_len))
        write(self._console, [stamp + first[stamp.cell_len :], *rest])

    def _status(self) -> RenderableType:
        elapsed = time.monotonic() - self._began
        waiting = [each for each in self._latest.values() if each.diagnosis.verdict != "ready"]
        limit = f" of {duration(self._timeout)}" if math.isfinite(self._timeout) else ""
        done = f", {len(self._latest) - len(waiting)} of {len(self._latest)} done" if len(self._latest) > 1 else ""
        self._spinner.text = line(f"waiting, {duration(elapsed)}{limit}{done}")
        return Group(self._spinner, *(self._row(each, elapsed) for each in waiting[:_MAX_LIVE_ROWS]))

    def _row(self, progress: Progress, elapsed: float) -> Text:
        diagnosis, style = progress.diagnosis, STYLES[progress.diagnosis.verdict]
        reason = diagnosis.root_causes[0].reason if diagnosis.root_causes else diagnosis.verdict
        row = line("  ", (mark(diagnosis.verdict), style), f" {diagnosis.object}  ", (reason, style))
        if progress.error:
            row += line((", reconnecting", "dim"))
        elif diagnosis.verdict == "failing" and progress.due is not None and progress.due < self._timeout:
            row += line((f", giving up in {duration(max(progress.due - elapsed, 0))}", "dim"))
        row.no_wrap, row.overflow = True, "ellipsis"
        return row


def print_result(
    result: WaitResult, console: Console | None = None, *, flags: Sequence[str] = (), condition: str = ""
) -> None:
    """Print what `why` would, and then how the wait ended. `condition` is the one that was waited for, if any."""
    console = console or make_console()
    if console.is_terminal:
        console.line()  # The lines of progress are just above.
    if condition and result.outcome == "reached":
        everything = (result.diagnosis, *result.diagnosis.others)
        write(console, [line((str(each.object), "bold"), f" has the condition {condition}.") for each in everything])
        return
    print_diagnosis(result.diagnosis, console, flags=flags)
    if result.outcome != "reached":
        write(console, [Text(), *wrapped(console, _ending(result, condition))])


def _ending(result: WaitResult, condition: str) -> Text:
    after = duration(result.elapsed)
    if result.outcome == "timed-out":
        stale = f" The above may be out of date: {result.error}" if result.error else ""
        return line(
            (f"Timed out after {after}{f', waiting for the condition {condition}' * bool(condition)}.", "bold yellow"),
            stale,
        )
    if result.outcome == "suspended":
        return line((f"Stopped after {after}:", "bold blue"), " nothing will change until it is resumed.")
    why = "retrying cannot help" if result.diagnosis.terminal else "the failure did not clear within the grace"
    return line((f"Failed after {after}:", "bold red"), f" {why}.")


def _change(progress: Progress) -> Text:
    diagnosis = progress.diagnosis
    text = line((str(diagnosis.object), "bold"), " ")
    if progress.error:
        return text + line(("cannot be read", "yellow"), f", trying again: {progress.error.message}")
    state = "gone" if Flag.GONE in top_of(diagnosis).flags else diagnosis.verdict
    text += line((state, STYLES[diagnosis.verdict]))
    if causes := diagnosis.root_causes or diagnosis.hidden:
        cause, others = causes[0], sum(each.count for each in causes) - 1
        where = "" if cause.object == diagnosis.object else f"{cause.object}{f' and {others} more' * (others > 0)}: "
        text += line(
            ": " if diagnosis.root_causes else ", but hides ",
            where,
            cause.reason,
            ": ",
            without_echo(cause.reason, cause.message),
        )
    return text + line(f" ({progress.remark})" if progress.remark else "")
