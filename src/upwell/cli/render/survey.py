"""Many diagnoses on one screen: the worst in full, the next in a line each, and a count of the rest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from upwell.cli.render.terminal import STYLES, cut, line, wrapped
from upwell.cli.render.wording import headline
from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.survey import is_inconclusive
from upwell.healthcheck.verdict import Flag

SCREEN_LINES = 34

_MAX_KINDS = 5
_BLANK = Text()
_RULE = (_BLANK, line(("─" * 40, "dim")), _BLANK)


def survey_lines(
    console: Console,
    diagnoses: Sequence[Diagnosis],
    story: Callable[[Diagnosis], Iterator[Text]],
    *,
    in_full: bool | None,
) -> Iterator[Text]:
    """Yield the report on `diagnoses`, which come worst first. `story` tells one of them whole."""
    troubled = [each for each in diagnoses if culprits_of(each) and (in_full or not is_inconclusive(each))]
    lines: list[Text] = []
    told: set[object] = set()
    shown = 0
    for diagnosis in troubled:
        # Ten Services in front of one broken Deployment need its story only once.
        causes = diagnosis.root_causes or diagnosis.hidden
        whole = (
            [*wrapped(console, headline(diagnosis)), _BLANK] if told.issuperset(causes) else [*story(diagnosis), *_RULE]
        )
        room_for_others = min(len(troubled) - shown - 1, SCREEN_LINES // 2)
        if shown and not in_full and len(lines) + len(whole) + room_for_others > SCREEN_LINES:
            break
        told.update(causes)
        lines += whole
        shown += 1
    brief = troubled[shown : shown + max(SCREEN_LINES - len(lines), 3)]
    yield from lines
    yield from (cut(console, _in_brief(each)) for each in brief)
    if brief:
        more = len(troubled) - shown - len(brief)
        how = "-o json has" if in_full is None else "--all shows"
        yield from (line((f"{f'And {more:,} more. ' if more else ''}{how} each in full.", "dim")), _BLANK)
    if unread := [each for each in diagnoses if is_inconclusive(each) and not in_full]:
        yield from wrapped(console, _inconclusive(unread))
    yield from wrapped(console, _tally(diagnoses))


def _in_brief(diagnosis: Diagnosis) -> Text:
    culprit, ref = culprits_of(diagnosis)[0], diagnosis.object
    state = ("warning", "yellow") if diagnosis.verdict == "ready" else (diagnosis.verdict, STYLES[diagnosis.verdict])
    where = f" in {ref.namespace}" if ref.namespace else ""
    more = f" and {len(diagnosis.affected):,} more" if diagnosis.affected else ""
    said = culprit.log_lines[-1] if culprit.log_lines else culprit.message
    return line(state, " ", (str(ref), "bold"), where, more, f": {culprit.reason}", (f": {said}", "dim"))


def _inconclusive(diagnoses: Sequence[Diagnosis]) -> Text:
    kinds = Counter(each.object.kind for each in diagnoses)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(_MAX_KINDS))
    more = f" and {len(kinds) - _MAX_KINDS} more kinds" if len(kinds) > _MAX_KINDS else ""
    if len(diagnoses) <= _MAX_KINDS:
        counts = ", ".join(str(each.object) for each in diagnoses)
    return line((f"The status does not say whether these are ready: {counts}{more}.", "dim"))


def _tally(diagnoses: Sequence[Diagnosis]) -> Text:
    counts = Counter(each.verdict for each in diagnoses)
    silent = sum(each.assumed for each in diagnoses)
    assumed = f" (assumed for {silent:,} with no status to judge by)" if silent else ""
    affected = len({ref for each in diagnoses for ref in each.affected})
    if set(counts) == {"ready"}:
        state = "gone" if Flag.GONE in top_of(diagnoses[0]).flags else "ready"
        return line((f"All {len(diagnoses):,} objects are {state}", "green"), assumed, ".")
    parts = (line((f"{count:,} {verdict}", STYLES[verdict])) for verdict, count in counts.items())
    return (
        line(f"{len(diagnoses):,} object{'s' * (len(diagnoses) > 1)}: ")
        + Text(", ").join(parts)
        + f"{assumed}{f'; {affected:,} more affected' * bool(affected)}."
    )
