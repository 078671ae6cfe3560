"""Carrying TCP connections from one network namespace to another.

On threads, so that it works while its owner's event loop is blocked, as it is by `subprocess.run(["kubectl", ...])`.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from upwell.local.ports import LOOPBACK

NewSocket = Callable[[], socket.socket]

_CHUNK_BYTES = 256 * 1024


@contextmanager
def relay(port: int, *, listen: NewSocket, dial: NewSocket, to_port: int | None = None) -> Iterator[None]:
    """Accept on a loopback port of the network that `listen` makes sockets in, and connect in that of `dial`."""
    with listen() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((LOOPBACK, port))
        server.listen(socket.SOMAXCONN)
        accepting = _in_thread(_accept, server, dial, to_port or port)
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)  # Wakes `accept`.
            accepting.join()


def _accept(server: socket.socket, dial: NewSocket, port: int) -> None:
    with suppress(OSError):
        while True:
            _in_thread(_serve, server.accept()[0], dial, port)


def _serve(client: socket.socket, dial: NewSocket, port: int) -> None:
    # If nothing listens on the far side, the client sees its connection closed.
    with client, suppress(OSError), dial() as server:
        server.connect((LOOPBACK, port))
        answering = _in_thread(_copy, server, client)
        _copy(client, server)
        answering.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(_CHUNK_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _in_thread(function: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, name="relay", daemon=True)
    thread.start()
    return thread
