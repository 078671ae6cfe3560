"""Saying in one line why no answer came, and what to do about it."""

import os
import ssl

import aiohttp

from upwell.kube.config import Config
from upwell.kube.errors import ApiError, one_line
from upwell.kube.proxy import without_password

_CHECK_CLUSTER = "check that the cluster is running and that the kubeconfig's context is the right one"
_CHECK_PROXY = "check proxy-url in the kubeconfig, or HTTPS_PROXY and NO_PROXY"
_EXPIRED = (9, 10)  # OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and _HAS_EXPIRED
_WRONG_NAME = (62, 64)  # X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH


def no_answer(error: Exception, config: Config, *, may_have_written: bool = False) -> ApiError:
    """Return `error`, raised by the HTTP client, in words that stay the same while the fault does."""
    server = f"the API server at {config.server}"
    if config.proxy:
        server += f" through the proxy {without_password(config.proxy)}"
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError | aiohttp.ConnectionTimeoutError):
        cause, fix = _why_no_connection(error)
        return ApiError(0, "ConnectionFailed", f"cannot connect to {server}: {cause}; {fix}")
    fix = "the write may have been made, so look before repeating it" if may_have_written else _CHECK_CLUSTER
    if isinstance(error, TimeoutError):
        return ApiError(0, "Timeout", f"{server} did not answer in time; {fix}")
    if isinstance(error, aiohttp.ClientResponseError):
        return ApiError(0, "ConnectionFailed", f"{server} does not speak HTTP; check its scheme and port")
    if isinstance(error.__cause__, ssl.SSLError) and "CERTIFICATE" in (error.__cause__.reason or ""):
        return ApiError(0, "ConnectionFailed", f"{server} refused the client certificate; get new credentials")
    return ApiError(0, "ConnectionFailed", f"lost the connection to {server}; {fix}")


def _why_no_connection(error: Exception) -> tuple[str, str]:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status} {one_line(error.message.encode(errors='replace'))}", _CHECK_PROXY
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return _why_untrusted(error.certificate_error)
    if isinstance(error, aiohttp.ClientSSLError):
        reason = str(getattr(error.os_error, "reason", None) or "no reason given").replace("_", " ").lower()
        return f"the TLS handshake failed ({reason})", "check the server's scheme and port"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return f"the name {error.host} does not resolve", "check the address, and any VPN that it needs"
    fix = _CHECK_PROXY if isinstance(error, aiohttp.ClientProxyConnectionError) else _CHECK_CLUSTER
    if isinstance(error, aiohttp.ClientConnectorError):
        return (os.strerror(error.errno).lower() if error.errno else "the connection failed"), fix
    return "timed out", fix


def _why_untrusted(error: Exception) -> tuple[str, str]:
    code = getattr(error, "verify_code", None)
    cause = f"its certificate is not trusted ({str(getattr(error, 'verify_message', error)).rstrip('.')})"
    if code in _WRONG_NAME:
        return cause, "set tls-server-name in the kubeconfig to a name in the certificate"
    if code in _EXPIRED:
        return cause, "renew it, or correct this machine's clock"
    return cause, "set certificate-authority in the kubeconfig to this cluster's, or get a new kubeconfig"
