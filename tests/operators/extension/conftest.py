import weakref

import pytest
from aiohttp.test_utils import TestServer

from tests.operators.extension.registry import Front, Registry
from tests.operators.extension.rig import Rig
from upwell.local import program, reserve_port
from upwell.operators.extension import operator

_PREPARED = weakref.WeakSet()


@pytest.fixture
async def rig(cluster, tmp_path):
    if cluster.plane not in _PREPARED:
        await cluster.install(*operator.kinds)
        await cluster.plane.restart_controllers()  # Or the garbage collector takes half a minute to learn the kinds.
        _PREPARED.add(cluster.plane)
    rig = Rig(cluster, tmp_path / "content")
    rig.root.mkdir()
    yield rig
    await rig.reset()


@pytest.fixture
def real(rig, shared_data):
    """A rig whose content root holds three real operators."""
    rig.root = shared_data / "olm"
    return rig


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
