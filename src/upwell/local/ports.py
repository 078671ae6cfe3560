"""Choosing loopback ports that nobody takes before their server starts."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LOOPBACK = "127.0.0.1"


@contextmanager
def reserve_port() -> Iterator[int]:
    """Yield a free loopback port for a server that sets SO_REUSEADDR, as Go's and asyncio's do.

    On Linux the kernel gives that port to no one else for the length of the block, even while its server restarts.
    Other systems do not let a server bind beside a reservation, so there the port is only known to have been free.

    Raises:
        OSError: If no port is free.

    Example:
        >>> from upwell.local import reserve_port
        >>> with reserve_port() as port:
        ...     flag = f"--listen=127.0.0.1:{port}"
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        port: int = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port


def is_port_free(port: int) -> bool:
    """Whether a server could listen on a loopback port now.

    Args:
        port: The port's number.

    Raises:
        OverflowError: If `port` is not from 0 to 65535.

    Example:
        >>> import socket
        >>> from upwell.local import is_port_free
        >>> with socket.create_server(("127.0.0.1", 0)) as server:
        ...     is_port_free(server.getsockname()[1])
        False
    """
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
