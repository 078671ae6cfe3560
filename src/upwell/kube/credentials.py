"""Keeping credentials current: files rotate, and what a plugin issues expires."""

import asyncio
import logging
import math
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from upwell.documents.encoding import to_text
from upwell.errors import SetupError
from upwell.kube.config import Config
from upwell.kube.errors import ApiError
from upwell.kube.exec_plugin import run_plugin
from upwell.kube.tls import tls_context

REREAD_SECONDS = 60.0
EXPIRY_MARGIN = 10.0

log = logging.getLogger("upwell.kube")


@dataclass(slots=True)
class Credential:
    """What one request presents. `good_until` is wall-clock time, which goes on while a laptop sleeps."""

    token: str | None = field(repr=False)
    tls: ssl.SSLContext
    good_until: float


class Credentials:
    """Hands out the current credential. However many requests need a new one, it is fetched once."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._pem: bytes | None = None
        self._tls: ssl.SSLContext | None = None
        self._renewal: asyncio.Task[Credential | SetupError] | None = None
        self.latest = Credential(None, self._context(None), 0) if config.exec_plugin else self._read()

    async def renew(self, stale: Credential) -> Credential:
        """Return the successor of `stale`, which has expired or was refused."""
        if self.latest is not stale:
            return self.latest
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._fetch())
        # Shielded: one request that is cancelled must not end a login that others wait for.
        outcome = await asyncio.shield(self._renewal)
        if isinstance(outcome, SetupError):
            raise ApiError(0, "CredentialsFailed", str(outcome))
        return outcome

    async def close(self) -> None:
        """End a plugin that is still running."""
        if self._renewal is not None and self._renewal.cancel():
            await asyncio.wait([self._renewal])

    async def _fetch(self) -> Credential | SetupError:
        plugin = self._config.exec_plugin
        if plugin is None:
            self._reread()
            return self.latest
        try:
            issued = await run_plugin(plugin, self._config)
            pem = _joined((issued.client_certificate_data or "").encode(), (issued.client_key_data or "").encode())
            expiry = issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf
            # Plugins that cache give the same token until its last moment: do not run one for every request until then.
            good_until = expiry - EXPIRY_MARGIN if expiry - EXPIRY_MARGIN > time.time() else expiry
            self.latest = Credential(_checked(issued.token), self._context(pem), good_until)
        except SetupError as error:
            return error
        return self.latest

    def _reread(self) -> None:
        try:
            self.latest = self._read()
        except SetupError as error:
            # Caught in mid-rotation, most likely. What was read before may well be valid still.
            log.warning("keeping the credentials read earlier: %s", error)
            self.latest = Credential(self.latest.token, self.latest.tls, time.time() + REREAD_SECONDS)

    def _read(self) -> Credential:
        config = self._config
        token = _read_text(config.token) if isinstance(config.token, Path) else config.token
        pem = _joined(_content(config.client_certificate), _content(config.client_key))
        rotates = any(isinstance(part, Path) for part in (config.token, config.client_certificate, config.client_key))
        return Credential(_checked(token), self._context(pem), time.time() + REREAD_SECONDS if rotates else math.inf)

    def _context(self, pem: bytes | None) -> ssl.SSLContext:
        # Connections are pooled by context: the same one keeps them, and a new certificate leaves them behind.
        if self._tls is None or pem != self._pem:
            self._tls, self._pem = tls_context(self._config, pem), pem
        return self._tls


def _joined(certificate: bytes, key: bytes) -> bytes | None:
    return b"\n".join((certificate, key)) if certificate else None


def _content(source: bytes | Path | None) -> bytes:
    return _read_text(source).encode() if isinstance(source, Path) else source or b""


def _read_text(source: Path) -> str:
    try:
        content = to_text(source.read_bytes())
    except OSError as error:
        raise SetupError(
            f"cannot read the credential {source}: {error.strerror}; check the path and its mode"
        ) from None
    if not content.strip():
        raise SetupError(f"the credential {source} is empty; get new credentials")
    return content


def _checked(token: str | None) -> str | None:
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise SetupError("the token has a line break or a character that no token has; copy it again, as one line")
    return token or None
