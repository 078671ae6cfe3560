"""The walk: from one object, level by level along the edges of a scope, to its root causes."""

from collections.abc import Sequence

from upwell.diagnose.diagnosis import Diagnosis
from upwell.diagnose.edges.edge import Edge, Walk
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import Graph, Solved
from upwell.diagnose.sources.source import Source
from upwell.diagnose.walk.conclusion import choose_culprits, conclude
from upwell.diagnose.walk.ranking import root_causes
from upwell.diagnose.walk.scope import USER, Scope
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object


async def diagnose(
    obj: Object, source: Source, *, scope: Scope = USER, strict: bool = False, solved: Solved | None = None
) -> Diagnosis:
    """Return the verdict on `obj` and its root causes. What `source` cannot give is `unseen`, never an error.

    `strict` makes a failure that is hidden below a ready object count as that object's own. `solved` spares a survey
    walking below the same object again and again.
    """
    reader = source.reader()
    options = scope.wording.options(reader.now)
    walk = Walk(
        reader=reader,
        graph=Graph(obj, lambda each: scope.rules.judge(each, options), solved or {}),
        wording=scope.wording,
        may_read=scope.may_read,
        may_hide_failure=scope.may_hide_failure,
    )
    await _descend(walk, scope)
    await _follow(walk, scope.last, [*walk.graph.top.reachable()])
    culprits = await _explained(walk, scope, choose_culprits(walk.graph.top), {})
    return conclude(walk, culprits, strict=strict)


async def _descend(walk: Walk, scope: Scope) -> None:
    while level := walk.graph.take_fresh():
        level = [finding for finding in level if Flag.IGNORED not in finding.flags]
        await _follow(walk, scope.checks, level)
        await _follow(walk, scope.edges, [finding for finding in level if _goes_below(walk, scope, finding)])


async def _explained(walk: Walk, scope: Scope, culprits: list[Finding], counts: dict[Finding, int]) -> list[Finding]:
    """Return `culprits` with their logs. One that only fails for what it calls gives way to the causes of that.

    `counts` holds those that have been here, each with the count that it came with.
    """
    fresh = [each for each in culprits if each not in counts]
    counts |= {each: each.count for each in fresh}
    if scope.enrich and fresh:
        await scope.enrich(fresh, walk.reader)
    causes: list[Finding] = []
    for culprit in culprits:
        if not (scope.follow_calls and culprit in fresh and (note := await scope.follow_calls(walk, culprit))):
            causes.append(culprit)
            continue
        await _descend(walk, scope)
        deeper = await _explained(walk, scope, root_causes(culprit), counts)
        for each in deeper:
            each.count = counts[each]  # A second ranking has added it up again.
        if deeper[0] is not culprit:
            deeper[0].notes.append(note)
        causes += deeper
    return [*dict.fromkeys(causes)]


async def _follow(walk: Walk, edges: Sequence[Edge], level: Sequence[Finding]) -> None:
    for edge in edges if level else ():
        if findings := [*filter(edge.applies, level)]:
            await edge.follow(walk, findings)


def _goes_below(walk: Walk, scope: Scope, finding: Finding) -> bool:
    if finding.verdict == "ready":
        return walk.seeks_hidden and walk.may_hide_failure(finding)
    if finding.verdict == "suspended" or Flag.NOT_OBSERVED in finding.flags or (finding.stored and finding.below):
        return False
    return scope.goes_below(finding)
