import pytest

from tests.content.conftest import registry as registry
from tests.operators.release.rig import Rig
from upwell.operators.release import operator
from upwell.operators.release.applying.tasks import Pass


@pytest.fixture
async def rig(cluster, tmp_path):
    await cluster.install(*operator.kinds)
    rig = Rig(cluster, tmp_path / "releases")
    rig.folder.mkdir()
    yield rig
    await rig.reset()


@pytest.fixture
def passes(monkeypatch):
    """The results of each pass over a payload. A pass that changes nothing leaves no other trace."""
    results, run = [], Pass.run

    async def recorded(self):
        results.append(await run(self))
        return results[-1]

    monkeypatch.setattr(Pass, "run", recorded)
    return results
