"""Many diagnoses on one screen: the worst in full, the next in a line each, and a count of the rest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from upwell.cli.render.terminal import STYLES, cut, line, wrapped
from upwell.cli.render.wording import headline, same_for
from upwell.diagnose.diagnosis import Diagnosis, culprits_of, top_of
from upwell.diagnose.logs.records import reads_like_an_error
from upwell.diagnose.masking import masked
from upwell.diagnose.survey import is_inconclusive
from upwell.healthcheck.builtin.pods import steady_reason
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
    alike: dict[object, list[Diagnosis]] = {}
    for each in troubled:
        alike.setdefault(id(each) if in_full else _gist(each), []).append(each)
    groups = [*alike.values()]
    lines: list[Text] = []
    told: set[object] = set()
    shown = 0
    for diagnosis, *rest in groups:
        # Ten Services in front of one broken Deployment need its story only once.
        causes = diagnosis.root_causes or diagnosis.hidden
        is_told = told.issuperset(causes)
        whole = [*(wrapped(console, headline(diagnosis)) if is_told else story(diagnosis))]
        whole += [_BLANK, *wrapped(console, same_for([each.object for each in rest], diagnosis.object))] if rest else []
        whole += [_BLANK] if is_told else _RULE
        room_for_others = min(len(groups) - shown - 1, SCREEN_LINES // 2)
        if shown and not in_full and len(lines) + len(whole) + room_for_others > SCREEN_LINES:
            break
        told.update(causes)
        lines += whole
        shown += 1
    brief = groups[shown : shown + max(SCREEN_LINES - len(lines), 3)]
    yield from lines
    yield from (cut(console, _in_brief(first, len(rest))) for first, *rest in brief)
    if brief:
        more = sum(map(len, groups[shown + len(brief) :]))
        how = "-o json has" if in_full is None else "--all shows"
        yield from (line((f"{f'And {more:,} more. ' if more else ''}{how} each in full.", "dim")), _BLANK)
    if unread := [each for each in diagnoses if is_inconclusive(each) and not in_full]:
        yield from wrapped(console, _inconclusive(unread))
    yield from wrapped(console, _tally(diagnoses))


def _gist(diagnosis: Diagnosis) -> tuple[object, ...]:
    culprit = culprits_of(diagnosis)[0]
    return (
        diagnosis.verdict,
        diagnosis.object.kind,
        steady_reason(culprit.reason),
        masked(culprit.full_message, culprit),
    )


def _in_brief(diagnosis: Diagnosis, alike: int) -> Text:
    culprit, ref = culprits_of(diagnosis)[0], diagnosis.object
    state = ("warning", "yellow") if diagnosis.verdict == "ready" else (diagnosis.verdict, STYLES[diagnosis.verdict])
    where = f" in {ref.namespace}" if ref.namespace else ""
    more = f" (affects {len(diagnosis.affected):,} more)" if diagnosis.affected else ""
    more += f" and {alike:,} more like it" if alike else ""
    cause = culprit.reason if culprit.object == ref else f"{culprit.object} {culprit.reason}"
    said = max(reversed(culprit.log_lines), key=reads_like_an_error, default=culprit.message)
    return line(state, " ", (str(ref), "bold"), where, more, f": {cause}", (f": {said}", "dim"))


def _inconclusive(diagnoses: Sequence[Diagnosis]) -> Text:
    kinds = Counter(each.object.kind for each in diagnoses)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(_MAX_KINDS))
    more = f" and {len(kinds) - _MAX_KINDS} more kinds" if len(kinds) > _MAX_KINDS else ""
    if len(diagnoses) <= _MAX_KINDS:
        counts = ", ".join(str(each.object) for each in diagnoses)
    return line((f"The status does not say whether these are ready: {counts}{more}.", "dim"))


def _tally(diagnoses: Sequence[Diagnosis]) -> Text:
    counts = Counter("unknown" if is_inconclusive(each) else each.verdict for each in diagnoses)
    silent = sum(each.assumed for each in diagnoses)
    assumed = f" (assumed for {silent:,} with no status to judge by)" if silent else ""
    affected = len({ref for each in diagnoses for ref in each.affected})
    if set(counts) == {"ready"}:
        state = "gone" if Flag.GONE in top_of(diagnoses[0]).flags else "ready"
        return line((f"All {len(diagnoses):,} objects are {state}", "green"), assumed, ".")
    parts = (line((f"{count:,} {verdict}", STYLES[verdict])) for verdict, count in counts.items())
    more = f"; {affected:,} more affected" if affected else ""
    return line(f"{len(diagnoses):,} objects: ") + Text(", ").join(parts) + f"{assumed}{more}."
