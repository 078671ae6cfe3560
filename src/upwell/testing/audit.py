"""What the API server says that it was asked."""

import secrets
from pathlib import Path
from typing import Any

import msgspec

from upwell.kube import Client
from upwell.testing.request import Request
from upwell.testing.waiting import eventually


class AuditLog:
    """Reads the requests that are made from now on."""

    def __init__(self, path: Path, client: Client) -> None:
        self._path = path
        self._client = client
        self._offset = path.stat().st_size if path.exists() else 0
        self._requests: dict[str, Request] = {}
        self._markers: set[str] = set()

    async def read(self) -> list[Request]:
        """Return every request answered so far, in order. A watch counts once, when it starts."""
        # A request is logged after its answer, so send one more and read as far as that.
        marker = f"/version?marker={secrets.token_hex(8)}"
        self._markers.add(marker)
        await self._client.request("GET", marker.partition("?")[0], params={"marker": marker.partition("=")[2]})
        await eventually(lambda: any(request.uri == marker for request in self._read_on()))
        return [request for request in self._requests.values() if request.uri not in self._markers]

    def _read_on(self) -> list[Request]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole_lines = file.read().rpartition(b"\n")
        self._offset += len(whole_lines[0]) + len(whole_lines[1])
        for line in whole_lines[0].split(b"\n"):
            try:
                event = msgspec.json.decode(line)
            except msgspec.DecodeError:
                continue  # The server was killed, or this log was opened, in the middle of a line.
            if event["verb"] != "watch" or event["stage"] == "ResponseStarted" or _code(event) != 200:
                self._requests.setdefault(event["auditID"], _request(event))
        return list(self._requests.values())


def _code(event: dict[str, Any]) -> int:
    return int(event.get("responseStatus", {}).get("code", 0))


def _request(event: dict[str, Any]) -> Request:
    target = event.get("objectRef", {})
    return Request(
        verb=event["verb"],
        api_version="/".join(filter(None, [target.get("apiGroup"), target.get("apiVersion")])),
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=_code(event),
        user=event["user"].get("username", ""),
        user_agent=event.get("userAgent", ""),
        uri=event["requestURI"],
    )
