"""An API server that fails on demand: the real one, behind a proxy that reads each request."""

import asyncio
import math
import secrets
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from upwell.kube import load_config
from upwell.kube.credentials import Credentials
from upwell.local import ControlPlane
from upwell.local.ports import LOOPBACK
from upwell.objects.fields import int_at, text_at
from upwell.testing.kubeconfigs import derive_kubeconfig
from upwell.testing.request import Request, arriving

Match = Callable[[Request], object]

REFUSAL = "says the test's proxy"
"""How the message of an injected error ends."""

_MAX_BODY_BYTES = 64 * 1024 * 1024  # Far above the API server's limit, so that the refusal is its own.
_DYING_SECONDS = 0.05  # An operator in this process takes a moment to be cancelled, and must see no error first.
_NOT_FORWARDED = frozenset({"authorization", "connection", "content-length", "host", "keep-alive", "transfer-encoding"})
_ERROR_EVENT = b'{"type":"ERROR"'
_BROKEN = (aiohttp.ClientError, OSError)


def _any(_: Request) -> bool:
    return True


@dataclass
class _Refusal:
    code: int
    when: Match
    left: float


@dataclass
class _Crash:
    kill: Callable[[], object]
    before: bool
    writes_left: int
    happened: asyncio.Future[Request]


@dataclass(eq=False)
class _Open:
    """A request that is being answered."""

    record: Request
    request: web.BaseRequest
    silent: bool = False
    was_reset: asyncio.Event = field(default_factory=asyncio.Event)

    def reset(self) -> None:
        self.was_reset.set()
        if self.request.transport:
            self.request.transport.abort()


