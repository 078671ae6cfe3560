"""Which proxy leads to a server, by the rules of Go's HTTP client and so of kubectl."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from upwell.errors import SetupError


def proxy_for(server: str, proxy_url: str, environ: Mapping[str, str]) -> str | None:
    """Return the proxy for `server`: the kubeconfig's `proxy_url`, or else the one that the environment names."""
    if proxy_url:
        return _checked(proxy_url, "proxy-url")
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    proxy = environ.get(variable) or environ.get(variable.lower())
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exceptions = (environ.get("NO_PROXY") or environ.get("no_proxy") or "").lower().split(",")
    if not proxy or is_loopback(host) or any(_covers(entry.strip(), host, port) for entry in exceptions):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", variable)


def is_loopback(host: str) -> bool:
    """Whether `host` is this machine, without asking a resolver."""
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def without_password(url: str) -> str:
    """Return the scheme, host and port of `url`, for a message."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _checked(proxy: str, source: str) -> str:
    try:
        url = urlsplit(proxy)
        valid = bool(url.hostname) and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SetupError(f"{source} is not a URL; write it like http://proxy.example.com:3128")
    if url.scheme not in ("http", "https"):
        raise SetupError(f"{source} names a {url.scheme} proxy, which is not supported; use an http or https proxy")
    return proxy


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers a server."""
    if entry == "*":
        return True
    address = _address(host)
    try:
        network = ipaddress.ip_network(entry, strict=False)
    except ValueError:
        name, _, only_port = entry.rpartition(":") if ":" in entry else (entry, "", "")
    else:
        return address is not None and address in network
    if not name or only_port not in ("", str(port)):
        return False
    if address is not None:
        return address == _address(name.strip("[]"))
    name = name[1:] if name.startswith("*.") else name
    return host.endswith(name) if name.startswith(".") else host == name or host.endswith(f".{name}")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
