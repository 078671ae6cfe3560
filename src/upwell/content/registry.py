"""Pulling from an OCI registry.

The clients on PyPI are built on `requests`, which blocks: a pull that hangs could not be cancelled.
"""

import asyncio
import hashlib
import io
import re
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, TypeVar
from urllib.request import parse_http_list, parse_keqv_list

import aiohttp
import msgspec
from yarl import URL

from upwell.content.credentials import Login, login_for
from upwell.content.errors import unavailable
from upwell.content.options import RegistryOptions
from upwell.content.reference import DIGEST, ImageReference, api_host
from upwell.status.raised import Failure
from upwell.status.text import clip

T = TypeVar("T")

_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_MAX_DOCUMENT_BYTES = 4 * 2**20
_MAX_INDEX_DEPTH = 4
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=15, sock_read=30)


class _Platform(msgspec.Struct):
    os: str = ""
    architecture: str = ""


class Descriptor(msgspec.Struct):
    """Names a blob or a manifest."""

    digest: Annotated[str, msgspec.Meta(pattern=rf"^(?:{DIGEST})\Z")]
    size: Annotated[int, msgspec.Meta(ge=0)]
    platform: _Platform | None = None


class _Manifest(msgspec.Struct):
    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None


class _Settings(msgspec.Struct, rename="pascal"):
    labels: dict[str, str] | None = None


class _Config(msgspec.Struct):
    config: _Settings | None = None


class _Token(msgspec.Struct):
    token: str = ""
    access_token: str = ""


@dataclass(frozen=True, slots=True)
class Image:
    """What a reference stood for when it was looked up."""

    config: Descriptor
    layers: list[Descriptor]


@asynccontextmanager
async def connect(image: ImageReference, options: RegistryOptions) -> AsyncIterator["Repository"]:
    """Yield the repository of `image`. Its login is sent only if the registry asks for one."""
    login = await asyncio.to_thread(login_for, image, options.registry_auth_file)
    plain_http, authorities = options.plain_http, options.registry_ca_file
    secure = image.host not in plain_http
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=await asyncio.to_thread(_trusting, authorities) if authorities else True),
        timeout=_TIMEOUT,
        trust_env=secure,
        headers={"Accept-Encoding": "identity"},
        auto_decompress=False,  # A digest is that of the bytes as they are stored.
        requote_redirect_url=False,  # Blobs are often behind signed URLs.
    ) as session:
        yield Repository(session, image, login, plain_http)


