"""HTTP to one API server: connections, credentials, deadlines, and the retries that are safe.

A kept-alive connection can die unnoticed, and the request that finds out cannot tell whether it arrived. One that is
safe to repeat is sent again on a new connection. The others are never sent twice, so they avoid the risk instead:
their connections are reused only while warm. Watches have connections of their own, outside every limit.
"""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from enum import Enum, auto
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from upwell.kube.config import Config
from upwell.kube.credentials import Credential, Credentials
from upwell.kube.depth import MAX_DEPTH, PLACEHOLDER
from upwell.kube.encoding import JSON, JSON_PATCH
from upwell.kube.errors import ApiError, error_from
from upwell.kube.jitter import jitter
from upwell.kube.proxy import is_loopback
from upwell.kube.saved import SavedAnswer
from upwell.kube.unreachable import no_answer
from upwell.kube.warnings import MAX_HEADER_BYTES, MAX_HEADERS, ServerWarnings

REQUEST_TIMEOUT = 60.0
CONNECT_TIMEOUT = 10.0
MAX_CONNECTIONS = 64
MAX_RETRIES = 10
HEARTBEAT = 30.0

Params = Mapping[str, str | int]

_IMPERSONATE_USER = "Impersonate-User"
_NO_ANSWER = (aiohttp.ClientError, OSError)
_DROPPED = (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError, aiohttp.ClientConnectionResetError)


class _Pool(Enum):
    KEPT = auto()  # Requests that are safe to repeat.
    WARM = auto()  # Requests that are not.
    NEW = auto()  # Watches and second tries.
    SOCKET = auto()  # WebSockets.


_CONNECTORS: Mapping[_Pool, Mapping[str, Any]] = {
    _Pool.KEPT: {"limit": MAX_CONNECTIONS, "keepalive_timeout": 30},
    _Pool.WARM: {"limit": MAX_CONNECTIONS, "keepalive_timeout": 1},
    _Pool.NEW: {"limit": 0, "force_close": True},
    _Pool.SOCKET: {"limit": 0, "force_close": True},
}


