"""Reading containers' logs from a cluster, sparingly: each request goes on to a kubelet."""

import asyncio
import time
from typing import TYPE_CHECKING

from upwell.diagnose.logs.excerpt import telling_lines
from upwell.diagnose.logs.records import MAX_LINES
from upwell.diagnose.sources.answers import Answers
from upwell.healthcheck.verdict import Container
from upwell.kube.errors import ApiError
from upwell.objects.fields import Object, text_at

if TYPE_CHECKING:
    from upwell.kube import Client

REQUEST_SECONDS = 5.0
KEEP_SECONDS = 10.0
PAUSE_SECONDS = 30.0

_TAIL_LINES = 500
_MAX_BYTES = 8 * 2**20  # A container runtime stores at most 16 KiB as one line, so `_TAIL_LINES` always fit.


class LiveLogs:
    """The telling lines of logs. After one time-out it asks for none for a while, so that a survey stays quick."""

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._answers = Answers()
        self._paused_until = 0.0

    async def lines(self, pod: Object, container: Container, restarts: int) -> list[str] | ApiError:
        """Return the lines, which may have been read a few seconds ago if the container has not restarted since."""
        question = (text_at(pod, "metadata", "uid"), container, restarts)
        return await self._answers.get(question, lambda: self._read(pod, container), lambda _: KEEP_SECONDS)

    async def _read(self, pod: Object, container: Container) -> list[str]:
        no_answer = ApiError(0, "Timeout", f"no answer within {REQUEST_SECONDS:g} s")
        if time.monotonic() < self._paused_until:
            raise no_answer
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                log = await self._tail(pod, container, _TAIL_LINES)
                if b"\ngoroutine " in log:  # Go's frames can run to thousands of lines.
                    longer = await self._tail(pod, container, MAX_LINES)
                    log = longer if len(longer) < _MAX_BYTES else log
        except TimeoutError:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            raise no_answer from None
        # Not `to_text`, which is for files: it would take a log that opens with a NUL for UTF-16.
        return await asyncio.to_thread(telling_lines, log.decode(errors="replace"))

    async def _tail(self, pod: Object, container: Container, lines: int) -> bytes:
        resource = await self._client.resolve("v1/Pod")
        path = resource.path(text_at(pod, "metadata", "namespace"), text_at(pod, "metadata", "name"), "log")
        params = {"container": container.name, "tailLines": str(lines), "limitBytes": str(_MAX_BYTES)}
        params |= {"previous": "true"} if container.previous else {}
        return await self._client.request("GET", path, params=params, accept="*/*")