class Proxy:
    """Forwards the requests of whoever uses `kubeconfig` to the API server, records them, and injects faults.

    Each `when` picks the requests that a fault applies to; by default it is all of them.
    """

    kubeconfig: Path

    def __init__(self, plane: ControlPlane, kubeconfig: Path) -> None:
        self.requests: list[Request] = []
        """Every request so far, in the order of arrival."""
        self._plane = plane
        self._direct_kubeconfig = kubeconfig
        self._credential = Credentials(load_config(kubeconfig)).latest
        self._token = secrets.token_hex(16)
        self._open: set[_Open] = set()
        self._refusals: list[_Refusal] = []
        self._delays: list[tuple[Match, float]] = []
        self._crash: _Crash | None = None
        self._crashed = False

    async def __aenter__(self) -> Self:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._plane.folder / "apiserver.crt", self._plane.folder / "apiserver.key")
        async with AsyncExitStack() as stack:
            self._session = await stack.enter_async_context(
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0, ssl=self._credential.tls),
                    timeout=aiohttp.ClientTimeout(),
                    auto_decompress=False,
                    skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type"),
                )
            )
            runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            stack.callback(self._reset, _any)
            await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
            server, direct = f"https://{LOOPBACK}:{runner.addresses[0][1]}", self._direct_kubeconfig
            self.kubeconfig = derive_kubeconfig(direct, direct.parent, server=server, token=self._token)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    @property
    def writes(self) -> list[Request]:
        """Those of `requests` that asked to store or delete something."""
        return [record for record in self.requests if record.is_write]

    def refuse(self, code: int, *, when: Match = _any, times: int | None = None) -> None:
        """Answer with an error in place of the API server.

        Args:
            code: Such as 409, 429 or 500.
            when: Picks the requests.
            times: How many to refuse. By default all, until `restore`.

        Raises:
            ValueError: `code` is not an HTTP error.

        Example:
            ```python
            proxy = await cluster.proxy()
            proxy.refuse(500, when=lambda request: request.subresource == "status", times=2)
            ```
        """
        if code < 400 or code not in list(HTTPStatus):
            raise ValueError(f"{code} is no HTTP error: use one such as 409, 429 or 500")
        self._refusals.append(_Refusal(code, when, math.inf if times is None else times))

    def delay_watches(self, seconds: float, *, when: Match = _any) -> None:
        """Deliver each watch event late, until `restore`, so that the client acts on a stale view.

        Args:
            seconds: How late.
            when: Picks the watches.
        """
        self._delays.append((when, seconds))

    def drop_watches(self, *, when: Match = _any) -> None:
        """Reset the watches that are open.

        Args:
            when: Picks the watches.
        """
        self._reset(lambda record: record.verb == "watch" and when(record))

    def silence_watches(self, *, when: Match = _any) -> list[Request]:
        """Send nothing more on the watches that are open, not even their end, and return them. New ones work.

        Args:
            when: Picks the watches.
        """
        watches = [each for each in self._open if each.record.verb == "watch" and when(each.record)]
        for watch in watches:
            watch.silent = True
        return [watch.record for watch in watches]

    def crash(
        self, kill: Callable[[], object], *, before: int | None = None, after: int | None = None
    ) -> asyncio.Future[Request]:
        """Kill the client at one of its writes.

        That write is never answered, and nothing gets through until `restore`.

        Args:
            kill: Ends the client, as `Running.kill` does.
            before: The number of the write that is not to reach the API server; 1 is the next.
            after: The number of the write that is to be stored first.

        Returns:
            A future that gives the write.

        Raises:
            ValueError: Not exactly one of `before` and `after` is a number from 1.
        """
        number = before if after is None else after
        if number is None or number < 1 or None not in (before, after):
            raise ValueError("give either before= or after=, with the number of a write: 1 is the next one")
        self._crash = _Crash(kill, after is None, number, asyncio.get_running_loop().create_future())
        return self._crash.happened

    def restore(self) -> None:
        """End every refusal, delay and crash. A silenced watch stays silent: its client must notice that itself."""
        self._refusals.clear()
        self._delays.clear()
        self._crash, self._crashed = None, False

    def _reset(self, when: Match) -> None:
        for each in self._open:
            if when(each.record):
                each.reset()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # Require a token: the proxy forwards with its kubeconfig's rights, and any local process can reach it.
        if not secrets.compare_digest(request.headers.get("Authorization", "").encode(errors="replace"), self._bearer):
            return _error(HTTPStatus.UNAUTHORIZED)
        current = _Open(arriving(request.method, request.raw_path, request.headers.get("User-Agent", "")), request)
        self.requests.append(current.record)
        self._open.add(current)
        try:
            with suppress(*_BROKEN):  # One side is gone, and the other learns of it as it would with no proxy.
                if (response := await self._answer(current)) is not None:
                    current.record.last_byte = time.monotonic()
                    return response
            current.reset()
            return web.Response()
        finally:
            self._open.discard(current)

    @property
    def _bearer(self) -> bytes:
        return f"Bearer {self._token}".encode()

    async def _answer(self, current: _Open) -> web.StreamResponse | None:
        """Return the answer to a request, or None if it is to get none."""
        record = current.record
        body = await current.request.clone(client_max_size=_MAX_BODY_BYTES).read()
        crash = self._crash_due_at(record)
        gets_through = not self._crashed and not (crash and crash.before)
        response: web.StreamResponse | None = None
        try:
            if gets_through and (response := self._refusal_of(record)) is None:
                response = await self._forward(current, body)
        finally:
            if crash:
                await self._die(crash, record)
        if crash or self._crashed or not gets_through:
            await asyncio.sleep(_DYING_SECONDS)
            return None
        return response

    def _crash_due_at(self, record: Request) -> _Crash | None:
        if self._crash is None or not record.is_write:
            return None
        self._crash.writes_left -= 1
        return self._crash if self._crash.writes_left == 0 else None

    async def _die(self, crash: _Crash, write: Request) -> None:
        self._crashed = True
        crash.kill()
        await asyncio.sleep(_DYING_SECONDS)
        self._reset(_any)
        if not crash.happened.done():
            crash.happened.set_result(write)

    def _refusal_of(self, record: Request) -> web.Response | None:
        for refusal in self._refusals:
            if refusal.left > 0 and refusal.when(record):
                refusal.left -= 1
                record.code = refusal.code
                return _error(HTTPStatus(refusal.code))
        return None

    async def _forward(self, current: _Open, body: bytes) -> web.StreamResponse | None:
        record, headers = current.record, _end_to_end(current.request.headers)
        if self._credential.token:
            headers.append(("Authorization", f"Bearer {self._credential.token}"))
        url = URL(self._plane.server + record.uri, encoded=True)
        async with self._session.request(
            current.request.method, url, headers=headers, data=body or None, allow_redirects=False
        ) as upstream:
            record.code = upstream.status
            if record.verb == "watch" and upstream.ok:
                return await self._stream(current, upstream)
            answer = await upstream.read()
        if record.verb == "create" and not record.name:
            record.name = text_at(_decoded(answer), "metadata", "name")
        return web.Response(status=upstream.status, headers=_end_to_end(upstream.headers), body=answer)

    async def _stream(self, watch: _Open, upstream: aiohttp.ClientResponse) -> web.StreamResponse | None:
        response = web.StreamResponse(headers=_end_to_end(upstream.headers))
        chunks: asyncio.Queue[tuple[float, bytes | None]] = asyncio.Queue()

        async def receive() -> None:
            end = None
            with suppress(*_BROKEN):
                async for chunk in upstream.content.iter_any():
                    chunks.put_nowait((self._due(watch.record), chunk))
                end = b""
            chunks.put_nowait((self._due(watch.record), end))

        async def deliver() -> web.StreamResponse | None:
            chunk: bytes | None = b""
            while not watch.silent:
                await (response.write(chunk) if chunk else response.prepare(watch.request))
                watch.record.last_byte = time.monotonic()
                due, chunk = await chunks.get()
                await asyncio.sleep(due - time.monotonic())
                if not chunk and not watch.silent:
                    return None if chunk is None else response
                if chunk and chunk.startswith(_ERROR_EVENT):
                    watch.record.code = int_at(_decoded(chunk), "object", "code") or watch.record.code
            await watch.was_reset.wait()
            return None

        delivery, was_reset = asyncio.create_task(deliver()), asyncio.create_task(watch.was_reset.wait())
        tasks: list[asyncio.Task[Any]] = [delivery, was_reset, asyncio.create_task(receive())]
        try:
            await asyncio.wait(tasks[:2], return_when=asyncio.FIRST_COMPLETED)
            return delivery.result() if delivery.done() else None
        finally:
            for task in tasks:
                task.cancel()

    def _due(self, watch: Request) -> float:
        return time.monotonic() + max((seconds for when, seconds in self._delays if when(watch)), default=0)


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _NOT_FORWARDED]


def _decoded(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError:
        return None  # Protobuf, or compressed. The request is forwarded all the same.


def _error(code: HTTPStatus) -> web.Response:
    if code is HTTPStatus.TOO_MANY_REQUESTS:  # As flow control words it, in plain text.
        return web.Response(
            status=code, text="Too many requests, please try again later.", headers={"Retry-After": "1"}
        )
    reason = "InternalError" if code is HTTPStatus.INTERNAL_SERVER_ERROR else code.phrase.replace(" ", "")
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.value, "reason": reason}
    return web.json_response(status | {"message": f"{code.phrase}, {REFUSAL}"}, status=code)
