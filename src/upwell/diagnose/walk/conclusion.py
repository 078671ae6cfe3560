"""From what a walk found to the diagnosis."""

from collections.abc import Sequence

from upwell.diagnose.diagnosis import Diagnosis
from upwell.diagnose.edges.edge import Walk
from upwell.diagnose.evidence.onset import onset
from upwell.diagnose.finding import RANK, Finding
from upwell.diagnose.walk.ranking import as_cause, failure_tree, root_causes, worst_below
from upwell.healthcheck import follows_contract
from upwell.healthcheck.verdict import Flag
from upwell.status.cause import Cause


def choose_culprits(top: Finding) -> list[Finding]:
    """Return the root causes of `top` or, if it is ready, the failures that it hides, or else the cautions."""
    _respect_contract(top)
    culprits = root_causes(top, in_stored_order=top.stored is not None)
    if top.verdict != "ready" or _fail(culprits):
        return culprits
    return [caution for finding in top.reachable() for caution in finding.cautions]


def conclude(walk: Walk, culprits: Sequence[Finding], *, strict: bool) -> Diagnosis:
    """Return the diagnosis, redacted."""
    top = walk.graph.top
    for finding in {each for culprit in culprits for each in culprit.path()}:
        _redact(walk, finding)
    for culprit in culprits:
        culprit.since, now = onset(culprit), walk.reader.now
        culprit.lasted = now - culprit.since if now and culprit.since and now >= culprit.since else None
    causes = tuple(map(as_cause, culprits))
    rises = _fail(culprits) and top.verdict in ("progressing", "unknown", "ready" if strict else "")
    verdict = "failing" if rises else top.verdict
    return Diagnosis(
        verdict=verdict,
        object=top.object,
        terminal=top.terminal,
        failure=_failure(walk, culprits) if verdict == "failing" else None,
        root_causes=() if verdict == "ready" else causes,
        hidden=causes if top.verdict == "ready" else (),
        assumed=verdict == "ready" and Flag.ASSUMED in top.flags,
        unseen=(*walk.reader.unseen, *walk.graph.limits),
        absent=tuple(walk.reader.absent),
        _top=top,
        _culprits=tuple(culprits),
    )


def _fail(culprits: Sequence[Finding]) -> bool:
    return bool(culprits) and culprits[0].verdict == "failing" and Flag.CAUTION not in culprits[0].flags


def _redact(walk: Walk, finding: Finding) -> None:
    def clean(text: str) -> str:
        return walk.wording.clip(walk.redactor.text(text))

    finding.message = clean(finding.message)
    finding.notes, finding.warnings = [*map(clean, finding.notes)], [*map(clean, finding.warnings)]
    finding.log = finding.log and finding.log._replace(lines=tuple(map(clean, finding.log.lines)))


def _failure(walk: Walk, culprits: Sequence[Finding]) -> Cause:
    failure = failure_tree(walk.graph.top, culprits)
    if any(each.stored for culprit in culprits for each in culprit.path()):
        failure = walk.redactor.tree(failure)
    return walk.wording.bound(failure)


def _respect_contract(top: Finding) -> None:
    """Drop the failures below an object that keeps the contract and reports none: it has judged them itself."""
    keepers = [each for each in top.reachable() if each.below and not each.stored and follows_contract(each.obj)]
    for keeper in reversed(keepers):
        worst = worst_below(keeper)
        keeper.below = [each for each in keeper.below if max(each.rank, worst[each]) < RANK["failing"]]
    if keepers:
        _reattach(top)


def _reattach(top: Finding) -> None:
    """Give a new parent to each finding that is still reached, though no longer by the way that it was found."""
    placed, queue = {top}, [top]
    for parent in queue:
        for child in parent.below:
            if child not in placed:
                child.parent, child.depth = parent, parent.depth + 1
                placed.add(child)
                queue.append(child)
