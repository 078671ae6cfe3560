"""The HTTPS server of the webhooks."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import msgspec
from aiohttp import web
from prometheus_client import Counter, Histogram

from upwell.certificates import KeyPair
from upwell.errors import SetupError
from upwell.kube.encoding import JSON, encode_json
from upwell.kube.tls import briefly_a_file
from upwell.runtime.declare.addresses import host_and_port
from upwell.runtime.webhooks.configurations import READY_PATH
from upwell.runtime.webhooks.reviews import failure_status

MAX_ADMISSION_BYTES = 8 * 2**20
"""An object and its predecessor, of at most 3 MiB each."""
MAX_CONVERSION_BYTES = 64 * 2**20
"""The API server sends all of a list in one review."""

_READ_SECONDS = 30
# Far above the API server's 90 s, so that it closes an idle connection first, and never sends on a closed one.
_IDLE_SECONDS = 3600

_REQUESTS = Counter("controller_runtime_webhook_requests_total", "Reviews, by HTTP code.", ["webhook", "code"])
_LATENCY = Histogram("controller_runtime_webhook_latency_seconds", "Time spent on one review.", ["webhook"])

Answer = Callable[[bytes], Awaitable[bytes]]

log = logging.getLogger("upwell")


@dataclass(frozen=True, slots=True)
class _Route:
    answer: Answer
    max_bytes: int
    count: Callable[[], None]
    observe: Callable[[float], None]


class Server:
    """Its certificate can be replaced while it listens."""

    def __init__(self) -> None:
        self.pair: KeyPair | None = None
        self._routes: dict[str, _Route] = {}
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._draining = False

    def route(self, path: str, answer: Answer, *, max_bytes: int = MAX_ADMISSION_BYTES) -> None:
        """Have `answer` answer what is posted to `path`."""
        self._routes[path] = _Route(answer, max_bytes, _REQUESTS.labels(path, 200).inc, _LATENCY.labels(path).observe)

    def present(self, pair: KeyPair) -> None:
        """Use `pair` for new connections. Raises `ssl.SSLError`, with no change, if it is unusable."""
        if pair != self.pair:
            with briefly_a_file(pair.certificate + b"\n" + pair.key) as path:
                for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._tls):  # A failure spoils a context.
                    context.load_cert_chain(path, password=b"")
            self.pair = pair

    async def drain(self, seconds: float) -> None:
        """Go on answering, but end each connection after its answer, so that callers move to other replicas."""
        self._draining = True
        await asyncio.sleep(seconds)

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[int]:
        """Listen at HOST:PORT, and yield the port."""
        host, port = host_and_port(address, may_choose=True)
        server = web.Server(self._handle, access_log=None, keepalive_timeout=_IDLE_SECONDS, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port, ssl_context=self._tls).start()
            except OSError as error:
                raise SetupError(f"cannot listen on {address}: {error.strerror}; choose another address") from None
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        route = self._routes.get(request.path)
        if route and request.method == "POST":
            began = time.monotonic()
            response = await _review(route, request)
            route.observe(time.monotonic() - began)
            if response.status == 200:
                route.count()
            else:
                _REQUESTS.labels(request.path, response.status).inc()
        elif request.path == READY_PATH:
            response = web.Response(text="ok\n")
        else:
            response = _refusal(404, "NotFound", "this replica has no such webhook; is an upgrade under way?")
        if self._draining:
            response.force_close()
        return response


async def _review(route: _Route, request: web.BaseRequest) -> web.Response:
    try:
        body = await _read(request, route.max_bytes)
        if body is None:
            return _refusal(413, "RequestEntityTooLarge", f"the review is larger than {route.max_bytes // 2**20} MiB")
        return web.Response(body=await route.answer(body), content_type=JSON)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return _refusal(400, "BadRequest", f"the review is malformed: {error}")
    except RecursionError:
        return _refusal(400, "BadRequest", "the object is nested too deeply to read")
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return _refusal(400, "BadRequest", "the review did not arrive whole")


async def _read(request: web.BaseRequest, max_bytes: int) -> bytes | None:
    """Return the body, or None as soon as it is known to be too large."""
    if (request.content_length or 0) > max_bytes:
        return None
    if request.content.is_eof() and request.content.total_bytes <= max_bytes:
        return request.content.read_nowait()  # Most have arrived with their headers, and need no timer.
    chunks, size = [], 0
    async with asyncio.timeout(_READ_SECONDS):
        while chunk := await request.content.readany():
            chunks.append(chunk)
            if (size := size + len(chunk)) > max_bytes:
                return None
    return b"".join(chunks)


def _refusal(code: int, reason: str, message: str) -> web.Response:
    # As a Status, whose message the API server passes on to its client.
    return web.Response(status=code, body=encode_json(failure_status(code, reason, message)), content_type=JSON)
