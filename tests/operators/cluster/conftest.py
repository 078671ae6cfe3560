import pytest

from tests.operators.cluster.support import LocalHost


@pytest.fixture
async def host(cluster, monkeypatch):
    """Gives local clusters a folder of the test's own. Tethered to it, they end even if pytest is killed."""
    local = LocalHost(cluster.plane.folder / cluster.namespace)
    tether = local.root.with_suffix(".tether")
    tether.touch()
    monkeypatch.setenv("UPWELL_STATE_DIR", str(local.root))
    monkeypatch.setenv("UPWELL_TETHER", str(tether))
    yield local
    tether.unlink()
    await cluster.eventually(lambda: not local.processes())
