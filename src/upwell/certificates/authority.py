"""A small certificate authority, for a local control plane and for webhooks."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True, repr=False)
class KeyPair:
    """A certificate and its private key, as PEM."""

    certificate: bytes
    key: bytes

    @property
    def expires(self) -> datetime:
        """When the certificate stops being valid. Raises `ValueError` if it is not PEM."""
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc


class Authority:
    """Signs certificates with `pair`. Keys are P-256, which unlike RSA take no time to make."""

    def __init__(self, pair: KeyPair) -> None:
        self.pair = pair

    @classmethod
    def create(cls, name: str, *, lifetime: timedelta = _LIFETIME) -> Self:
        """Return a new, self-signed authority with the common name `name`, valid for `lifetime` from now."""
        key = _new_key()
        certificate = _draft(_subject(name), key, lifetime, is_authority=True).issuer_name(_subject(name))
        return cls(_pair(certificate.sign(key, hashes.SHA256()), key))

    def issue(
        self, name: str, *, group: str | None = None, hosts: Sequence[str] = (), lifetime: timedelta = _LIFETIME
    ) -> KeyPair:
        """Return a new key, and a certificate for it that is valid for `lifetime` from now.

        As a client's, it identifies the Kubernetes user `name` in `group`. With `hosts`, which are DNS names and IP
        addresses, it is also a server's certificate for those.

        Raises `ValueError` if `name` is not 1 to 64 bytes long, a host is not ASCII, or the authority's pair is not
        PEM with an elliptic curve key.
        """
        issuer = x509.load_pem_x509_certificate(self.pair.certificate)
        signer = serialization.load_pem_private_key(self.pair.key, password=None)
        if not isinstance(signer, ec.EllipticCurvePrivateKey):
            raise ValueError("the authority's key is not an elliptic curve key")
        key = _new_key()
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH, *([ExtendedKeyUsageOID.SERVER_AUTH] if hosts else [])]
        certificate = (
            _draft(_subject(name, group), key, lifetime, is_authority=False)
            .issuer_name(issuer.subject)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
            .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        )
        if hosts:
            certificate = certificate.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        return _pair(certificate.sign(signer, hashes.SHA256()), key)


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _subject(name: str, group: str | None = None) -> x509.Name:
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    return x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta, *, is_authority: bool
) -> x509.CertificateBuilder:
    # Key usage and key identifiers are what the strict verification of Python 3.13 and later insists on.
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> KeyPair:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    return KeyPair(certificate.public_bytes(pem), private)
