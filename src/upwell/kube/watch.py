"""Following a kind for ever: list it, watch from there, and recover from whatever ends the watch.

Objects pass through as the bytes that the server sent, so a consumer decodes only what it needs.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import TypeVar

import msgspec

from upwell.kube.client import Client, transport_of
from upwell.kube.depth import at_any_depth
from upwell.kube.encoding import JSON, METADATA_LIST, Selector, selector_params
from upwell.kube.errors import ApiError, error_from, unreadable
from upwell.kube.jitter import jitter
from upwell.kube.resources import ApiResource

PAGE_SIZE = 250
METADATA_PAGE_SIZE = 100  # For a search that keeps nothing, a page is all of its memory.
MIN_BACKOFF = 0.25
MAX_BACKOFF = 15.0

_T = TypeVar("_T")


class Listing(msgspec.Struct, frozen=True):
    """A list begins, in place of any unfinished one. What is not `Listed` before the next `Synced` is gone."""


class Listed(msgspec.Struct, frozen=True):
    """One item of the list. Those of built-in kinds have no `kind` and no `apiVersion`."""

    raw: bytes


class Synced(msgspec.Struct, frozen=True):
    """The list is complete, and changes follow."""

    resource_version: str


class Changed(msgspec.Struct, frozen=True):
    """An object was created or changed, or came to match the selectors."""

    raw: bytes


class Deleted(msgspec.Struct, frozen=True):
    """An object was deleted, or no longer matches the selectors."""

    raw: bytes


class Interrupted(msgspec.Struct, frozen=True):
    """Changes are not arriving. After a backoff comes `Resumed`, a new `Listing`, or another of these."""

    error: ApiError


class Resumed(msgspec.Struct, frozen=True):
    """The watch is open again, and goes on where it stopped."""


Event = Listing | Listed | Synced | Changed | Deleted | Interrupted | Resumed


class _Position(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


class _Object(msgspec.Struct):
    metadata: _Position


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw


_decode_lines = at_any_depth(msgspec.json.Decoder(_Line).decode_lines)


async def follow(
    client: Client,
    resource: ApiResource,
    *,
    namespace: str | None = None,
    labels: Selector | None = None,
    fields: Selector | None = None,
    timeout: float = 30,
    metadata_only: bool = False,
) -> AsyncGenerator[Event, None]:
    """Yield the matching objects and then every change to them, in `namespace` or in all. It never ends or gives up.

    The server is asked to end each watch within `timeout` seconds; one that stays silent for longer counts as dead.
    With `metadata_only`, that is all that the items of a list have.
    """
    watcher = _Watcher(client, resource.path(namespace), selector_params(labels, fields), timeout, metadata_only)
    backoff, interrupted = MIN_BACKOFF, False
    while True:
        began, failure = time.monotonic(), None
        try:
            if interrupted:
                await watcher.check_history()
            listing = watcher.version is None
            async with aclosing(watcher.list() if listing else watcher.watch(announce=interrupted)) as events:
                async for event in events:
                    interrupted = False
                    yield event
            if listing:
                continue
        except ApiError as error:
            failure = error
        if time.monotonic() - began >= min(timeout / 2, 5) and not interrupted:
            backoff = MIN_BACKOFF
            if failure is None:
                continue
        if failure is not None and failure.code in (404, 410):
            watcher.version = None  # History is gone: compacted, or deleted with the CRD.
        if failure is not None and failure.code != 410:
            interrupted = True
            yield Interrupted(failure)
        # Also after a 410 or an early end, or a server that keeps giving those would be asked in a hot loop.
        await asyncio.sleep(max(backoff, _asked_to_wait(failure)) * jitter(1, 1.25))
        backoff = min(backoff * 2, MAX_BACKOFF)


class _Watcher:
    """The requests of one `follow`, and the resource version that it has reached."""

    def __init__(
        self, client: Client, path: str, selectors: dict[str, str], timeout: float, metadata_only: bool
    ) -> None:
        self._accept, self._page_size = (METADATA_LIST, METADATA_PAGE_SIZE) if metadata_only else (JSON, PAGE_SIZE)
        self._transport = transport_of(client)
        self._path = path
        self._selectors = selectors
        self._timeout = timeout
        self._margin = max(2.0, timeout / 6)
        self.version: str | None = None

    async def list(self) -> AsyncGenerator[Event, None]:
        params = {**self._selectors, "limit": str(self._page_size)}
        while True:
            body = await self._transport.request("GET", self._path, params=params, accept=self._accept)
            page = self._decode(body, _Page)
            if "continue" not in params:
                yield Listing()
            for item in page.items or ():
                yield Listed(bytes(item))
            if not page.metadata.token:
                break
            params["continue"] = page.metadata.token
        self.version = page.metadata.resource_version
        yield Synced(self.version)

    async def watch(self, *, announce: bool) -> AsyncGenerator[Event, None]:
        seconds = max(1, round(self._timeout * jitter(0.8, 1)))
        params = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version or "",
            "timeoutSeconds": str(seconds),
        }
        last = None
        try:
            async with self._transport.stream(self._path, params=params, silence=seconds + self._margin) as chunks:
                if announce:
                    yield Resumed()
                async for block in _whole_lines(chunks):
                    for line in _decode_lines(block):
                        if line.type == "ERROR":
                            raise error_from(bytes(line.object), code=500)
                        last = line.object
                        if line.type != "BOOKMARK":
                            yield Deleted(bytes(last)) if line.type == "DELETED" else Changed(bytes(last))
        except msgspec.DecodeError as error:
            last = self.version = None
            raise unreadable(self._transport.server, error) from None
        finally:
            # Only the last event's version is ever needed, so no other is decoded.
            if last is not None:
                self.version = self._decode(bytes(last), _Object).metadata.resource_version or None

    async def check_history(self) -> None:
        """Drop a version that the server has not reached, as after a restore: a watch from it would be silent."""
        if self.version is None or not self.version.isdecimal():
            return
        params = {**self._selectors, "limit": "1"}
        timeout = self._timeout + self._margin
        body = await self._transport.request("GET", self._path, params=params, accept=METADATA_LIST, timeout=timeout)
        current = self._decode(body, _Page).metadata.resource_version
        if current.isdecimal() and int(current) < int(self.version):
            self.version = None

    def _decode(self, body: bytes, shape: type[_T]) -> _T:
        try:
            return at_any_depth(msgspec.json.Decoder(shape).decode)(body)
        except msgspec.DecodeError as error:
            raise unreadable(self._transport.server, error) from None


async def _whole_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the stream in blocks that end with a line. A line has no limit, and ends only at the byte 0x0A."""
    pending: list[bytes] = []
    async for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield b"".join((*pending, chunk[:end]))
            pending.clear()
        if end < len(chunk):
            pending.append(chunk[end:])


def _asked_to_wait(error: ApiError | None) -> float:
    asked = error.details.get("retryAfterSeconds") if error else None
    return min(asked, MAX_BACKOFF) if isinstance(asked, int) else 0
