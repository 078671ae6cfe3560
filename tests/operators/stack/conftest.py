import pytest

from tests.operators.stack.rig import Rig


@pytest.fixture(autouse=True)
def offline_pulumi(monkeypatch):
    monkeypatch.setenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true")
    monkeypatch.setenv("PULUMI_SKIP_UPDATE_CHECK", "true")


@pytest.fixture
def rig(cluster, tmp_path):
    return Rig(cluster, tmp_path)
