import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from upwell.certificates import Authority, KeyPair


@pytest.fixture
def handshake(tmp_path):
    """Run a strict TLS handshake in memory, with a client that trusts `authority` and asks for `host`."""

    def run(authority, pair, host):
        (tmp_path / "pem").write_bytes(pair.certificate + pair.key)
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(tmp_path / "pem")
        trusting = ssl.create_default_context(cadata=authority.pair.certificate.decode())
        trusting.verify_flags |= ssl.VERIFY_X509_STRICT
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client, server = trusting.wrap_bio(down, up, server_hostname=host), serving.wrap_bio(up, down, server_side=True)
        for side in (client, server):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()

    return run


def test_a_server_certificate_is_valid_for_its_hosts_alone(handshake):
    authority = Authority.create("test")
    hosts = ["hook.shop.svc", "127.77.0.1", "::1"]
    pair = authority.issue("hook", hosts=hosts)
    for host in hosts:
        handshake(authority, pair, host)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(authority, pair, "localhost")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(authority, authority.issue("localhost"), "localhost")


def test_an_authority_that_was_stored_issues_for_those_who_trust_it(handshake):
    first = Authority.create("test")
    loaded = Authority(KeyPair(first.pair.certificate, first.pair.key))
    handshake(first, loaded.issue("hook", hosts=["localhost"]), "localhost")


def test_a_certificate_expires_after_its_lifetime(handshake):
    authority = Authority.create("test")
    pair = authority.issue("hook", hosts=["localhost"], lifetime=timedelta(minutes=-1))
    assert pair.expires < datetime.now(UTC) < authority.pair.expires
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        handshake(authority, pair, "localhost")
