"""A webhook's serving certificate, and replacing it with no refused request. Pure, but for new keys.

Each certificate has an authority of its own, whose key is thrown away. A successor goes through two steps: its
authority joins the bundle, and once every caller trusts that, it becomes the certificate that is served.
"""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from upwell.certificates.authority import Authority, KeyPair

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=120)
PROPAGATION = timedelta(minutes=1)
"""How long every API server is given to see a new bundle."""

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----\n?", re.DOTALL)


@dataclass(frozen=True, slots=True, repr=False)
class Certificates:
    """The content of a webhook's Secret: the authorities to trust, what is served, and what will be.

    Example:
        ```python
        from datetime import UTC, datetime

        from upwell.certificates import Certificates

        first = Certificates.from_data({}).advanced("hooks", "shop", now=datetime.now(UTC), is_trusted=False)
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hooks"}, "data": first.to_data()}
        ```
    """

    bundle: bytes
    serving: KeyPair | None
    successor: KeyPair | None = None

    @classmethod
    def from_data(cls, data: Mapping[str, str]) -> Self:
        """Return what a Secret's `data` holds. What is damaged counts as missing."""
        files = {key: base64.b64decode(value or "") for key, value in data.items()}
        bundle = files.get("ca.crt") or files.get("olmCAKey", b"")  # OLM v0's name for the authority's certificate.
        return cls(bundle, _pair(files, "tls"), _pair(files, "next"))

    def to_data(self) -> dict[str, str]:
        """Return this as a Secret's `data`."""
        files = {"ca.crt": self.bundle}
        for stem, pair in (("tls", self.serving), ("next", self.successor)):
            files |= {f"{stem}.crt": pair.certificate, f"{stem}.key": pair.key} if pair else {}
        return {key: base64.b64encode(value).decode() for key, value in files.items()}

    @property
    def next_step(self) -> datetime | None:
        """When `advanced` will next have something to do."""
        if self.successor:
            return self.successor.expires - LIFETIME + PROPAGATION
        return self.serving.expires - RENEW_BEFORE if self.serving else None

    def advanced(self, service: str, namespace: str, *, now: datetime, is_trusted: bool) -> Self:
        """Return the content after whichever step is due.

        Args:
            service: The Service that callers dial.
            namespace: That Service's.
            now: The time.
            is_trusted: Whether every caller has `bundle`.
        """
        valid = b"".join(unexpired(self.bundle, now))
        if not valid or self.serving is None or self.serving.expires <= now:
            authority, pair = _issue(service, namespace)
            return type(self)(authority + valid, pair)
        if self.next_step and now < self.next_step:
            return self
        if self.successor is None:
            return replace(self, bundle=valid).with_successor(service, namespace)
        return replace(self, serving=self.successor, successor=None) if is_trusted else self

    def with_successor(self, service: str, namespace: str) -> Self:
        """Return the content after the first step, due or not. The arguments are those of `advanced`."""
        authority, pair = _issue(service, namespace)
        return replace(self, bundle=authority + self.bundle, successor=pair)

    def without_predecessors(self) -> Self:
        """Return the content with only the newest authority: for when every server has taken up its certificate."""
        return self if self.successor else replace(self, bundle=b"".join(_PEM.findall(self.bundle)[:1]))


def unexpired(bundle: bytes, now: datetime) -> list[bytes]:
    """Return each certificate of a bundle that is sound and has not expired, as PEM."""
    return [pem.rstrip() + b"\n" for pem in _PEM.findall(bundle) if (_expiry(pem) or now) > now]


def _issue(service: str, namespace: str) -> tuple[bytes, KeyPair]:
    authority = Authority.create("upwell-webhooks", lifetime=LIFETIME)
    hosts = [f"{service}.{namespace}{suffix}" for suffix in ("", ".svc", ".svc.cluster.local")]
    return authority.pair.certificate, authority.issue(service, hosts=hosts, lifetime=LIFETIME)


def _pair(files: Mapping[str, bytes], stem: str) -> KeyPair | None:
    pair = KeyPair(files.get(f"{stem}.crt", b""), files.get(f"{stem}.key", b""))
    return pair if b"PRIVATE KEY" in pair.key and _expiry(pair.certificate) else None


def _expiry(certificate: bytes) -> datetime | None:
    try:
        return KeyPair(certificate, b"").expires
    except ValueError:
        return None