class Transport:
    """Sends requests to the server that a `Config` names. Whatever goes wrong is raised as an `ApiError`."""

    def __init__(self, config: Config, *, user_agent: str) -> None:
        self.fence: Callable[[], None] | None = None
        """Called as late as can be before a write leaves. It raises `ApiError` to keep the write from being sent."""
        self.on_answer: Callable[[str, int], None] | None = None
        """Called with the method and the status code of each request that is answered."""
        self.config = config
        self.user_agent = user_agent
        self._credentials = Credentials(config)
        url = URL(config.server)
        self._base = (url.scheme, url.raw_authority, url.raw_path.rstrip("/"))
        self._encrypted = url.scheme == "https"
        # On loopback, compression only costs both sides time.
        encoding = "gzip" if config.compression and not is_loopback(url.host or "") else "identity"
        self._headers = [("User-Agent", user_agent), ("Accept-Encoding", encoding)]
        self._basic = config.basic_auth and f"Basic {base64.b64encode(':'.join(config.basic_auth).encode()).decode()}"
        self._sessions: dict[_Pool, aiohttp.ClientSession] = {}
        self._warnings = ServerWarnings()
        self._closed = False

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self.config.server

    async def close(self) -> None:
        """Close every connection."""
        self._closed = True
        await self._credentials.close()
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: bytes | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
        guarded: bool = False,
        as_user: str | None = None,
        saved: SavedAnswer | None = None,
    ) -> bytes:
        """Return the body of a successful answer. `path` is already quoted, as `ApiResource.path` returns it.

        A 401 renews the credentials once, and a 429 is waited out. `timeout` is the seconds for all of that, apart
        from the time that a credential plugin takes. `guarded` says that the body holds a resourceVersion, so that
        sending it twice cannot apply it twice. `as_user` is impersonated, in place of whomever the config names.
        `saved` is returned if it has not changed, and is otherwise replaced.
        """
        if body and PLACEHOLDER in body:
            raise ApiError(400, "TooDeep", f"the write would lose what is nested more than {MAX_DEPTH} levels deep")
        url = self._url(path, params)
        headers = _headers(accept, None if body is None else content_type, as_user, saved)
        repeatable = guarded or method in ("GET", "HEAD", "PUT") or (method == "PATCH" and content_type != JSON_PATCH)
        pool = _Pool.KEPT if repeatable else _Pool.WARM
        retries, renewed = 0, False
        while True:
            credential = self._credentials.latest
            if credential.good_until <= time.time():
                credential = await self._credentials.renew(credential)
            started = time.monotonic()
            try:
                async with (
                    asyncio.timeout(timeout),
                    self._send(pool, method, url, headers, credential, body) as response,
                ):
                    answer = await response.read()
            except _NO_ANSWER as error:
                if self.fence and method != "GET":
                    self.fence()
                if pool is not _Pool.KEPT or not _was_dropped(error):
                    raise no_answer(error, self.config, may_have_written=not repeatable) from None
                pool, timeout = _Pool.NEW, timeout - (time.monotonic() - started)
                continue
            self._warnings.show(response.headers.getall("Warning", ()))
            if self.on_answer:
                self.on_answer(method, response.status)
            if saved and response.status in (200, 304):
                return saved.body if response.status == 304 else saved.replace(response.headers.get("ETag", ""), answer)
            if response.status < 300:
                return answer
            timeout -= time.monotonic() - started
            refusal = self._refusal(response, answer)
            if refusal.code == 401 and not renewed and await self._renewed(credential):
                renewed = True
                continue
            delay = _retry_delay(response, refusal, repeatable)
            if delay is None or delay >= timeout or retries == MAX_RETRIES:
                raise refusal
            await asyncio.sleep(delay)
            retries, timeout = retries + 1, timeout - delay

    @asynccontextmanager
    async def stream(self, path: str, *, params: Params, silence: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Enter once the server has accepted a GET, and give its body in pieces. Fails after `silence` idle seconds."""
        credential = await self._credential()
        url, headers = self._url(path, params), {"Accept": JSON, "Accept-Encoding": "identity"}
        limits = aiohttp.ClientTimeout(sock_connect=min(CONNECT_TIMEOUT, silence), connect=silence, sock_read=silence)
        try:
            for last_try in (False, True):
                async with self._send(_Pool.NEW, "GET", url, headers, credential, None, timeout=limits) as response:
                    self._warnings.show(response.headers.getall("Warning", ()))
                    if response.status < 300:
                        yield response.content.iter_any()
                        return
                    refusal = self._refusal(response, await response.read())
                if last_try or refusal.code != 401 or not await self._renewed(credential):
                    raise refusal
                credential = self._credentials.latest
        except _NO_ANSWER as error:
            raise no_answer(error, self.config) from None

    @asynccontextmanager
    async def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocols: Sequence[str]
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """Enter once the server has accepted a WebSocket. Opening one counts as a write, and is never repeated."""
        url = self._url(path, None).extend_query(query)
        try:
            for last_try in (False, True):
                credential = await self._credential()
                if self.fence:
                    self.fence()
                try:
                    async with asyncio.timeout(REQUEST_TIMEOUT):
                        socket = await (self._sessions.get(_Pool.SOCKET) or self._open(_Pool.SOCKET)).ws_connect(
                            url,
                            protocols=protocols,
                            headers=self._authorized({}, credential),
                            ssl=credential.tls,
                            server_hostname=self.config.tls_server_name if self._encrypted else None,
                            heartbeat=HEARTBEAT,
                        )
                    break
                except ApiError as refusal:
                    if last_try or refusal.code != 401 or not await self._renewed(credential):
                        raise
        except _NO_ANSWER as error:
            raise no_answer(error, self.config, may_have_written=True) from None
        async with socket:
            yield socket

    async def _upgrade(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Raise the server's own words for refusing a WebSocket, which aiohttp would throw away."""
        response = await _send_once(request, send)
        self._warnings.show(response.headers.getall("Warning", ()))
        if response.status >= 300:
            raise self._refusal(response, await response.read())
        return response

    async def _credential(self) -> Credential:
        credential = self._credentials.latest
        return credential if credential.good_until > time.time() else await self._credentials.renew(credential)

    def _authorized(self, headers: dict[str, str], credential: Credential) -> dict[str, str] | list[tuple[str, str]]:
        authorization = f"Bearer {credential.token}" if credential.token else self._basic
        if authorization and self._encrypted:  # Like kubectl, never send a token in the clear.
            headers["Authorization"] = authorization
        return headers if _IMPERSONATE_USER in headers else [*headers.items(), *self.config.impersonation]

    def _url(self, path: str, params: Params | None) -> URL:
        if not path.startswith("/"):
            raise ValueError(f"a request's path must start with '/', and {path!r} does not")
        scheme, authority, prefix = self._base
        query = _query(tuple(params.items())) if params else ""
        return URL.build(scheme=scheme, authority=authority, path=prefix + path, query_string=query, encoded=True)

    def _send(
        self,
        pool: _Pool,
        method: str,
        url: URL,
        headers: dict[str, str],
        credential: Credential,
        body: bytes | None,
        **options: Any,
    ) -> "aiohttp.client._RequestContextManager":
        session = self._sessions.get(pool) or self._open(pool)
        fence = self.fence if method != "GET" else None
        if fence:
            fence()
        return session.request(
            method,
            url,
            data=body and (_FencedBody(body, fence) if fence else aiohttp.BytesPayload(body)),
            headers=self._authorized(headers, credential),
            ssl=credential.tls,
            server_hostname=self.config.tls_server_name if self._encrypted else None,
            allow_redirects=False,
            **options,
        )

    def _open(self, pool: _Pool) -> aiohttp.ClientSession:
        if self._closed:
            raise RuntimeError("this client is closed; use it inside its `async with` block")
        session = self._sessions[pool] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(**_CONNECTORS[pool]),
            headers=self._headers,
            proxy=self.config.proxy,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_send_once,) if pool is _Pool.WARM else (self._upgrade,) if pool is _Pool.SOCKET else (),
            max_headers=MAX_HEADERS,
            max_field_size=MAX_HEADER_BYTES,
        )
        return session

    async def _renewed(self, refused: Credential) -> bool:
        """Renew a credential that got a 401, and say whether the new one is any different."""
        new = await self._credentials.renew(refused)
        return new.token != refused.token or new.tls is not refused.tls

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> ApiError:
        if response.status == 401:  # The server says only "Unauthorized".
            message = f"the API server at {self.server} refused the credentials; log in again, or get a new kubeconfig"
            return ApiError(401, "Unauthorized", message)
        if response.status < 400:
            message = f"{self.server} answered with a redirect, which is not followed; check the server's address"
            return ApiError(response.status, "Redirected", message)
        return error_from(body, code=response.status)


