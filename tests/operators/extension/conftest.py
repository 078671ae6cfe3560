import weakref

import pytest

from tests.content.conftest import front as front
from tests.content.conftest import registry as registry
from tests.operators.extension.rig import Rig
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
