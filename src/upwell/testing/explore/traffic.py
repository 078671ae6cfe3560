"""What an operator writes, as its proxy sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from upwell.local import ControlPlane
from upwell.objects.fields import Object, map_at, text_at
from upwell.testing.explore.record import revision
from upwell.testing.proxy import Proxy, _decoded, _Open
from upwell.testing.request import Request


@dataclass(frozen=True)
class Write:
    """A write that the API server granted."""

    request: Request
    answer: Object

    @property
    def revision(self) -> int:
        return revision(self.answer)


class Traffic(Proxy):
    """A proxy that keeps the answers to writes."""

    def __init__(self, plane: ControlPlane, kubeconfig: Path) -> None:
        super().__init__(plane, kubeconfig)
        self.granted: list[Write] = []
        """Without Events, and without subresources such as tokens, which store nothing."""
        self.events: list[Object] = []
        self.listeners: list[Callable[[Write], None]] = []
        """Called with each granted write, Events too, before the operator has the answer."""
        self.watched: set[tuple[str, str]] = set()
        """The resources that the operator has watched since it started, each with its namespace."""

    @property
    def is_reconnecting(self) -> bool:
        """Whether a watch is down that nothing refuses any more. The operator is then waiting out a backoff."""
        watching = {(each.record.resource, each.record.namespace) for each in self._open if each.record.verb == "watch"}
        return not self._refusals and not self.watched <= watching

    def has_event(self, uid: str, word: str) -> bool:
        """Whether the operator has recorded an Event about the object `uid` that holds `word`."""
        about = (event for event in self.events if text_at(event, "regarding", "uid") == uid)
        return any(word in text_at(event, "reason") or word in text_at(event, "note") for event in about)

    async def _forward(self, current: _Open, body: bytes) -> web.StreamResponse | None:
        request = current.record
        if request.verb == "watch":
            self.watched.add((request.resource, request.namespace))
        response = await super()._forward(current, body)
        if request.is_write and request.code < 300 and isinstance(response, web.Response):
            write = Write(request, map_at(_decoded(response.body) if isinstance(response.body, bytes) else None))
            if request.resource == "events":
                self.events.append(write.answer)
            elif request.subresource in ("", "status", "scale"):
                self.granted.append(write)
            for listener in self.listeners:
                listener(write)
        return response
