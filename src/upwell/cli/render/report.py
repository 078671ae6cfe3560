"""A diagnosis for people: the cause, then the path to it, then what was not seen and what to run next."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise

from rich.console import Console
from rich.text import Text

from upwell.cli.render.advice import next_commands, saving_commands
from upwell.cli.render.survey import survey_lines
from upwell.cli.render.terminal import STYLES, cut, line, make_console, wrapped, write
from upwell.cli.render.wording import affected, clause, elsewhere, headline, without_echo
from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.evidence.onset import in_words
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Unseen
from upwell.diagnose.survey import is_inconclusive
from upwell.healthcheck.verdict import Flag

MAX_CAUSES = 10

_MARKS = {"ready": "✓", "failing": "✗", "unknown": "?"}
_MAX_KINDS = 6
_WORTH_A_MENTION = timedelta(minutes=1)
_BLANK = Text()


def print_diagnosis(
    diagnosis: Diagnosis, console: Console | None = None, *, flags: Sequence[str] = (), in_full: bool | None = None
) -> None:
    """Print `diagnosis` and its `others` as `upwell why` does. `flags` are added to the kubectl commands in it.

    Many objects are cut to a screen, unless `in_full`. None means that the command has no flag for that.
    """
    console = console or make_console()
    write(console, _Report(console, flags, in_full).lines(diagnosis))


class _Report:
    def __init__(self, console: Console, flags: Sequence[str], in_full: bool | None) -> None:
        self._console = console
        self._in_full = in_full
        self._flags = flags

    def lines(self, worst: Diagnosis) -> Iterator[Text]:
        everything = [worst, *worst.others]
        if worst.others:
            yield from survey_lines(self._console, everything, self._one, in_full=self._in_full)
        else:
            yield from self._one(worst)
        yield from self._unseen(dict.fromkeys(each for diagnosis in everything for each in diagnosis.unseen))
        absent = [each for diagnosis in everything if _has_a_cause(diagnosis) for each in diagnosis.absent]
        if commands := saving_commands(absent if worst.others else worst.absent):
            yield from self._section(
                "The dump lacks objects that may say more. Save them, and add -f more.yaml:", commands
            )

    def _one(self, diagnosis: Diagnosis) -> Iterator[Text]:
        yield from wrapped(self._console, headline(diagnosis))
        culprits = culprits_of(diagnosis)[:MAX_CAUSES]
        for index, culprit in enumerate(culprits):
            yield _BLANK
            if index and culprit.object != diagnosis.object:
                yield from (*wrapped(self._console, line("Also, ") + clause(culprit, diagnosis.object) + "."), _BLANK)
            yield from self._quote(culprit)
        if more := len(culprits_of(diagnosis)) - len(culprits):
            yield from (_BLANK, line(f"There are {more:,} more root causes; -o json lists them all."))
        if diagnosis.affected:
            yield from (_BLANK, *wrapped(self._console, affected(diagnosis)))
        is_caution = any(Flag.CAUTION in culprit.flags for culprit in culprits)
        if diagnosis.hidden and diagnosis.verdict == "ready" and not is_caution:
            yield from (
                _BLANK,
                line(("warning: ", "bold yellow"), "the verdict stays ready; --strict makes it a failure."),
            )
        if any(each.object != diagnosis.object or each.stored for it in culprits if it.parent for each in it.path()):
            yield _BLANK
            yield from self._tree(top_of(diagnosis), culprits)
        if commands := next_commands(diagnosis, self._flags):
            yield from self._section("Next:", commands)

    def _quote(self, culprit: Finding) -> Iterator[Text]:
        """Yield the object's own words. The bar keeps a line of them from passing for ours, or for a CI command."""
        style = STYLES[culprit.verdict]
        first, *rest = without_echo(culprit.reason, culprit.message).strip().replace("\r\n", "\n").split("\n")
        step = next((each.stored.step for each in reversed(culprit.path()) if each.stored and each.stored.step), None)
        reason = line(
            (culprit.reason, f"bold {style}"), f" (step {step})" if step else "", ": " if first else "", first
        )
        notes = [
            note[:1].upper() + note[1:] for finding in reversed(culprit.path()) for note in _notes(finding, culprit)
        ]
        for text in (reason, *(line(each.expandtabs(4)) for each in (*rest, *notes))):
            yield from wrapped(self._console, text, prefix=line(("  │ ", style)))
        if culprit.lasted and culprit.lasted >= _WORTH_A_MENTION:
            yield line((f"  It has been so for {in_words(culprit.lasted)}.", "dim"))
        if culprit.log and culprit.log_lines:
            name, previous = culprit.log.container
            yield from (_BLANK, line((f'  From the log of "{name}"{", previous run" * previous}:', "dim")))
            for each in culprit.log_lines:
                yield from wrapped(self._console, line(each), prefix=line(("  │ ", style)))

    def _tree(self, top: Finding, culprits: Sequence[Finding]) -> Iterator[Text]:
        branches: dict[Finding, dict[Finding, None]] = {}
        for culprit in culprits:
            for parent, child in pairwise(culprit.path()):
                branches.setdefault(parent, {})[child] = None

        def draw(finding: Finding, guide: str, indent: str) -> Iterator[Text]:
            yield cut(self._console, line((guide, "dim")) + _label(finding, top, is_culprit=finding not in branches))
            children = list(branches.get(finding, ()))
            while len(children) == 1 and _says_nothing_new(children[0], finding) and not _folded(finding, children):
                finding, children = children[0], list(branches.get(children[0], ()))
            folded = _folded(finding, children) if children else ""
            for child in children:
                last = child is children[-1] and not folded
                yield from draw(child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))
            if folded:
                yield cut(self._console, line((f"{indent}└─ {folded}", "dim")))

        return draw(top, "", "")

    def _unseen(self, unseen: Iterable[Unseen]) -> Iterator[Text]:
        kinds: dict[tuple[str, str], dict[str, None]] = {}
        for each in unseen:
            if each.kind:  # A broken part of a dump has none, and was reported when it was read.
                why = "not allowed to read" if each.reason == "Forbidden" else each.message or each.reason
                kinds.setdefault((each.namespace or "", why), {})[each.kind] = None
        if kinds:
            yield from (_BLANK, line(("Not seen, so the cause may lie deeper:", "bold")))
        for (namespace, why), names in list(kinds.items())[:MAX_CAUSES]:
            more = f" and {len(names) - _MAX_KINDS} more kinds" if len(names) > _MAX_KINDS else ""
            what = ", ".join(list(names)[:_MAX_KINDS]) + more + (f" in {namespace}" if namespace else "")
            yield from wrapped(self._console, line(f"{what}: {why}"), prefix=Text("  "))

    def _section(self, title: str, commands: Sequence[str]) -> Iterator[Text]:
        yield from (_BLANK, *wrapped(self._console, line((title, "bold"))))
        yield from (line("  ", (command, "cyan")) for command in commands)