class _FencedBody(aiohttp.BytesPayload):
    """Asks the fence again once a connection is there: the process may have been paused while it waited for one."""

    def __init__(self, body: bytes, fence: Callable[[], None]) -> None:
        super().__init__(body)
        self._fence = fence

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self._fence()
        await super().write_with_length(writer, content_length)


def _headers(accept: str, content_type: str | None, as_user: str | None, saved: SavedAnswer | None) -> dict[str, str]:
    headers = {"Accept": accept, "Content-Type": content_type} if content_type else {"Accept": accept}
    if as_user:
        headers[_IMPERSONATE_USER] = as_user
    if saved and saved.etag:
        headers["If-None-Match"] = saved.etag
    return headers


@lru_cache(maxsize=64)
def _query(params: tuple[tuple[str, str | int], ...]) -> str:
    return urlencode(params)


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Hide a dropped connection from aiohttp, which would repeat a DELETE: by then the name may be a new object's."""
    try:
        return await send(request)
    except _DROPPED as error:
        if not _was_dropped(error):
            raise
        raise aiohttp.ClientConnectionError(str(error)) from error.__cause__


def _was_dropped(error: Exception) -> bool:
    return isinstance(error, _DROPPED) and not isinstance(error, aiohttp.ClientConnectorError)


def _retry_delay(response: aiohttp.ClientResponse, refusal: ApiError, repeatable: bool) -> float | None:
    """Return the seconds to wait if the server asks for another try. After a 5xx the first try may have had effect."""
    asked = response.headers.get("Retry-After", "")
    if not asked.isdecimal() or not (refusal.code == 429 or (refusal.code >= 500 and repeatable)):
        return None
    return float(asked) + jitter(0, 0.25)
