"""TLS contexts from PEM text, without leaving a private key on disk."""

import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from upwell.documents.encoding import to_text
from upwell.errors import SetupError
from upwell.kube.config import Config


def tls_context(config: Config, certificate_and_key: bytes | None) -> ssl.SSLContext:
    """Return a context that trusts what `config` trusts, and presents the certificate if there is one."""
    # Not create_default_context: from Python 3.13 it refuses the authorities of many older clusters, which Go accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if config.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif config.certificate_authority is None:
        context.load_default_certs()
    else:
        try:
            # ssl takes only ASCII, and the comments between certificates need not be.
            context.load_verify_locations(cadata="".join(filter(str.isascii, to_text(config.certificate_authority))))
        except (ssl.SSLError, ValueError):
            raise SetupError("certificate-authority holds no PEM certificate; get a new kubeconfig") from None
    if certificate_and_key:
        _present(context, certificate_and_key)
    return context


def _present(context: ssl.SSLContext, pem: bytes) -> None:
    try:
        with briefly_a_file(pem) as path:
            context.load_cert_chain(path, password=_refuse_passphrase)
    except ssl.SSLError as error:
        problem = "do not belong together" if "MISMATCH" in (error.reason or "") else "are not a usable PEM pair"
        raise SetupError(f"the client certificate and its key {problem}; get new credentials") from None


def _refuse_passphrase() -> NoReturn:
    # Without this callback OpenSSL would prompt on the terminal, and block the event loop.
    raise SetupError("a client key with a passphrase is not supported; decrypt it, or use an exec plugin")


@contextmanager
def briefly_a_file(data: bytes) -> Iterator[Path]:
    """The ssl module loads keys only by path. On Linux that can be memory; elsewhere it is a private folder."""
    if sys.platform == "linux" and hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("key"), "wb") as memory:
            memory.write(data)
            memory.flush()
            yield Path(f"/proc/self/fd/{memory.fileno()}")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pair.pem")
        path.write_bytes(data)
        yield path
