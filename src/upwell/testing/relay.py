"""A network that fails on demand."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from upwell.local.ports import LOOPBACK
from upwell.testing.kubeconfigs import derive_kubeconfig

_CHUNK_BYTES = 64 * 1024


@dataclass(eq=False)
class _Connection:
    ends: list[asyncio.StreamWriter] = field(default_factory=list)
    swallowed: bool = False

    def abort(self) -> None:
        for end in self.ends:
            end.transport.abort()


class Relay:
    """A TCP relay on loopback in front of the API server. Clients that use `kubeconfig` go through it."""

    kubeconfig: Path

    def __init__(self, server: str, kubeconfig: Path) -> None:
        self._upstream_port = urlsplit(server).port
        self._direct_kubeconfig = kubeconfig
        self._state: Literal["open", "swallowing", "cut"] = "open"
        self._connections: dict[_Connection, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        self._listener = await asyncio.start_server(self._accept, LOOPBACK, 0)
        server = f"https://{LOOPBACK}:{self._listener.sockets[0].getsockname()[1]}"
        self.kubeconfig = derive_kubeconfig(self._direct_kubeconfig, self._direct_kubeconfig.parent, server=server)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._listener.close()
        self.cut()
        await asyncio.gather(*self._connections.values())
        await self._listener.wait_closed()

    def swallow(self) -> None:
        """Drop every byte and close nothing, as a firewall does that has forgotten its connections."""
        self._state = "swallowing"
        for connection in self._connections:
            connection.swallowed = True

    def cut(self) -> None:
        """Reset every connection, and each new one."""
        self._state = "cut"
        for connection in self._connections:
            connection.abort()

    def restore(self) -> None:
        """Let new connections through. Those that were swallowed stay silent: a client must notice that itself."""
        self._state = "open"

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection([writer], swallowed=self._state == "swallowing")
        if self._state == "cut":
            connection.abort()
        else:
            self._connections[connection] = asyncio.create_task(self._serve(connection, reader, writer))

    async def _serve(self, connection: _Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            upstream_reader, upstream_writer = await asyncio.open_connection(LOOPBACK, self._upstream_port)
        except OSError:
            connection.abort()  # The API server is down, and the client should see that.
        else:
            connection.ends.append(upstream_writer)
            replies = asyncio.create_task(_pump(connection, upstream_reader, writer))
            await _pump(connection, reader, upstream_writer)
            connection.abort()
            await replies
        finally:
            del self._connections[connection]


async def _pump(connection: _Connection, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):  # A reset is one more way for a connection to end.
        while data := await source.read(_CHUNK_BYTES):
            if not connection.swallowed:
                sink.write(data)
                await sink.drain()
    if not connection.swallowed:
        sink.close()
