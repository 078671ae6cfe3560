import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
import pytest_asyncio

from upwell.kube import load_config
from upwell.local import ControlPlane


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def plane():
    """An API server for this module alone, so that a test may restart it."""
    async with ControlPlane(controllers=False, nodes=0) as plane:
        yield plane


@pytest.fixture
def config(plane):
    return load_config(plane.kubeconfig)


@pytest.fixture
async def client(plane, config):
    async with plane.client() as client:
        namespace = await client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "t-"}})
        client.namespace = namespace["metadata"]["name"]
        yield client


class Tunnel:
    """A CONNECT proxy that leads only to the API server, and can lose its answers."""

    def __init__(self, port):
        self.port = port
        self.requests = []
        self.swallow = self.drop_next_answer = False
        self.writers = []

    async def serve(self, reader, writer):
        self.requests.append(await reader.readuntil(b"\r\n\r\n"))
        answers, server = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers += [writer, server]
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(self.copy(reader, server, faulty=False), self.copy(answers, writer, faulty=True))

    async def copy(self, reader, writer, *, faulty):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if faulty and self.drop_next_answer:
                    self.drop_next_answer = False
                    break
                if not (faulty and self.swallow):
                    writer.write(data)
        writer.close()


@pytest.fixture
async def tunnel(config):
    tunnel = Tunnel(int(config.server.rpartition(":")[2]))
    async with await asyncio.start_server(tunnel.serve, "127.0.0.1") as server:
        tunnel.config = replace(config, proxy=f"http://ann:pw@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield tunnel
        for writer in tunnel.writers:
            writer.close()
