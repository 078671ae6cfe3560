import pytest
from aiohttp.test_utils import TestServer

from tests.content.registry import Front, Registry
from upwell.local import program, reserve_port


@pytest.fixture
async def registry(tmp_path):
    with reserve_port() as port:
        registry = Registry(await program("crane"), port, tmp_path)
        await registry.start()
        yield registry
        await registry.stop()


@pytest.fixture
async def front(registry):
    front = Front(registry)
    async with TestServer(front.app, host="127.0.0.1") as server:
        front.host = f"127.0.0.1:{server.port}"
        yield front