def _has_a_cause(diagnosis: Diagnosis) -> bool:
    return bool(culprits_of(diagnosis)) and not is_inconclusive(diagnosis)


def mark(verdict: str) -> str:
    """Return the sign of a verdict, which tells it without colour too."""
    return _MARKS.get(verdict, "●")


def _notes(finding: Finding, culprit: Finding) -> list[str]:
    """An ancestor's Warnings are symptoms, but what it is blocking is worth knowing."""
    return [*finding.warnings, *finding.notes] if finding is culprit else finding.notes


def _says_nothing_new(finding: Finding, parent: Finding) -> bool:
    return (finding.object, finding.reason, finding.count) == (parent.object, parent.reason, 1)


def _label(finding: Finding, top: Finding, *, is_culprit: bool) -> Text:
    style = STYLES[finding.verdict]
    label = line((f"{mark(finding.verdict)} ", style))
    if not (finding.parent and finding.parent.object == finding.object):
        name = (str(finding.object), "bold" if is_culprit else "")
        label += line(name, elsewhere(finding.object, top.object) if finding.parent else "", "  ")
    label += line((finding.reason or "Ready", style))
    if is_culprit:
        label += line(f" (and {finding.count - 1:,} more)" if finding.count > 1 else "")
        # With no object of its own, only its words tell it from its siblings.
        is_one_of_several = finding.parent and finding.parent.object == finding.object and len(finding.parent.below) > 1
        return label + line((f": {finding.message}" if is_one_of_several else "", "dim"))
    repeats = finding.reason == "ChildFailed" or any(
        each.message in finding.message for each in finding.below if each.message
    )
    return label + line((f": {finding.message}" if finding.message and not repeats else "", "dim"))


def _folded(finding: Finding, shown: Sequence[Finding]) -> str:
    """Return a count of the branches below `finding` that lead to no root cause."""
    named = {each.object for each in shown if not each.obj and not each.stored}  # The walk's own word on a child.
    rest = [each for each in finding.below if each not in shown and each.object not in named]
    verdicts = Counter(each.verdict for each in rest)
    verdicts["failing"] += finding.stored.omitted if finding.stored else 0
    for each in shown:
        verdicts[each.verdict] -= 0 if each.stored else each.count - 1  # Those are on its own line.
    counts = ", ".join(f"{count:,} more {verdict}" for verdict, count in sorted(verdicts.items()) if count > 0)
    kinds = sorted({each.object.kind for each in rest})
    # Below a failing claim, "1 more ready" would be taken for another claim, though it is the pod's node.
    are_alike = set(kinds) <= {each.object.kind for each in shown}
    return counts if are_alike or not counts else f"{counts} ({', '.join(kinds)})"
