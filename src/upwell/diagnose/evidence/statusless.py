"""Objects with no status: is one still to come?"""

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.schemas import declares_status
from upwell.healthcheck import is_built_in
from upwell.healthcheck.verdict import Flag


def _lacks_status(finding: Finding) -> bool:
    return Flag.NO_STATUS in finding.flags and not is_built_in(finding.obj)


async def _check_discovery(walk: Walk, finding: Finding) -> None:
    if await walk.reader.serves_status(finding.obj) is False:
        finding.revise("ready", "", "")


async def _check_schema(walk: Walk, finding: Finding) -> None:
    definition = await walk.reader.definition(finding.obj)
    declared = declares_status(definition) if definition else None
    if declared is None:
        await _check_discovery(walk, finding)
    elif not declared:
        finding.revise("ready", "", "")


NO_STATUS_SERVED = Edge(_lacks_status, one_by_one(_check_discovery))
NO_STATUS_DECLARED = Edge(_lacks_status, one_by_one(_check_schema))