class Repository:
    """One repository, for one pull. All that it returns matches its digest; every failure is `SourceUnavailable`."""

    def __init__(
        self, session: aiohttp.ClientSession, image: ImageReference, login: Login, plain_http: Collection[str]
    ) -> None:
        self._session = session
        self._image = image
        self._login = login
        self._plain_http = plain_http
        self._base = f"{'http' if image.host in plain_http else 'https'}://{api_host(image)}/v2/{image.repository}"
        self._headers = {"Accept": ", ".join((*_MANIFEST_TYPES, "*/*;q=0.1"))}

    async def digest(self) -> str:
        """Return the digest that the tag stands for."""
        return (await self._manifest(str(self._image.tag)))[0]

    async def look_up(self) -> Image:
        """Return the image. From an index that is the one for linux/amd64, or else the first."""
        _, manifest = await self._manifest(self._image.digest or str(self._image.tag))
        for _ in range(_MAX_INDEX_DEPTH):
            if entries := manifest.manifests:
                usual = (entry for entry in entries if entry.platform == _Platform("linux", "amd64"))
                _, manifest = await self._manifest(next(usual, entries[0]).digest)
        if manifest.config is None:
            raise self._failure("its manifest describes no OCI or Docker v2 image")
        return Image(manifest.config, manifest.layers or [])

    async def labels(self, image: Image) -> dict[str, str]:
        """Return the labels in the config of `image`."""
        what, buffer = f"the config {image.config.digest}", io.BytesIO()
        await self._download(f"blobs/{image.config.digest}", buffer, what, _MAX_DOCUMENT_BYTES, image.config.digest)
        settings = self._decode(buffer.getvalue(), _Config, what).config
        return (settings and settings.labels) or {}

    async def download(self, layer: Descriptor, into: IO[bytes]) -> None:
        """Write `layer` to a file."""
        await self._download(f"blobs/{layer.digest}", into, f"the layer {layer.digest}", layer.size, layer.digest)

    async def _manifest(self, name: str) -> tuple[str, _Manifest]:
        what, buffer = f"the manifest {name}", io.BytesIO()
        expected = name if re.fullmatch(DIGEST, name) else None
        digest = await self._download(f"manifests/{name}", buffer, what, _MAX_DOCUMENT_BYTES, expected)
        return digest, self._decode(buffer.getvalue(), _Manifest, what)

    async def _download(self, path: str, into: IO[bytes], what: str, limit: int, expected: str | None) -> str:
        hasher = hashlib.new(expected.partition(":")[0] if expected else "sha256")
        try:
            async with await self._get(path) as response:
                if response.status != 200:
                    raise self._failure(f"{what}: {await self._refusal(response)}")
                async for chunk in response.content.iter_chunked(2**18):
                    if into.tell() + len(chunk) > limit:
                        raise self._failure(f"{what} is longer than the {limit} bytes that it may have")
                    hasher.update(chunk)
                    into.write(chunk)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self._failure(_trouble(error, self._image.host)) from None
        digest = f"{hasher.name}:{hasher.hexdigest()}"
        if expected and digest != expected:
            raise self._failure(f"{what} does not match its digest: what arrived has {digest}")
        return digest

    async def _get(self, path: str) -> aiohttp.ClientResponse:
        url = f"{self._base}/{path}"
        response = await self._session.get(url, headers=self._headers)
        # After a redirect the challenge is another host's, which has no claim to the login.
        if response.status != 401 or response.history:
            return response
        async with response:
            scheme, _, parameters = response.headers.get("WWW-Authenticate", "").partition(" ")
        if scheme.lower() == "bearer":
            self._headers["Authorization"] = await self._bearer(parameters)
        elif basic := self._login.basic:
            self._headers["Authorization"] = basic
        return await self._session.get(url, headers=self._headers)

    async def _bearer(self, parameters: str) -> str:
        if self._login.registrytoken:
            return f"Bearer {self._login.registrytoken}"
        challenge = parse_keqv_list([item for item in parse_http_list(parameters) if item.partition("=")[2]])
        realm = URL(challenge.get("realm", ""))
        if realm.scheme != "https" and realm.host_port_subcomponent not in self._plain_http:
            raise self._failure(f"its token service {str(realm)!r} has no TLS; to allow that, add it to --plain-http")
        query = {"scope": f"repository:{self._image.repository}:pull"}
        query |= {name: challenge[name] for name in ("service", "scope") if name in challenge}
        if token := self._login.identitytoken:
            form = query | {"grant_type": "refresh_token", "refresh_token": token, "client_id": "upwell"}
            # A redirect would take the form, token and all, to another host.
            request = self._session.post(realm, data=form, allow_redirects=False)
        else:
            headers = {"Authorization": basic} if (basic := self._login.basic) else {}
            request = self._session.get(realm.update_query(query), headers=headers)
        async with request as response:
            if response.status != 200:
                raise self._failure(f"its token service: {await self._refusal(response)}")
            granted = self._decode(await _beginning(response), _Token, "the answer of its token service")
        return f"Bearer {granted.token or granted.access_token}"

    async def _refusal(self, response: aiohttp.ClientResponse) -> str:
        try:
            said = f" ({clip(msgspec.json.decode(await _beginning(response))['errors'][0]['message'], max_bytes=200)})"
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
            said = ""  # A proxy's page.
        fix = f"; {'check the' if self._login else 'add'} credentials for {self._image.host} in --registry-auth-file"
        return f"HTTP {response.status}{said}{fix if response.status in (401, 403) else ''}"

    def _decode(self, data: bytes, kind: type[T], what: str) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._failure(f"{what} is malformed: {error}") from None

    def _failure(self, problem: str) -> Failure:
        return unavailable(f"cannot pull {self._image}: {problem}")


def _trusting(authorities: Path) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(authorities)
    except OSError as error:
        raise unavailable(f"cannot read PEM certificates from {authorities}: {error.strerror}") from None
    return context


async def _beginning(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < _MAX_DOCUMENT_BYTES and (chunk := await response.content.readany()):
        body += chunk
    return body


def _trouble(error: Exception, host: str) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"the certificate of {error.host} is not trusted ({why}); pass its authority in --registry-ca-file"
    if isinstance(error, aiohttp.ClientConnectorSSLError):
        return f"no TLS connection to {error.host}:{error.port}; if it has no TLS, pass --plain-http {host}"
    if isinstance(error, aiohttp.ClientResponseError):  # Its own words hold the URL, which may be a signed one.
        return f"the answer is not what a registry sends: {error.message or type(error).__name__}"
    if isinstance(error, TimeoutError):
        return "the registry did not answer in time"
    return str(error) or type(error).__name__
