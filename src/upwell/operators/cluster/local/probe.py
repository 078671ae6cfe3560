"""Asking an API server whether it is ready, and which version it is."""

import re
import time

import msgspec

from upwell import ApiError, Client
from upwell.operators.cluster.versions import Version

_TIMEOUT = 3
_MISSES_TO_FAIL = 3
_SECONDS_AT_REST = 10
_FAILED_CHECK = re.compile(r"\[-\](\S+) failed")
_NO_ANSWER = "the API server does not answer"


class _VersionInfo(msgspec.Struct, rename="camel"):
    git_version: str


class Probe:
    """What one API server has answered. A server that takes its place gets a probe of its own."""

    def __init__(self, client: Client) -> None:
        self.version: str | None = None
        self.trouble: str | None = _NO_ANSWER
        """Why the last check failed; None if it passed."""
        self.checked = False
        self._client = client
        self._misses = _MISSES_TO_FAIL
        self._due_at = 0.0
        self._good_at = time.monotonic()

    @property
    def healthy(self) -> bool:
        """Whether it has been ready, and has not missed three checks in a row since."""
        return self._misses < _MISSES_TO_FAIL

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due_at

    async def check(self) -> None:
        try:
            # The version first: a server that answers and is not ready runs all the same.
            answer = await self._client.request("GET", "/version", timeout=_TIMEOUT)
            version = Version.reported(msgspec.json.decode(answer, type=_VersionInfo).git_version)
            self.version = str(version) if version else None
            await self._client.request("GET", "/readyz", timeout=_TIMEOUT)
        except ApiError as error:
            self.trouble, self._misses = _describe(error), self._misses + 1
            # Often while it starts, and less so the longer that takes.
            pause = _TIMEOUT if self.healthy else min((time.monotonic() - self._good_at) / 20, _SECONDS_AT_REST)
        else:
            self.trouble, self._misses = None, 0
            self._good_at, pause = time.monotonic(), _SECONDS_AT_REST
        self.checked, self._due_at = True, time.monotonic() + pause


def _describe(error: ApiError) -> str:
    if error.code == 0:
        return _NO_ANSWER
    checks = _FAILED_CHECK.findall(error.message)
    return "the API server is not ready" + (f": its check {checks[0]} fails" if checks else f" (HTTP {error.code})")
