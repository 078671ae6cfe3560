"""The walk: from one object, level by level along the edges of a scope, to its root causes."""

from collections.abc import Sequence

from upwell.diagnose.diagnosis import Diagnosis
from upwell.diagnose.edges.edge import Edge, Walk
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import Graph, Solved
from upwell.diagnose.sources.source import Source
from upwell.diagnose.walk.conclusion import choose_culprits, conclude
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
    while level := walk.graph.take_fresh():
        level = [finding for finding in level if Flag.IGNORED not in finding.flags]
        await _follow(walk, scope.checks, level)
        await _follow(walk, scope.edges, [finding for finding in level if _goes_below(walk, scope, finding)])
    await _follow(walk, scope.last, [*walk.graph.top.reachable()])
    culprits = choose_culprits(walk.graph.top)
    if scope.enrich and culprits:
        await scope.enrich(culprits, reader)
    return conclude(walk, culprits, strict=strict)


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
