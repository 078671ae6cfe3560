"""Adding to a root cause what its container wrote."""

import asyncio
import re
from collections.abc import Sequence

from upwell.diagnose.finding import Finding, Log
from upwell.diagnose.logs.credentials import hide_credentials, redactor_for
from upwell.diagnose.logs.excerpt import MAX_LINES, telling_lines
from upwell.diagnose.logs.records import shortened
from upwell.diagnose.sources.source import Reader
from upwell.healthcheck.verdict import Container
from upwell.objects.fields import Object, count_at, map_at, maps_at, text_at
from upwell.status.text import mask_volatile

MAX_LOGS = 5
"""For one walk. Equal pods are one root cause, so this many fail in different ways."""
MAX_LINE_CHARS = 400

_EXCERPT_CHARS = 1500  # So that it fits in a stored message, after the container's state.
_RUN_MARKS = re.compile(r"^([IWEF])\d{4} \* +\d+|\[\d+\]|\d+#\d+")  # klog's date and thread, and process ids.


async def add_logs(culprits: Sequence[Finding], reader: Reader) -> None:
    """Give their logs to the pods among `culprits` whose container failed, or holds up the others in init."""
    await asyncio.gather(*(_add(*each, reader, steady=False) for each in _asking(culprits)))


async def add_steady_logs(culprits: Sequence[Finding], reader: Reader) -> None:
    """Like `add_logs`, for a result that is stored: only of a run that has ended, and without times."""
    await asyncio.gather(*(_add(*each, reader, steady=True) for each in _asking(culprits)))


def _asking(culprits: Sequence[Finding]) -> list[tuple[Finding, Container]]:
    return [
        (each, container)
        for each in culprits
        if (container := each.container)
        and (each.verdict == "failing" or _status(each.obj, container, "initContainerStatuses"))
    ][:MAX_LOGS]


async def _add(pod: Finding, container: Container, reader: Reader, *, steady: bool) -> None:
    status = _status(pod.obj, container, "containerStatuses") or _status(pod.obj, container, "initContainerStatuses")
    ended = map_at(status, "lastState" if container.previous else "state", "terminated")
    if steady and not ended:
        return
    # A stored verdict leaves out the termination message. Under FallbackToLogsOnError it is 80 lines of the log.
    said = text_at(ended, "message").strip()
    is_log = said.count("\n") >= MAX_LINES
    if is_log:
        pod.message = pod.message.partition(said[:100])[0].rstrip(": ")
    lines = telling_lines(said) if steady and not is_log else []
    restarts = count_at(status, "restartCount")
    lines = lines or await reader.log(pod.obj, container, restarts)
    if not lines and container.previous and not (steady and map_at(status, "state", "running")):
        # Some dumps hold only the current log. Until the next start, that is the log of the run that died.
        lines = await reader.log(pod.obj, container._replace(previous=False), restarts)
        container = container._replace(previous=not map_at(status, "state", "running"))
    if lines := lines or (telling_lines(said) if is_log else []):
        redactor, room = redactor_for(pod.obj), min(MAX_LINE_CHARS, _EXCERPT_CHARS // len(lines))
        lines = [hide_credentials(redactor.text(line)) for line in lines]
        lines = [_RUN_MARKS.sub(r"\1", mask_volatile(line)) for line in lines] if steady else lines
        pod.log = Log(container, tuple(shortened(line, room).strip() for line in lines), reader.is_dump)


def _status(pod: Object, container: Container, field: str) -> Object:
    return next((each for each in maps_at(pod, "status", field) if each.get("name") == container.name), {})
