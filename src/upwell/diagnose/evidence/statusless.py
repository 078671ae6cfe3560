"""Objects with no status: is one still to come? Many kinds declare a status that nobody writes."""

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.graph import says_nothing
from upwell.diagnose.sources.schemas import declares_status, status_tells_readiness
from upwell.healthcheck import is_built_in
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import list_at


def _lacks_status(finding: Finding) -> bool:
    return Flag.NO_STATUS in finding.flags and not is_built_in(finding.obj)


def _is_silent(finding: Finding) -> bool:
    """Whether it has no status, or one that says nothing of readiness."""
    return says_nothing(finding) and not is_built_in(finding.obj) and Flag.BY_USER not in finding.flags


async def _check_discovery(walk: Walk, finding: Finding) -> None:
    if await walk.reader.serves_status(finding.obj) is False:
        finding.revise("ready", "", "")


async def _check_schema(walk: Walk, finding: Finding) -> None:
    definition = await walk.reader.definition(finding.obj) or {}
    declared = declares_status(definition)
    if declared is False or not status_tells_readiness(definition):
        finding.revise("ready", "", "")
    elif declared is None and _lacks_status(finding):
        await _check_discovery(walk, finding)


async def _assume_ready(walk: Walk, finding: Finding) -> None:
    # By Gateway API's convention each parent reports on the routes that name it.
    if list_at(finding.obj, "spec", "parentRefs") or await walk.reader.sees_status_written(finding.obj):
        return
    events = await walk.reader.events(finding.object.namespace or "default", "type=Warning")
    if not any(event.get("type") == "Warning" for event in events.about(finding.obj)):
        message = f"no status says whether it is ready, and nothing shows that a {finding.object.kind} gets one"
        finding.revise("ready", "AssumedReady", message, Flag.ASSUMED)


NO_STATUS_SERVED = Edge(_lacks_status, one_by_one(_check_discovery))
NO_STATUS_DECLARED = Edge(_is_silent, one_by_one(_check_schema))
ASSUME_FOR_CHILDREN = Edge(lambda each: each.parent is not None and _is_silent(each), one_by_one(_assume_ready))
ASSUME_FOR_TARGET = Edge(lambda each: each.parent is None and _is_silent(each), one_by_one(_assume_ready))
