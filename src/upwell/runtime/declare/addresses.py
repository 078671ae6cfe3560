"""The addresses that a process listens on."""

from upwell.errors import SetupError


def host_and_port(address: str, *, may_choose: bool = False) -> tuple[str | None, int]:
    """Return the parts of HOST:PORT, with None for every interface. `may_choose` allows port 0, which is any."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and (0 if may_choose else 1) <= int(port) < 65536):
        raise SetupError(f"cannot listen on {address!r}; write HOST:PORT, or :PORT for every interface")
    return host.strip("[]") or None, int(port)
